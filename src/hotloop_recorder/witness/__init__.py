"""Runs a script for `hotloop fix`: seeded, watched, and one stretch at a time. It measures, and never judges.

`edited` serves rewritten text at the original paths, and `replies` repeats what the user typed. `session` takes the
launcher's orders over a `channel`. While an `observer` is on, `seeds` makes the run repeatable, `episodes` forces
endings and notes the trajectory, `greed` and `timers` lead the run into its rare branches, and `coverage` counts lines.
The `*_state` files find the arrays that learning changes, which `tape` writes down in one run and measures another run
against.
"""
