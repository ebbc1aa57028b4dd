"""Follow the names that a call used through the user's objects, and write down a fact for everything found.

A value of a kind that is not listed here is refused, since there is no telling what using it does.
"""

import builtins
import enum
import functools
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from hotloop.capture.arguments import is_named_tuple
from hotloop.capture.guard.allowed import is_arithmetic, is_pure
from hotloop.capture.guard.facts import Fact, Origin, Reachable, StateGuard
from hotloop.capture.guard.names import names_used
from hotloop.capture.guard.trace import LineTrace, is_trusted
from hotloop.capture.refusal import MOVE_IT_OUT, PASS_IT_IN, CaptureRefused, SourceLine

NATIVE_OPTIMIZERS = (torch.optim.Adam, torch.optim.AdamW, torch.optim.RAdam, torch.optim.RMSprop, torch.optim.SGD)
_MAX_ITEMS = 1024  # in a container or an array: checking more on each call would cost more than capture saves
_VALUES = (int, float, complex, str, bytes, range, torch.Size, torch.device, np.number, np.bool_)
_IMMUTABLE = (
    type(None), type(...), type(NotImplemented), enum.Enum, np.dtype, torch.dtype, torch.layout, torch.memory_format,
    torch.Generator, torch.finfo, types.GenericAlias, types.MemberDescriptorType, types.GetSetDescriptorType,
    type(Origin.path),
)  # fmt: skip
_SEQUENCES = (list, tuple, deque, set, frozenset)
_MAPPINGS = (dict, OrderedDict, defaultdict)
_TRANSPARENT_BASES = (object, types.SimpleNamespace, *_SEQUENCES, *_MAPPINGS)
_STRUCT_MODULES = ("msgspec", "msgspec._core")  # a Struct's native bases keep all of its state in slots
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))
_GENERATOR_STATE = {"manual_seed", "seed", "initial_seed", "get_state", "set_state", "get_offset", "set_offset"}
_MODULE_MEMBERS = ("_parameters", "_buffers", "_modules")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # CPython's type flags


def guard_for(function: Any, objects: list[Any], trace: LineTrace) -> StateGuard:
    """Return the guard for a call that ran these lines, and had these objects among its arguments."""
    if torch._C._is_any_autocast_enabled():
        raise CaptureRefused("it is called under `torch.autocast`", "Move the `with` block into the function.")
    name = "self" if len(objects) == 1 else "an argument"
    walk = StateWalk(trace, [(function, Origin("self", None)), *((each, Origin(name, None)) for each in objects)])
    mortal = [each for each in objects if type(each).__weakrefoffset__]
    return StateGuard([fact.weakened(mortal) for fact in walk.facts], walk.tensors, walk.reachable)


