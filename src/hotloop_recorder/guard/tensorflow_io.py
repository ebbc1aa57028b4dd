"""Redirect TensorFlow's file access, which is all native: `gfile`, checkpoints, SavedModels, summaries and records."""

from __future__ import annotations

import errno
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from hotloop_recorder.guard import real
from hotloop_recorder.guard.native import (
    REMOTE_REFUSAL,
    PathTranslator,
    Translate,
    argument,
    attach,
    redirect,
    translating,
)
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.guard.standins import hide_guard_frames
from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, disguise, replace_or_raise

_ERRORS = {
    errno.ENOENT: "NotFoundError",
    errno.EEXIST: "AlreadyExistsError",
    errno.EACCES: "PermissionDeniedError",
    errno.EINVAL: "InvalidArgumentError",
}

_FEEDING = threading.RLock()


def install(overlay: Overlay) -> None:
    """Patch each of TensorFlow's file modules when it is imported."""
    paths = _TensorFlowPaths(overlay)
    for module, patch in {
        "lib.io._pywrap_file_io": _gfile,
        "lib.io.tf_record": _records,
        "ops.gen_io_ops": _io_operators,
        "ops.gen_summary_ops": _summary_operators,
        "checkpoint.functional_saver": _eager_saver,
        "training.saving.functional_saver": _eager_saver,
        "checkpoint.checkpoint": _graph_checkpoints,
        "training.saver": _graph_saver,
        "training.py_checkpoint_reader": _checkpoint_reader,
        "saved_model.pywrap_saved_model": _fingerprints,
        "summary.writer.event_file_writer": _event_writer,
        "profiler.profiler_v2": _profiler,
        "data.ops.dataset_ops": _datasets,
        "data.ops.readers": _dataset_readers,
    }.items():
        when_imported(f"tensorflow.python.{module}", functools.partial(attach, patch, paths))


def _local(path: Any) -> str | None:
    """Return the path on this machine, or None for another of TensorFlow's file systems, such as gs://."""
    text: str = os.fsdecode(path).removeprefix("file://")
    return None if "://" in text else text


def _native_error(error: OSError) -> Exception:
    errors = _framework("errors_impl")
    kind = getattr(errors, _ERRORS.get(error.errno or 0, "FailedPreconditionError"))
    native: Exception = kind(None, None, f"{error.filename}; {error.strerror}")
    return native


class _TensorFlowPaths(PathTranslator):
    def read(self, path: str) -> str:
        return super().read(_local(path) or path)

    def folder(self, path: str) -> str:
        local = self.local_or_refused(path)
        return super().folder(local) if local else path

    def _write(self, path: str, *, keep: bool) -> str:
        local = self.local_or_refused(path)
        try:
            return super()._write(local, keep=keep) if local else path
        except OSError as error:
            raise _native_error(error) from None

    def local_or_refused(self, path: Any) -> str | None:
        """Return the local path to change, or None for one in memory. Remote storage is refused."""
        local, text = _local(path), os.fsdecode(path)
        if local is None and not text.startswith("ram://"):
            self.overlay.notify("refused", text)
            raise _native_error(OSError(errno.EACCES, REMOTE_REFUSAL, text))
        return local

    def overwrite_making_folders(self, path: str) -> str:
        self.folder(os.path.dirname(path) or os.curdir)
        return self.overwrite(path)

    def new_prefix(self, prefix: str) -> str:
        """Return the prefix to use, for a writer that adds suffixes of its own."""
        return os.path.join(self.folder(os.path.dirname(prefix) or os.curdir), os.path.basename(prefix))

    def new_checkpoint(self, prefix: str) -> str:
        local = self.local_or_refused(prefix)
        if not local:
            return prefix
        target = self.new_prefix(local)
        if not os.path.dirname(local).endswith("_temp"):  # shards, which a merge is about to rename
            self.overlay.private_copy(self.overlay.find(local + ".index", follow=False), keep=False)
        return target

    def checkpoint(self, prefix: str) -> str:
        """A checkpoint's files are read from where its index is, or else from beside the link to it."""
        local = _local(prefix)
        if not local or not self.view.has_diverged():
            return prefix
        try:
            return self.view.source(local + ".index", follow=False).removesuffix(".index")
        except OSError:
            return self.read(local)

    def saved_model(self, folder: str) -> str:
        return os.path.dirname(self.read(os.path.join(folder, "saved_model.pb")))

    def written_folder(self, path: str) -> str:
        """Return the run's version of a folder that a native writer fills, if there is one."""
        local = _local(path)
        if not local or not os.path.isdir(local):
            return path
        entry = self.view.find(local)
        return entry.output if real.mode_of(entry.output) else entry.source


