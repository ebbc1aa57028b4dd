"""Train every combination of some settings on several seeds, and rank them.

A `plan` lists the trials, and `running` hands those that are left to a place: `local` or a Ray `cluster`. Either way a
trial is an ordinary run in a process of its own, so it gives the same result anywhere, and its crash harms no other.
"""
