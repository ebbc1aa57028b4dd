"""Try rewrites on a script, keep those that are checked and faster, and write the result.

`search` is the loop, which has one of its `rounds` for each profile. A round takes `proposals` from the rewrites, and
makes a `version` of the user's files from each. `evaluation` has `hotloop.verify` check and time that version.
`saving` alone touches the user's files.
"""
