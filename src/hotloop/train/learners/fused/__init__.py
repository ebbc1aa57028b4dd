"""Learners whose whole update is compiled: flat float32 parameters, BLAS for the products, and no allocation.

Each named tuple that enters compiled code needs a name of its own, as Numba's cache tells them apart by name alone.
"""
