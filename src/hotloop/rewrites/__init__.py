"""Turn a finding into edits of the source. Nothing here runs the script or touches a file."""
