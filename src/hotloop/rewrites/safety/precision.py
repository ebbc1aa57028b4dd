"""Does a float64 array become float32 before anything can tell the difference?"""

import ast
import functools
from collections.abc import Iterable, Iterator

from hotloop.rewrites.rewrite import Doubt
from hotloop.rewrites.safety import escapes, graphs
from hotloop.source import origins, syntax, uses
from hotloop.source.program import Place, Program
from hotloop.source.uses import Use

_FLOAT32_NAMES = {"float32", "torch.float", "FloatTensor", "'float32'"}
_GIVES_FLOAT32 = {"FloatTensor", "Tensor", "float32", "predict", "predict_on_batch", "fit", "train_on_batch"}
_IGNORES_VALUES = {"shape", "ndim", "size", "len", "fill"}
_KEEPS_DTYPE = {
    "array", "asarray", "ascontiguousarray", "stack", "vstack", "concatenate", "cat", "copy", "clone", "reshape",
    "view", "flatten", "ravel", "squeeze", "unsqueeze", "expand_dims", "transpose", "permute", "moveaxis", "T", "take",
    "clip", "clamp", "from_numpy", "tensor", "as_tensor", "convert_to_tensor", "constant", "to", "cuda", "cpu",
    "contiguous", "map",
}  # fmt: skip


def doubts_about_float32(program: Program, narrowed: Iterable[Place]) -> Iterator[Doubt]:
    """Find the uses of these arrays, other than moves and arithmetic, that come before a conversion to float32."""
    then = functools.partial(_until_float32, program)
    trail = uses.follow(program, [Use(*place) for place in narrowed], then=then, numeric=True)
    return escapes.doubts_about(trail.uses, "would get float32 values where it gets float64")


def _until_float32(program: Program, use: Use) -> Iterable[Use] | None:
    call, name = use.call, use.operation
    if use.is_in_object:
        return None
    if name in _IGNORES_VALUES | _GIVES_FLOAT32 or use.attribute == "float" or use.is_tested:
        return []
    if call and (_asks_for_float32(program, use, call) or graphs.runs_network(program, use.statement, call)):
        return []
    if name not in _KEEPS_DTYPE or not isinstance(result := call or use.parent, ast.expr):
        return None
    return [use.at(result, use.nesting if name == "map" else ())]


def _asks_for_float32(program: Program, use: Use, call: ast.Call) -> bool:
    for given in syntax.argument_values(call):
        made = origins.origins_of(program, Place(use.statement, given))
        words = [origin.statement.imported_name(origin.node) or ast.unparse(origin.node) for origin in made]
        if all(word in _FLOAT32_NAMES or word.endswith((".float32", ".FloatTensor")) for word in words):
            return True
    return False
