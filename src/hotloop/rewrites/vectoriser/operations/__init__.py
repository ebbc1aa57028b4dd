"""The batched form of each library function and method that is known. Importing a file registers its own."""

from hotloop.rewrites.vectoriser.operations import axes, conversions, distributions, elementwise, losses, shapes
from hotloop.rewrites.vectoriser.operations.table import OPERATIONS, Call, constant

__all__ = ["OPERATIONS", "Call", "axes", "constant", "conversions", "distributions", "elementwise", "losses", "shapes"]
