"""Find out why reinforcement-learning training is slow, and make it fast."""

__version__ = "0.1.0"
