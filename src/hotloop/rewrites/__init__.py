"""Turn a finding into edits of the source. Nothing here runs the script or touches a file.

A file that is named after a rule holds that rule's `propose(profile, finding)`, which yields alternatives, the most
promising first. The file's docstring says when the fix is safe.

`safety/` holds the longer arguments for safety, and `tools/` what edits the text. The other folders each serve one kind
of rewrite: `vectoriser/` batches loops, `columns/` turns a replay of tuples into arrays, and `outliner/` moves tensor
work into captured functions.
"""
