"""Trainers that come close to the hardware's limit. The public surface is `hotloop.learn` and `hotloop.load`.

`run` puts the parts together. `dqn` is the algorithm: it alternates a `collector`, which fills the `replay`, with one
of the `learners`, which samples it.
"""
