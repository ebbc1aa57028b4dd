"""Start, watch and stop the user's script."""
