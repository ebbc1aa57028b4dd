"""Read NVIDIA cards' utilisation from outside the script, where looking cannot disturb it."""

import functools
from typing import Any

import pynvml


def utilisation() -> dict[str, float]:
    """The share of the last moment in which each card ran a kernel, by UUID. Empty where NVML cannot say."""
    try:
        return {uuid: pynvml.nvmlDeviceGetUtilizationRates(card).gpu / 100 for uuid, card in _cards().items()}
    except pynvml.NVMLError:
        return {}


@functools.cache
def _cards() -> dict[str, Any]:
    try:
        pynvml.nvmlInit()
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return {pynvml.nvmlDeviceGetUUID(card).removeprefix("GPU-"): card for card in cards}
    except pynvml.NVMLError:  # no card, or no driver
        return {}
