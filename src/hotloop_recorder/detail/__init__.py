"""Costly evidence (operators, shapes, values, memory), taken in short windows that are never part of the timing."""
