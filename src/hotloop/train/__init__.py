"""Trainers that come close to the hardware's limit. The public surface is `hotloop.learn` and `hotloop.load`.

`run` carries out one run. `assembly` makes its parts, and `loop` plays an algorithm's rounds between evaluations, logs
and checkpoints. An algorithm (`dqn` or `policy_gradient`) alternates the `collector`, which steps `envs` into a
`replay`, with one of the `learners`.
"""
