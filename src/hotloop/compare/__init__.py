"""Why is this one slower than that one? Run two programs in turn, and account for the difference."""
