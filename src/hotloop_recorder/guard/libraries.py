"""Redirect the libraries that read and write files in native code. TensorFlow has a module of its own."""

from __future__ import annotations

import functools
from typing import Any

from hotloop_recorder.guard import audit
from hotloop_recorder.guard.native import (
    Choose,
    PathTranslator,
    Translate,
    argument,
    attach,
    redirect,
    translating,
)
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import replace_or_raise


def install(overlay: Overlay) -> None:
    """Patch each known library when the script imports it."""
    paths = PathTranslator(overlay)
    for module, patch in {
        "torch": _torch,
        "h5py._hl.files": _h5py,
        "cv2": _opencv,
        "safetensors": _safetensors,
        "pygame.image": _pygame,
        "ale_py": _ale,
        "av": _pyav,
        "tables.file": _pytables,
        "pyarrow": _pyarrow,
        "pyarrow.parquet.core": _parquet,
        "pyarrow.feather": _feather,
        "_sqlite3": _sqlite,
        "sqlite3": _sqlite,
        "sqlite3.dbapi2": _sqlite,
        "_gdbm": _dbm,
        "_dbm": _dbm,
    }.items():
        when_imported(module, functools.partial(attach, patch, paths))


def _torch(paths: PathTranslator, torch: Any) -> None:
    native = torch._C
    redirect(native.PyTorchFileWriter, "__init__", 1, "", paths.overwrite)
    redirect(native.PyTorchFileReader, "__init__", 1, "", paths.read)
    for owner in (native.ScriptModule, native.ScriptFunction):
        redirect(owner, "save", 1, "filename", paths.overwrite)
    redirect(native.ScriptModule, "_save_for_mobile", 1, "filename", paths.overwrite)
    redirect(native, "import_ir_module", 1, "", paths.read)
    redirect(native, "_load_for_lite_interpreter", 0, "", paths.read)
    redirect(getattr(native._autograd, "_ProfilerResult", None), "save", 1, "", paths.overwrite)

    def by_sharing(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Translate:
        return paths.update if argument(args, kwargs, 1, "shared", False) else paths.read

    replace_or_raise(torch, "from_file", translating(0, "filename", by_sharing))
    storage = getattr(torch, "UntypedStorage", None)
    if storage is not None:
        storage.from_file = staticmethod(translating(0, "filename", by_sharing)(storage.from_file))


def _by_mode(paths: PathTranslator, position: int) -> Choose:
    def choose(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Translate:
        mode = argument(args, kwargs, position, "mode", None) or "r"
        return paths.read if mode in ("r", "rb") else paths.overwrite if mode in ("w", "wb") else paths.update

    return choose


def _h5py(paths: PathTranslator, files: Any) -> None:
    by_mode = _by_mode(paths, 1)

    def choose(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Translate:
        access = argument(args, kwargs, 3, "fapl", None)
        is_open_file = access is not None and access.get_driver() == files.h5fd.fileobj_driver
        return str if is_open_file else by_mode(args, kwargs)  # an open file's "name" is only a label

    replace_or_raise(files, "make_fid", translating(0, "name", choose))


def _opencv(paths: PathTranslator, cv2: Any) -> None:
    for name in ("imwrite", "imwritemulti", "imwriteanimation", "imwriteWithMetadata"):
        redirect(cv2, name, 0, "filename", paths.overwrite)
    for name in ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount", "haveImageReader"):
        redirect(cv2, name, 0, "filename", paths.read)
    for name, translate in (("VideoWriter", paths.overwrite), ("VideoCapture", paths.read)):
        if hasattr(cv2, name):
            setattr(cv2, name, _video_class(getattr(cv2, name), translate))

    def by_flags(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Translate:
        flags = argument(args, kwargs, 1, "flags", 0)
        if flags & cv2.FILE_STORAGE_MEMORY:
            return str
        return paths.update if flags & (cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_APPEND) else paths.read

    replace_or_raise(cv2, "FileStorage", translating(0, "filename", by_flags))


def _video_class(native: Any, translate: Translate) -> type:
    """Build a class that wraps one of OpenCV's, which are read-only and whose subclasses crash when freed."""

    class Video:
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._native = native(*args, **kwargs)

        def open(self, *args: Any, **kwargs: Any) -> Any:
            return self._native.open(*args, **kwargs)

        def __getattr__(self, name: str) -> Any:
            return getattr(object.__getattribute__(self, "_native"), name)

    for name in ("__init__", "open"):
        redirect(Video, name, 1, "filename", translate)
    for name in ("fourcc", "waitAny"):  # static methods
        if hasattr(native, name):
            setattr(Video, name, staticmethod(getattr(native, name)))
    Video.__module__, Video.__name__, Video.__qualname__ = native.__module__, native.__name__, native.__name__
    return Video


def _safetensors(paths: PathTranslator, safetensors: Any) -> None:
    redirect(safetensors, "serialize_file", 1, "filename", paths.overwrite)
    redirect(safetensors, "safe_open", 0, "filename", paths.read)


def _pygame(paths: PathTranslator, image: Any) -> None:
    for name in ("save", "save_extended"):
        redirect(image, name, 1, "file", paths.overwrite)
    for name in ("load", "load_basic", "load_extended"):
        redirect(image, name, 0, "file", paths.read)


def _ale(paths: PathTranslator, ale_py: Any) -> None:
    redirect(getattr(ale_py, "ALEInterface", None), "saveScreenPNG", 1, "path", paths.overwrite)


def _pyav(paths: PathTranslator, av: Any) -> None:
    replace_or_raise(av, "open", translating(0, "file", _by_mode(paths, 1)))


def _pytables(paths: PathTranslator, module: Any) -> None:
    replace_or_raise(module.File, "__init__", translating(1, "filename", _by_mode(paths, 2)))


def _pyarrow(paths: PathTranslator, pyarrow: Any) -> None:
    native = pyarrow.OSFile
    create = translating(1, "path", _by_mode(paths, 2))
    pyarrow.OSFile = type("OSFile", (native,), {"__new__": create(native.__new__), "__module__": "pyarrow"})


def _parquet(paths: PathTranslator, parquet: Any) -> None:
    """Some versions of pandas open the file themselves, but then hand pyarrow its name."""
    redirect(parquet.ParquetWriter, "__init__", 1, "where", paths.overwrite)
    redirect(parquet.ParquetFile, "__init__", 1, "source", paths.read)
    redirect(parquet, "read_table", 0, "source", paths.read)


def _feather(paths: PathTranslator, feather: Any) -> None:
    redirect(feather, "write_feather", 1, "dest", paths.overwrite)
    redirect(feather, "read_table", 0, "source", paths.read)


def _sqlite(paths: PathTranslator, sqlite: Any) -> None:
    def translate(database: str) -> str:
        path = audit.database_file(database)
        if not path or not database.startswith("file:"):
            return paths.database(path) if path else database
        from urllib.parse import quote

        _, separator, query = database.partition("?")
        return f"file:{quote(paths.database(path))}{separator}{query}"

    if not hasattr(sqlite.connect, "__wrapped__"):  # the three modules import it from one another
        redirect(sqlite, "connect", 0, "database", translate)


def _dbm(paths: PathTranslator, dbm: Any) -> None:
    redirect(dbm, "open", 0, "filename", paths.database)
