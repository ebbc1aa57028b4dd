"""The fix swaps scikit-image's `resize` and `rgb2gray` for OpenCV's, or for Pillow's if OpenCV is missing. It keeps
frames that NumPy works on in float32.

## Fix safety

The fix is always unsafe, because the pixels differ slightly. Frames that scikit-image made keep their shape, their
dtype and their scale. The fix is declined for other libraries, for a resize that keeps labels apart (`order=0`), and
for one that changes the channels.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import float32, header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import syntax
from hotloop.source.program import Statement

_RESIZE_OPTIONS = {"output_shape", "mode", "anti_aliasing", "order", "preserve_range", "clip"}
_DIFFERS = "The pixels differ slightly, so weights that were trained on the old frames may need more training."


@dataclass(frozen=True)
class _ImageCode:
    """Code for an image, as an array for OpenCV or as Pillow's own object."""

    code: str
    is_bytes: bool
    is_fraction: bool = False  # scikit-image would have divided these bytes by 255


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer OpenCV, which is the faster, and then Pillow. Pillow comes with scikit-image, so it is always there."""
    statements = lookup.places(finding)
    if not any(_is_skimage(statement, call) for statement in statements for call in statement.calls):
        draft = Draft(profile.program)
        for statement in statements:
            for part in syntax.header_of(statement.node):
                float32.narrow(profile, draft, statement, part)
        if not draft:
            raise lookup.declined(
                statements[0], "only scikit-image's `resize` and `rgb2gray`, and NumPy's float64, have a rewrite"
            )
        yield draft.proposal("unsafe", "Work on the frames in float32", _DIFFERS)
        return
    for library in ("OpenCV", "Pillow"):
        draft = Draft(profile.program)
        for statement in statements:
            for call in statement.calls:
                if _is_skimage(statement, call) and not _is_skimage(statement, statement.parent_of(call)):
                    _replace(profile, draft, statement, call, library)
        names = [call.func for statement in statements for call in statement.calls if _is_skimage(statement, call)]
        for in_each_file in {statement.file: statement for statement in statements}.values():
            header.drop_imports(draft, in_each_file, names)
        changes = f"{_DIFFERS} The script now imports {library}."
        yield draft.proposal("unsafe", f"Convert and shrink the frames with {library}", changes)


def _is_skimage(statement: Statement, node: ast.AST) -> bool:
    name = statement.full_name(node) if isinstance(node, ast.Call) and node.args else ""
    return name.startswith("skimage.") and name.endswith((".resize", ".rgb2gray"))


def _replace(profile: Profile, draft: Draft, statement: Statement, call: ast.Call, library: str) -> None:
    image = _translate(profile, draft, statement, call, library)
    code = image.code if library == "OpenCV" else f"{header.imported(draft, statement, 'numpy.array')}({image.code})"
    whole = _back_to_bytes(statement, call) if image.is_fraction else None
    if whole:
        draft.replace(statement, whole, code)
    elif image.is_fraction:
        is_alone = isinstance(statement.parent_of(call), ast.stmt | ast.Call | ast.keyword)
        draft.replace(statement, call, f"{code} / 255" if is_alone else f"({code} / 255)")
    else:  # scikit-image always gives floats
        draft.replace(statement, call, f"{code}.astype(float)" if image.is_bytes or library == "Pillow" else code)


def _back_to_bytes(statement: Statement, call: ast.Call) -> ast.expr | None:
    """Find `np.uint8(image * 255)` or `(image * 255).astype(np.uint8)` around the call. Bytes need neither."""
    product, *outer = (*statement.parents_of(call), None)
    if not isinstance(product, ast.BinOp) or not isinstance(product.op, ast.Mult):
        return None
    if not any(isinstance(side, ast.Constant) and side.value == 255 for side in (product.left, product.right)):
        return None
    if isinstance(outer[0], ast.Call) and syntax.is_call(outer[0], "uint8"):
        return outer[0]
    cast = outer[1] if isinstance(outer[0], ast.Attribute) else None
    is_cast = (
        isinstance(cast, ast.Call)
        and syntax.is_call(cast, "astype")
        and "uint8" in ast.unparse(cast.args[0] if cast.args else cast.func)
    )
    return cast if is_cast and isinstance(cast, ast.Call) else None


def _translate(profile: Profile, draft: Draft, statement: Statement, node: ast.expr, library: str) -> _ImageCode:
    if not isinstance(node, ast.Call) or not _is_skimage(statement, node):
        return _frame(profile, draft, statement, node, library)
    image = _translate(profile, draft, statement, node.args[0], library)

    def name(full_name: str) -> str:
        return header.imported(draft, statement, full_name)

    if statement.full_name(node).endswith("rgb2gray"):
        if not image.is_bytes or node.keywords:
            raise lookup.declined(statement, "this frame is not made of RGB bytes")
        if library == "OpenCV":
            return _ImageCode(f"{name('cv2.cvtColor')}({image.code}, {name('cv2.COLOR_RGB2GRAY')})", True, True)
        return _ImageCode(f"{image.code}.convert({draft.quoted(statement, 'L')})", True, True)

    order = syntax.keyword(node, "order")
    if order and profile.number(statement, order.value) == 0:
        raise lookup.declined(statement, "`order=0` keeps labels apart, which the quicker resize would blend")
    size = _width_and_height(profile, draft, statement, node)
    keeps_range = syntax.keyword(node, "preserve_range")
    is_fraction = image.is_fraction or (
        image.is_bytes and not (keeps_range and profile.number(statement, keeps_range.value))
    )
    if library == "OpenCV":
        code = f"{name('cv2.resize')}({image.code}, {size}, interpolation={name('cv2.INTER_AREA')})"
    else:
        code = f"{image.code}.resize({size}, {name('PIL.Image')}.BOX)"
    return _ImageCode(code, image.is_bytes, is_fraction)


def _frame(profile: Profile, draft: Draft, statement: Statement, node: ast.expr, library: str) -> _ImageCode:
    if any(isinstance(part, ast.Call) for part in ast.walk(node)):
        value = lookup.value_of(profile, statement, node)
    else:  # a crop has its frame's dtype
        value = profile.values(statement).get(syntax.base_path(node) or "")
    if not value or value.type != "array":
        raise lookup.declined(statement, "the frame's dtype is not known here, and it decides the scale of the result")
    if value.dtype not in ("uint8", "float32", "float64") or (value.shape or (0,))[-1] == 1:
        raise lookup.declined(statement, "OpenCV would give this frame another scale or shape")
    code = draft.text(statement, node)
    if library == "Pillow":
        code = f"{header.imported(draft, statement, 'PIL.Image')}.fromarray({code})"
    return _ImageCode(code, value.dtype == "uint8")


def _width_and_height(profile: Profile, draft: Draft, statement: Statement, call: ast.Call) -> str:
    """Return the size as OpenCV and Pillow take it. scikit-image takes the height first."""
    shape = syntax.argument(call, 1, "output_shape")
    value = profile.value(statement, shape) if shape else None
    if len(call.args) <= 2 and all(keyword.arg in _RESIZE_OPTIONS for keyword in call.keywords):
        if isinstance(shape, ast.Tuple | ast.List) and len(shape.elts) == 2:
            return f"({', '.join(draft.text(statement, side) for side in reversed(shape.elts))})"
        if shape and value and value.length == 2:
            return f"{draft.text(statement, shape)}[::-1]"
    raise lookup.declined(statement, "this is more than a resize to a height and a width")
