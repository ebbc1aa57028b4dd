"""Learners in plain PyTorch."""
