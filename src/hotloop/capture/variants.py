"""Pick the variant that fits a call, and decide when a call that none fits is worth a new one."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._device import DeviceContext

from hotloop import hooks
from hotloop.capture.arguments import CallArguments
from hotloop.capture.refusal import PASS_IT_IN, CaptureRefused
from hotloop.capture.report import CaptureLog
from hotloop.capture.variant import Stage, Variant, this_thread

_MOST_VARIANTS, _MOST_LARGE_VARIANTS = 32, 8  # batches that an episode's end cuts short come in many lengths
_LARGE_BYTES = 8 << 20  # of temporaries
_LONGEST_WAIT = 8  # calls, for a variant to recur while others keep missing
_MISSES_TO_EXPLAIN = 32
_HITS_TO_FORGIVE_A_MISS = 4
_FREE_ATTEMPTS = 16  # variants that may be started before any has paid for itself
_REPLAYS_FOR_AN_ATTEMPT = 100  # what counts as paying, where nothing is timed
_MOST_REFUSALS = 2  # in a row. The first may come from something that happens only once, such as lazy set-up.

_dispatch_modes, _function_modes = torch._C._len_torch_dispatch_stack, torch._C._len_torch_function_stack


class VariantTable:
    """The variants of one function, or of one object's method."""

    def __init__(self, function: Callable[..., Any], log: CaptureLog, always: bool, is_method: bool) -> None:
        self._function, self._log, self._always, self._is_method = function, log, always, is_method
        self._variants: dict[tuple[Any, ...], list[Variant]] = {}
        self._refusals: Counter[tuple[Any, ...]] = Counter()
        self._lock = threading.Lock()
        self._attempts = self._misses = 0
        self._recent_misses, self._last_miss = 0.0, 0
        self._seconds_of_dropped = 0.0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._log.calls += 1
        is_watched = hooks.captures.wants_plain_calls or this_thread.is_tracing or _dispatch_modes()
        # A replay has one set of temporaries, so a second thread or a recursive call runs plain.
        if is_watched or (_function_modes() and _has_foreign_mode()) or not self._lock.acquire(False):
            return self._function(*args, **kwargs)
        try:
            arguments = CallArguments(args, kwargs, self._is_method)
            for variant in self._variants.get(arguments.signature, ()):
                if variant.accepts(arguments):
                    variant.last_call = self._log.calls
                    if variant.stage is Stage.REPLAYING:
                        return variant.run(arguments)
                    return self._advance(variant, arguments)
            return self._on_miss(arguments)
        finally:
            self._lock.release()

    def _advance(self, variant: Variant, arguments: CallArguments) -> Any:
        """Run a variant that is not being replayed, and act on any refusal that this call brings."""
        result = variant.run(arguments)
        refusal, variant.refusal = variant.refusal, None
        if variant.stage is Stage.REFUSED:
            self._drop(variant)
            self._refusals[variant.signature] += 1
            if refusal is not None and self._refusals[variant.signature] >= _MOST_REFUSALS:
                self._log.fall_back(refusal)
        elif refusal is not None:
            self._log.fall_back(refusal)
        elif variant.stage is Stage.REPLAYING:
            self._refusals.pop(variant.signature, None)
        return result

    def _on_miss(self, arguments: CallArguments) -> Any:
        if self._refusals.get(arguments.signature, 0) >= _MOST_REFUSALS:
            return arguments.call(self._function)
        self._count_miss()
        if not (self._can_afford_attempt() and self._make_room()):
            if self._recent_misses >= _MISSES_TO_EXPLAIN:
                self._stop_waiting(arguments)
            return arguments.call(self._function)
        self._attempts += 1
        variant = Variant(self._function, arguments.signature, self._log, self._always)
        self._variants.setdefault(arguments.signature, []).insert(0, variant)
        try:
            return self._advance(variant, arguments)
        finally:
            if variant.stage is Stage.NEW:  # the function raised an error
                self._drop(variant)

    def _count_miss(self) -> None:
        hits, self._last_miss = self._log.calls - self._last_miss - 1, self._log.calls
        self._recent_misses = max(0.0, self._recent_misses - hits / _HITS_TO_FORGIVE_A_MISS) + 1
        self._misses += 1

    def _all_variants(self) -> list[Variant]:
        return [variant for variants in self._variants.values() for variant in variants]

    def _can_afford_attempt(self) -> bool:
        """Once attempts stop paying, they come ever more rarely, in case what keeps changing comes to rest."""
        is_power_of_two = not self._misses & (self._misses - 1)
        if self._attempts < _FREE_ATTEMPTS or is_power_of_two:
            return True
        if self._always:
            return self._log.replays >= _REPLAYS_FOR_AN_ATTEMPT * self._attempts
        spent = self._seconds_of_dropped + sum(each.seconds_preparing for each in self._all_variants())
        return sum(each.seconds_saved for each in self._log.variants) > spent

    def _make_room(self) -> bool:
        """If the table is full, drop the longest unused variant that is out of date or was never built."""
        variants = sorted(self._all_variants(), key=lambda each: each.last_call)
        is_large = any(each.temporary_bytes > _LARGE_BYTES for each in variants)
        if len(variants) < (_MOST_LARGE_VARIANTS if is_large else _MOST_VARIANTS):
            return True
        spare = next((each for each in variants if not each.is_built or each.what_changed()), None)
        if spare is not None:
            self._drop(spare)
        return spare is not None

    def _stop_waiting(self, arguments: CallArguments) -> None:
        """Say why calls keep missing, and stop checking the guards of variants that never got as far as a build."""
        unbuilt = [
            each
            for each in self._all_variants()
            if not each.is_built and each.last_call < self._log.calls - _LONGEST_WAIT
        ]
        if not self._log.has_explained_misses:
            self._log.has_explained_misses = True
            self._log.fall_back(self._why_it_missed(arguments))
        for variant in unbuilt:
            self._drop(variant)

    def _why_it_missed(self, arguments: CallArguments) -> CaptureRefused:
        similar = self._variants.get(arguments.signature)
        if not similar:
            reason = "it is called with too many different integers, strings, objects or shapes of array"
            return CaptureRefused(
                reason, "Pass a flag, a float or a tensor in place of a counter, and keep shapes fixed."
            )
        if (changed := similar[0].what_changed()) is not None:
            return CaptureRefused(f"`{changed.path}` keeps changing between calls", PASS_IT_IN, changed.place)
        if not similar[0].fits_tensors(arguments):
            return CaptureRefused("it is called with too many different shapes", "Pad the batch to a fixed size.")
        reason = "a float argument keeps changing, and is used where PyTorch needs a fixed number"
        return CaptureRefused(reason, "Pass it as a tensor.")

    def _drop(self, variant: Variant) -> None:
        self._seconds_of_dropped += variant.seconds_preparing
        self._variants[variant.signature].remove(variant)
        if not self._variants[variant.signature]:
            del self._variants[variant.signature]


def _has_foreign_mode() -> bool:
    """Whether something watches or changes PyTorch's functions, other than `torch.set_default_device`."""
    modes = map(torch._C._get_function_stack_at, range(_function_modes()))
    return any(type(mode) is not DeviceContext for mode in modes)
