"""Show a profile and its findings: a file for each form."""