def _gfile(paths: _TensorFlowPaths, native: Any) -> None:
    for name in ("FileExists", "Stat", "IsDirectory", "ReadFileToString", "CopyFile"):
        redirect(native, name, 0, "src" if name == "CopyFile" else "filename", paths.read)
    redirect(native.BufferedInputStream, "__init__", 1, "filename", paths.read)
    redirect(native, "WriteStringToFile", 0, "filename", paths.overwrite)

    def by_mode(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Translate:
        return paths.update if "a" in os.fsdecode(argument(args, kwargs, 2, "mode", "w")) else paths.overwrite

    replace_or_raise(native.WritableFile, "__init__", translating(1, "filename", by_mode))
    redirect(native, "CopyFile", 1, "target", paths.update)

    def rename(source: str, target: Any, overwrite: bool) -> None:
        target = paths.local_or_refused(target)
        if not overwrite and os.path.exists(target):
            raise real.error(errno.EEXIST, target)
        os.replace(source, target)

    def make_folder(path: str) -> None:
        if not os.path.exists(path):
            os.mkdir(path)

    changes: dict[str, Function] = {
        "RenameFile": rename,
        "DeleteFile": os.unlink,
        "DeleteRecursively": lambda path: paths.overlay.remove_tree(paths.overlay.find(path, follow=False)),
        "CreateDir": make_folder,
        "RecursivelyCreateDir": lambda path: os.makedirs(path, exist_ok=True),
    }
    for name, function in changes.items():
        replace_or_raise(native, name, _done_in_python(function, paths.local_or_refused))
    replace_or_raise(native, "GetChildren", _done_in_python(os.listdir, _local))
    replace_or_raise(
        native, "GetMatchingFiles", _done_in_python(_match, lambda path: paths.view.has_diverged() and _local(path))
    )


def _match(pattern: str) -> list[str]:
    import glob

    return glob.glob(pattern if os.path.dirname(pattern) else os.path.join(os.curdir, pattern))


def _done_in_python(function: Function, local: Function) -> Callable[[Function], Function]:
    """Do a `gfile` operation on a local path through `os`, which knows the overlay."""

    def wrap(original: Function) -> Function:
        def wrapper(path: Any, *args: Any) -> Any:
            try:
                local_path = local(path)
                return function(local_path, *args) if local_path else original(path, *args)
            except OSError as error:
                raise _native_error(error) from None

        return wrapper

    return wrap


def _translate_tensor(value: Any, translate: Translate) -> Any:
    """Translate a path, or several, held in a string or a tensor. One that is computed in a graph is left alone."""
    if isinstance(value, (str, bytes, os.PathLike)):
        path = os.fsdecode(value)
        return path and translate(path)
    if isinstance(value, (list, tuple)):
        return [_translate_tensor(item, translate) for item in value]
    if _framework("tensor_util").is_tf_type(value):
        known = _value_of(value)
        translated = _translate_tensor(known, translate)
        if translated == _translate_tensor(known, str):
            return value
        with _framework("ops").device("CPU"):
            return _framework("constant_op").constant(translated, dtype=value.dtype)
    return _translate_tensor(value.tolist(), translate) if hasattr(value, "tolist") else value


def _value_of(tensor: Any) -> Any:
    """Unlike TensorFlow's `constant_value`, this does not forbid feeding the tensor afterwards."""
    if isinstance(tensor, _framework("ops").EagerTensor):
        return tensor.numpy()
    if getattr(getattr(tensor, "op", None), "type", "") == "Const":
        return _framework("tensor_util").MakeNdarray(tensor.op.get_attr("value"))
    return None


def _framework(module: str) -> Any:
    return sys.modules[f"tensorflow.python.framework.{module}"]


def _redirect_tensor(owner: Any, name: str, position: int, keyword: str, translate: Translate) -> None:
    def wrap(original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                if position < len(args):
                    args = (*args[:position], _translate_tensor(args[position], translate), *args[position + 1 :])
                elif keyword in kwargs:
                    kwargs[keyword] = _translate_tensor(kwargs[keyword], translate)
                return original(*args, **kwargs)
            except BaseException as error:
                hide_guard_frames(error)
                raise

        return wrapper

    replace_or_raise(owner, name, wrap)


def _unless_fed(translate: Translate) -> Translate:
    """In a session's graph a saver holds a dummy name, and gets the true one through `_feeding`."""

    def translate_unless_fed(path: str) -> str:
        is_eager = sys.modules["tensorflow.python.eager.context"].executing_eagerly()
        return translate(path) if is_eager or _framework("ops").inside_function() else path

    return translate_unless_fed


def _io_operators(paths: _TensorFlowPaths, operators: Any) -> None:
    _redirect_tensor(operators, "save_v2", 0, "prefix", _unless_fed(paths.new_checkpoint))
    _redirect_tensor(operators, "restore_v2", 0, "prefix", _unless_fed(paths.checkpoint))
    _redirect_tensor(operators, "merge_v2_checkpoints", 0, "checkpoint_prefixes", _unless_fed(paths.new_prefix))
    _redirect_tensor(operators, "merge_v2_checkpoints", 1, "destination_prefix", _unless_fed(paths.new_checkpoint))
    _redirect_tensor(operators, "write_file", 0, "filename", paths.overwrite_making_folders)
    _redirect_tensor(operators, "read_file", 0, "filename", paths.read)


def _summary_operators(paths: _TensorFlowPaths, operators: Any) -> None:
    _redirect_tensor(operators, "create_summary_file_writer", 1, "logdir", paths.folder)


def _eager_saver(paths: _TensorFlowPaths, module: Any) -> None:
    """With several devices it saves inside a `tf.function`, where the operators cannot see the path."""
    saver = getattr(module, "MultiDeviceSaver", None)
    _redirect_tensor(saver, "save", 1, "file_prefix", _unless_fed(paths.new_checkpoint))
    _redirect_tensor(saver, "restore", 1, "file_prefix", _unless_fed(paths.checkpoint))


def _graph_saver(paths: _TensorFlowPaths, module: Any) -> None:
    replace_or_raise(module.Saver, "save", _feeding(paths.new_checkpoint))
    replace_or_raise(module.Saver, "restore", _feeding(paths.checkpoint))


def _graph_checkpoints(paths: _TensorFlowPaths, module: Any) -> None:
    replace_or_raise(module.TrackableSaver, "save", _feeding(paths.new_checkpoint))
    replace_or_raise(module.CheckpointLoadStatus, "run_restore_ops", _feeding(paths.checkpoint))


def _feeding(translate: Translate) -> Callable[[Function], Function]:
    """While the wrapped call lasts, translate the paths that it feeds to a session."""

    def wrap(original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            session = sys.modules["tensorflow.python.client.session"].BaseSession
            with _FEEDING:
                run, thread = session.run, threading.get_ident()

                def run_translated(self: Any, fetches: Any, feed_dict: Any = None, *args: Any, **kwargs: Any) -> Any:
                    if not feed_dict or threading.get_ident() != thread:
                        return run(self, fetches, feed_dict, *args, **kwargs)
                    given = {key: path for key, path in feed_dict.items() if _is_path(path)}
                    actual = {key: translate(os.fsdecode(path)) for key, path in given.items()}
                    result = run(self, fetches, {**feed_dict, **actual}, *args, **kwargs)
                    for key, path in actual.items():  # a saver returns the path that it was fed
                        if isinstance(result, bytes) and result == os.fsencode(path):
                            return os.fsencode(given[key])
                    return result

                session.run = disguise(run_translated, run)
                try:
                    return original(*args, **kwargs)
                finally:
                    session.run = run

        return wrapper

    return wrap


def _is_path(fed: Any) -> bool:
    return isinstance(fed, str)  # the other string that is fed, a serialised object graph, is bytes


def _checkpoint_reader(paths: _TensorFlowPaths, module: Any) -> None:
    redirect(module, "NewCheckpointReader", 0, "filepattern", paths.checkpoint)


def _fingerprints(paths: _TensorFlowPaths, module: Any) -> None:
    for name in ("CreateFingerprintDef", "ReadSavedModelFingerprint", "SingleprintFromFP", "SingleprintFromSM"):
        redirect(getattr(module, "fingerprinting", None), name, 0, "export_dir", paths.saved_model)


def _records(paths: _TensorFlowPaths, module: Any) -> None:
    redirect(module.TFRecordWriter, "__init__", 1, "path", paths.overwrite)
    redirect(module, "tf_record_iterator", 0, "path", paths.read)


def _event_writer(paths: _TensorFlowPaths, module: Any) -> None:
    redirect(module._pywrap_events_writer.EventsWriter, "__init__", 1, "", paths.new_prefix)


def _profiler(paths: _TensorFlowPaths, module: Any) -> None:
    redirect(module, "start", 0, "logdir", paths.folder)


def _datasets(paths: _TensorFlowPaths, module: Any) -> None:
    dataset = module.DatasetV2
    for name in ("save", "snapshot"):
        redirect(dataset, name, 1, "path", paths.folder)
    redirect(dataset, "cache", 1, "filename", paths.new_prefix)
    if hasattr(dataset, "load"):
        redirect(dataset, "load", 0, "path", paths.written_folder)
        dataset.load = staticmethod(dataset.load)


def _dataset_readers(paths: _TensorFlowPaths, module: Any) -> None:
    for name in ("TFRecordDatasetV2", "TextLineDatasetV2", "FixedLengthRecordDatasetV2"):
        _redirect_tensor(getattr(module, name, None), "__init__", 1, "filenames", paths.read)
