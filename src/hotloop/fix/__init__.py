"""Try rewrites on a script, prove them, time them, and write the result.

`search` is the loop. It takes proposals from `proposals`, makes a `Version` of the user's files from each, and runs
that in a `Trial`. `proof` (with `equality` and `reach`) and `timing` judge it. `saving` alone touches the user's files.
"""
