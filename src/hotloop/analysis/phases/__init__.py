"""Divide the measured time into slices, and give each slice a phase.

`stacks.py` lists the passes that give a call stack its phase. Two of them read a framework's call tree
(`frameworks.py`) and the data flow of the user's own code (`roles.py`).
"""

from hotloop.analysis.phases.slices import NETWORK_PHASES, PHASES, Slice, seconds_of, shares_of
from hotloop.analysis.phases.stacks import Phases

__all__ = ["NETWORK_PHASES", "PHASES", "Phases", "Slice", "seconds_of", "shares_of"]
