"""Turn ATen operators into statements. Each module holds one family, and `rules` holds the table that they fill."""

from hotloop.capture.cpu.lowering import convolutions, indexing, losses, matrices, pointwise, reductions
from hotloop.capture.cpu.lowering.rules import RULES, lower

__all__ = ["RULES", "convolutions", "indexing", "losses", "lower", "matrices", "pointwise", "reductions"]
