"""A file per cause. Its docstring is its manual page, and its `find` is the rule."""