class StateWalk:
    """One walk from a function and its arguments to all that they can reach by name."""

    def __init__(self, trace: LineTrace, roots: list[tuple[Any, Origin]]) -> None:
        self.facts = list(_settings_facts())
        self.tensors: list[tuple[torch.Tensor, Origin]] = []
        self.reachable = Reachable()
        self._names = names_used(trace)
        self._ran = trace.codes
        self._reached: set[types.CodeType] = set()
        self._seen: dict[Any, Any] = {}
        for value, origin in roots:
            self._visit(value, origin)
        for (code, _), namespace in trace.namespaces.items():
            self._visit_globals(code, namespace)
        self._refuse_unreached_code()

    def _add(self, origin: Origin, template: str, *operands: Any) -> None:
        self.facts.append(Fact(template, operands, origin))

    def _pin(self, origin: Origin, lookup: str, holder: Any, key: Any, value: Any) -> None:
        """Require that `lookup`, an expression of the holder `{0}` and the key `{1}`, keeps giving this value."""
        if type(value) in (int, str):
            self._add(origin, f"type({lookup}) is {{3}} and {lookup} == {{2}}", holder, key, value, type(value))
        elif isinstance(value, _VALUES) and not isinstance(value, bool):
            self._add(origin, f"{lookup} is {{2}} or same_value({lookup}, {{2}})", holder, key, value)
        else:
            self._add(origin, f"{lookup} is {{2}}", holder, key, value)
        self._visit(value, origin)

    def _pin_item(self, holder: Any, key: Any, origin: Origin) -> None:
        if is_arithmetic(holder[key]) and isinstance(holder, dict):
            self.reachable.arithmetic.append((holder, key))
            self._add(origin, "{0}[{1}] is {2}", holder, key, holder[key])
        else:
            self._pin(origin, "{0}[{1}]", holder, key, holder[key])

    def _pin_attribute(self, holder: Any, name: str, origin: Origin) -> None:
        self._pin(origin, f"{{0}}.{name}", holder, None, getattr(holder, name))

    def _visit(self, value: Any, origin: Origin) -> None:
        if isinstance(value, torch.Generator) and _GENERATOR_STATE & self._names.attributes.keys():
            raise CaptureRefused(f"it reads or sets the state of `{origin.path}`", MOVE_IT_OUT, origin.place)
        if isinstance(value, _VALUES + _IMMUTABLE):
            return
        key = (id(value), origin.path) if isinstance(value, types.ModuleType) else id(value)
        if key in self._seen:
            return
        self._seen[key] = value
        if isinstance(value, torch.Tensor):
            self._visit_tensor(value, origin)
        elif type(value) is np.ndarray:
            self._visit_array(value, origin)
        elif isinstance(value, types.ModuleType):
            self._visit_python_module(value, origin)
        elif isinstance(value, type):
            self._visit_class(value, origin)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, origin)
        elif (parts := _parts_of_wrapper(value)) is not None:
            for part in parts:
                self._visit(part, origin)
        elif type(value) in _SEQUENCES + _MAPPINGS:
            self._visit_contents(value, origin)
        elif is_arithmetic(value):  # the recorder can watch one only by its own name, or as an object's attribute
            raise CaptureRefused(f"it reaches `{value.__name__}` as `{origin.path}`", "Call it by name.", origin.place)
        elif not (callable(value) and hasattr(value, "__name__") and is_pure(value)):
            self._visit_instance(value, origin)

    def _visit_globals(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        for name, place in self._names.globals[code].items():
            origin = Origin(name, place)
            if name in namespace:
                self._pin_item(namespace, name, origin)
                continue
            self._add(origin, "{1} not in {0}", namespace, name)
            if name in vars(builtins):
                self._pin_item(vars(builtins), name, origin)

    def _visit_tensor(self, tensor: torch.Tensor, origin: Origin) -> None:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise _unknown(tensor, origin)
        if tensor.grad_fn is not None:
            reason = f"`{origin.path}` belongs to an autograd graph that was built outside the function"
            raise CaptureRefused(reason, "Detach it, or compute it inside the function.", origin.place)
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            raise CaptureRefused(f"`{origin.path}` has a gradient hook", "Remove the hook.", origin.place)
        self.tensors.append((tensor, origin))
        for name in self._named_attributes(vars(tensor)):
            self._pin_item(vars(tensor), name, origin.then(f".{name}", self._names.attributes.get(name)))

    def _visit_array(self, array: np.ndarray[Any, Any], origin: Origin) -> None:
        if array.size > _MAX_ITEMS or array.dtype.hasobject:
            raise CaptureRefused(f"it uses the NumPy array `{origin.path}`", PASS_IT_IN, origin.place)
        self.reachable.arrays.append(origin)
        self._add(origin, "({0}.tobytes(), {0}.shape) == {1}", array, (array.tobytes(), array.shape))

    def _visit_contents(self, container: Any, origin: Origin, skipped: str | None = None) -> None:
        if len(container) > _MAX_ITEMS:
            reason = f"it uses `{origin.path}`, which holds {len(container):,} items"
            raise CaptureRefused(reason, MOVE_IT_OUT, origin.place)
        if isinstance(container, tuple | frozenset):
            for index, item in enumerate(container):
                self._visit(item, origin.then(f"[{index}]"))
            return
        self._add(origin, "len({0}) == {1}", container, len(container))
        if type(container) in _MAPPINGS and all(type(key) is str for key in container):
            for key in container:
                if key != skipped:
                    self._pin_item(container, key, origin.then(f"[{key!r}]"))
        elif isinstance(container, dict):
            self._visit_items("{0}", container, list(container), origin)
            self._visit_items("dict.values({0})", container, list(dict.values(container)), origin)
        elif type(container) is list:
            for index in range(len(container)):
                self._pin_item(container, index, origin.then(f"[{index}]"))
        else:
            self._visit_items("{0}", container, list(container), origin)

    def _visit_items(self, lookup: str, container: Any, items: list[Any], origin: Origin) -> None:
        self._add(origin, f"same_items({lookup}, {{1}})", container, items)
        for item in items:
            self._visit(item, origin.then("[...]"))

    def _visit_python_module(self, module: types.ModuleType, origin: Origin) -> None:
        """Guard the attributes that follow this module's name: `x.cpu()` says nothing about `torch.cpu`."""
        spelling = origin.path.rpartition(".")[2]
        used = self._names.after_dot[spelling]
        if spelling in self._names.used_bare or not used:
            if self._names.reflective:
                reason = f"it may look into the module `{origin.path}` by a computed name"
                raise CaptureRefused(reason, "Look the name up once, outside the function.", origin.place)
            used = self._names.attributes
        for name, place in used.items():
            if name in vars(module) and (id(module), name, spelling) not in self._seen:
                self._seen[id(module), name, spelling] = module
                self._pin_item(vars(module), name, origin.then(f".{name}", place))

    def _visit_function(self, function: types.FunctionType, origin: Origin) -> None:
        if is_trusted(function.__globals__.get("__name__")):
            if hasattr(function, "__wrapped__"):  # by torch.no_grad, say
                self._visit(function.__wrapped__, origin)
            elif not is_pure(function):
                raise _unknown(function, origin)
            return
        code = function.__code__
        self._add(origin, "{0}.__code__ is {1}", function, code)
        if code not in self._ran:
            return
        self._reached.add(code)
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self._pin_attribute(function, defaults, origin.then(f".{defaults}"))
        for name in self._named_attributes(vars(function)):
            self._pin_item(vars(function), name, origin.then(f".{name}", self._names.attributes.get(name)))
        used = {name: place for inner in _nested(code) for name, place in self._names.closures[inner].items()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in used or name == "__class__":
                self._pin_attribute(cell, "cell_contents", Origin(name, used.get(name)))

    def _visit_class(self, cls: type, origin: Origin) -> None:
        if issubclass(cls, torch.distributions.Distribution):  # scripts are known to patch these
            for name in self._names.attributes:
                if isinstance(method := getattr(cls, name, None), types.FunctionType):
                    self._add(origin.then(f".{name}"), f"{{0}}.{name} is {{1}}", cls, method)
        if is_pure(cls) or cls in _TRANSPARENT_BASES or issubclass(cls, BaseException):
            return
        if not all(_is_transparent(base) for base in cls.__mro__):
            raise _unknown(cls, origin)
        for depth, base in enumerate(cls.__mro__):
            if is_pure(base) or base in _TRANSPARENT_BASES:
                continue
            members = self._members(base)
            ran = [name for name, member in members.items() if self._has_run(member)]
            for name in dict.fromkeys([*self._named_attributes(members), *ran]):
                place = self._names.attributes.get(name, origin.place)
                member_origin = Origin(f"{base.__name__}.{name}", place)
                self._pin_item(members, name, member_origin)
                for subclass in cls.__mro__[:depth]:
                    if name not in vars(subclass):
                        self._add(member_origin, "{1} not in {0}", self._members(subclass), name)

    def _members(self, cls: type) -> Mapping[str, Any]:
        """Return `vars(cls)`, as the same object each time, so that equal facts are checked once."""
        return self._seen.setdefault((cls, "members"), vars(cls))  # type: ignore[no-any-return]

    def _visit_instance(self, instance: Any, origin: Origin) -> None:
        cls = type(instance)
        if not all(_is_transparent(base) for base in cls.__mro__):
            raise _unknown(instance, origin)
        self._add(origin, "type({0}) is {1}", instance, cls)
        self._visit(cls, origin)
        if isinstance(instance, _SEQUENCES + _MAPPINGS):
            self._visit_contents(instance, origin)
        if not is_named_tuple(instance):
            self._visit_slots(instance, origin)
        if not hasattr(instance, "__dict__"):
            return
        attributes = vars(instance)
        guarded = self._named_attributes(attributes)
        if isinstance(instance, torch.nn.Module):
            guarded += self._visit_network(instance, origin)
        elif isinstance(instance, torch.optim.Optimizer):
            self._visit_optimizer(instance, origin)
            guarded = [name for name in guarded if name not in ("step", "zero_grad", "state", "param_groups")]
        elif any(is_trusted(base.__module__) for base in cls.__mro__):
            guarded = list(attributes)
        else:
            self._add(origin, "{0}.__dict__ is {1}", instance, attributes)
        self._add(origin, "len({0}) == {1}", attributes, len(attributes))  # a new attribute could hide a method
        for name in dict.fromkeys(guarded):
            self._pin_item(attributes, name, origin.then(f".{name}", self._names.attributes.get(name)))

    def _visit_slots(self, instance: Any, origin: Origin) -> None:
        for base in type(instance).__mro__:
            for name in self._named_attributes(vars(base)):
                is_slot = isinstance(vars(base)[name], types.MemberDescriptorType) and not name.startswith("__")
                if is_slot and hasattr(instance, name):
                    self._pin_attribute(instance, name, origin.then(f".{name}", self._names.attributes.get(name)))

    def _visit_network(self, network: torch.nn.Module, origin: Origin) -> list[str]:
        """Guard what `torch.nn` keeps in a module, and return the other attributes that its own code may read."""
        attributes = vars(network)
        for group in _MODULE_MEMBERS:
            members = attributes[group]
            self._add(origin, "len({0}[{1}]) == {2}", attributes, group, len(members))
            if members:
                self._add(origin, "{0}[{1}] is {2}", attributes, group, members)
            for name in members:
                self._pin_item(members, name, origin.then(f".{name}", self._names.attributes.get(name)))
        cls = type(network)
        if is_trusted(cls.forward.__module__):
            self._add(origin.then(".forward"), "{0}.forward is {1}", cls, cls.forward)
            functions = vars(torch.nn.functional)
            for name in (each for each in cls.forward.__code__.co_names if callable(functions.get(each))):
                self._add(Origin(f"F.{name}", origin.place), "{0}[{1}] is {2}", functions, name, functions[name])
        read = [name for name in _MODULE_INTERNALS if name.endswith("_hooks") and attributes.get(name)]
        read += [name for name in ("training", "forward") if name in attributes]
        if any(is_trusted(base.__module__) for base in cls.__mro__ if base is not torch.nn.Module):
            read += [name for name in attributes if name not in _MODULE_INTERNALS and name != "_flat_weight_refs"]
        return read

    def _visit_optimizer(self, optimizer: torch.optim.Optimizer, origin: Origin) -> None:
        attributes, groups = vars(optimizer), optimizer.param_groups
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            raise CaptureRefused(f"`{origin.path}` has a step hook", "Remove the hook.", origin.place)
        for method in ("step", "zero_grad"):
            replacement = attributes.get(method)
            if replacement is not None and not hasattr(replacement, "_wrapped_by_lr_sched"):
                self._pin_item(attributes, method, origin.then(f".{method}"))
        rate_may_move = type(optimizer) in NATIVE_OPTIMIZERS  # the recorded step reads it on each call
        if rate_may_move and (self._names.reflective or "param_groups" in self._names.attributes):
            self.reachable.groups += groups
        self._add(origin.then(".param_groups"), "{0}['param_groups'] is {1}", attributes, groups)
        self._add(origin.then(".param_groups"), "len({0}) == {1}", groups, len(groups))
        for index, group in enumerate(groups):
            group_origin = origin.then(f".param_groups[{index}]")
            self._add(group_origin, "{0}[{1}] is {2}", groups, index, group)
            self._visit_contents(group, group_origin, skipped="lr" if rate_may_move else None)
        self._pin_item(attributes, "state", origin.then(".state"))

    def _named_attributes(self, attributes: Mapping[str, Any]) -> list[str]:
        names = self._names
        if names.reflective:
            return [name for name in attributes if name not in _MODULE_INTERNALS and not name.startswith("__")]
        named = [name for name in names.attributes if name in attributes]
        return [name for name in named if name in names.not_only_called or _may_be_called(attributes[name])]

    def _has_run(self, member: Any) -> bool:
        if isinstance(member, types.FunctionType):
            return member.__code__ in self._ran or self._has_run(getattr(member, "__wrapped__", None))
        return any(map(self._has_run, _parts_of_wrapper(member) or ()))

    def _refuse_unreached_code(self) -> None:
        """Code that ran although no name leads to it is a hook, whose removal the guard would not notice."""
        reached = {inner for code in self._reached for inner in _nested(code)}
        for code in self._ran - reached:
            place = SourceLine(code.co_filename, code.co_firstlineno)
            raise CaptureRefused(f"`{code.co_name}` runs as a hook or a callback", "Remove the hook.", place)


def _settings_facts() -> Iterator[Fact]:
    """Yield a fact for each of PyTorch's settings that changes which operators a call runs."""
    getters = {
        "torch.is_grad_enabled()": torch.is_grad_enabled,
        "torch.is_inference_mode_enabled()": torch.is_inference_mode_enabled,
        "torch.get_default_dtype()": torch.get_default_dtype,
        "torch.is_anomaly_enabled()": torch.is_anomaly_enabled,
        "torch.autocast": torch._C._is_any_autocast_enabled,
        "torch.get_default_device()": torch._C._len_torch_function_stack,
    }
    for name, getter in getters.items():
        yield Fact("{0}() == {1}", (getter, getter()), Origin(name, None))
    if torch._C._len_torch_function_stack():
        yield Fact("{0}() == {1}", (torch.get_default_device, torch.get_default_device()), Origin("the device", None))
    distribution = torch.distributions.Distribution
    yield Fact("{0}._validate_args == {1}", (distribution, distribution._validate_args), Origin("validate_args", None))
    # Every hook takes the next id, whether it is on a module, a tensor, an autograd node or an optimizer.
    yield Fact("{0}.next_id == {1}", (RemovableHandle, RemovableHandle.next_id), Origin("the set of hooks", None))


def _parts_of_wrapper(value: Any) -> tuple[Any, ...] | None:
    """Return what is inside a bound method, a property or the like, and None for any other value."""
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return ()
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, types.BuiltinMethodType) and isinstance(value.__self__, torch.Tensor):
        return (value.__self__,)
    if type(value).__module__ == "hotloop.capture.function":  # inside another captured function, it runs plain
        return (getattr(value, "__wrapped__", None),)
    return None


def _may_be_called(value: Any) -> bool:
    return callable(value) or _parts_of_wrapper(value) is not None


def _is_transparent(cls: type) -> bool:
    """Whether all of a class's state lies in attributes, and all of its behaviour in code that is traced or known."""
    if cls in _TRANSPARENT_BASES or cls.__module__ in _STRUCT_MODULES:
        return True
    if is_trusted(cls.__module__):
        return is_pure(cls) or cls is torch._C._FunctionBase or cls.__module__ == "torch.utils._contextlib"
    is_native = any(isinstance(member, types.MethodDescriptorType) for member in vars(cls).values())
    return bool(cls.__flags__ & _HEAP_TYPE) and not cls.__flags__ & _IMMUTABLE_TYPE and not is_native


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a code object and those of the lambdas, comprehensions and functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _unknown(value: Any, origin: Origin) -> CaptureRefused:
    verb = "calls" if callable(value) else "uses"
    return CaptureRefused(f"it {verb} `{origin.path}`, which is not tensor work", MOVE_IT_OUT, origin.place)
