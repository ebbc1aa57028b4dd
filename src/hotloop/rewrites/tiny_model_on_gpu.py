"""The fix chooses `"cpu"` wherever the script names the GPU.

## Fix safety

The CPU makes the same updates within rounding, and saved tensors hold the same values. The fix is unsafe in these
cases:

- The script tests which device it has, and so may choose other settings on a CPU.
- It uses half precision or CUDA's own streams and graphs.
- It draws random numbers with torch on the device, as dropout does, so that a seeded run would take another path.
- It loads a file without `map_location`, whose tensors may come back on the GPU.

The fix is declined when the device comes from outside the script.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of
from hotloop.rules.rule import Finding
from hotloop.source import effects, syntax, uses
from hotloop.source.program import Program, Statement
from hotloop.source.uses import Use

_GPU = re.compile(r"^cuda(:\d*)?$")
_CUDA_TENSOR_TYPE = re.compile(r"\.cuda\.\w*Tensor$")
_NEEDS_GPU = re.compile(r"(autocast|GradScaler|\.half|cuda\.(Stream|stream|CUDAGraph|graph|Event))$")
_DRAWS_BESIDE_INPUT = re.compile(r"^torch\.(distributions\.|.*([Dd]ropout|randn?_like|multinomial|bernoulli|normal$))")


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to change every choice of the device, in every file."""
    program, draft = profile.program, Draft(profile.program)
    devices = [
        Use(statement, node)
        for statement in program.statements
        for part in syntax.header_of(statement.node)
        for node in _choose_cpu(draft, statement, part)
    ]
    if not draft:
        raise lookup.declined(finding.diagnosis.statement, "the script does not name its device")
    changes = "The GPU is not used. Try it again if the network or the batch grows."
    yield draft.safe_unless(_doubts(program, devices), "Run the networks on the CPU", changes)


def _doubts(program: Program, devices: list[Use]) -> Iterator[Doubt]:
    for use in uses.follow(program, devices, then=_through_device).uses:
        if not use.nesting and (isinstance(use.parent, ast.Compare) or use.attribute):
            yield Doubt(use.statement, "tests which device it has, and may choose otherwise on a CPU")
    for statement in program.statements:
        for call in statement.calls:
            name = statement.full_name(call)
            if _NEEDS_GPU.search(name):
                yield Doubt(statement, "works differently on a CPU")
            elif name == "torch.load" and not syntax.argument(call, 1, "map_location"):
                yield Doubt(statement, "may load tensors onto the GPU")
            elif _draws_on_device(statement, call):
                yield Doubt(statement, "would draw from the CPU's generator, so a seeded run takes another path")


def _through_device(use: Use) -> Iterable[Use] | None:
    """Go from a device's name to the device, and from the device to its kind."""
    if use.passed_to and syntax.is_call(use.passed_to, "device", "str"):
        return [use.at(use.passed_to)]
    return [use.at(use.parent)] if isinstance(use.parent, ast.Attribute) and use.attribute == "type" else None


def _draws_on_device(statement: Statement, call: ast.Call) -> bool:
    name = statement.full_name(call)
    if _DRAWS_BESIDE_INPUT.search(name):
        return True
    return effects.draws_globally(statement, call) and syntax.keyword(call, "device") is not None


def _choose_cpu(draft: Draft, statement: Statement, node: ast.AST) -> Iterator[ast.expr]:
    """Edit each place under the node that chooses the GPU, and yield those that stand for a device."""
    if _is_only_a_question(statement, node):
        return
    if isinstance(node, ast.expr) and _names_gpu(node):
        _name_cpu(draft, statement, node)
        yield node
        return
    if isinstance(node, ast.Call) and syntax.is_call(node, "cuda") and (subject := syntax.receiver(node)):
        dot = draft.between(statement, end_of(subject), end_of(node.func)).removesuffix("cuda")
        draft.edit(statement, end_of(subject), end_of(node), f"{dot}cpu()")
        yield from _choose_cpu(draft, statement, subject)
        return
    if isinstance(node, ast.Attribute) and _CUDA_TENSOR_TYPE.search(ast.unparse(node)):
        assert isinstance(node.value, ast.Attribute)
        draft.replace(statement, node.value, draft.text(statement, node.value.value))
        return
    if isinstance(node, ast.Call) and _is_library_agent(statement, node):
        draft.set_keyword(statement, node, "device", draft.quoted(statement, "cpu"))
    for child in ast.iter_child_nodes(node):
        yield from _choose_cpu(draft, statement, child)


def _name_cpu(draft: Draft, statement: Statement, device: ast.expr) -> None:
    cpu = draft.quoted(statement, "cpu")
    if isinstance(device, ast.IfExp) and isinstance(device.body, ast.Call):
        draft.replace(statement, device, f"{draft.text(statement, device.body.func)}({cpu})")
    elif isinstance(device, ast.Call):
        draft.keep_arguments(statement, device, [], [cpu])
    else:
        draft.replace(statement, device, cpu)


def _names_gpu(node: ast.AST) -> bool:
    if isinstance(node, ast.IfExp):
        return _names_gpu(node.body) or _names_gpu(node.orelse)
    if isinstance(node, ast.JoinedStr):
        return bool(node.values) and _names_gpu(node.values[0])
    if isinstance(node, ast.BinOp):
        return _names_gpu(node.left)
    if isinstance(node, ast.Call):
        return syntax.is_call(node, "device") and any(map(_names_gpu, node.args[:1]))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(_GPU.match(node.value))


def _is_only_a_question(statement: Statement, node: ast.AST) -> bool:
    """Recognise a test for the GPU, and the word "cuda" as a key of the script's settings."""
    parent = statement.parent_of(node)
    if isinstance(node, ast.Constant):
        is_looked_up = isinstance(parent, ast.Call) and syntax.is_call(parent, "get") and parent.args[:1] == [node]
        return is_looked_up or isinstance(parent, ast.Subscript) or node in getattr(parent, "keys", ())
    if isinstance(node, ast.Call):
        name = statement.full_name(node)
        asks_cuda = name.startswith("torch.cuda.") and not name.endswith("Tensor")
        return asks_cuda or syntax.is_call(node, "print", "startswith")
    return isinstance(node, ast.Compare)


def _is_library_agent(statement: Statement, call: ast.Call) -> bool:
    """Stable-Baselines3 takes the GPU unless it is told otherwise."""
    is_agent = re.fullmatch(r"(stable_baselines3|sb3_contrib)\.[A-Z]\w+", statement.full_name(call))
    return bool(is_agent) and not syntax.keyword(call, "device")
