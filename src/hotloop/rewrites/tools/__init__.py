"""What several rewrites share: editing text in the file's own manner, and looking things up in the user's code."""
