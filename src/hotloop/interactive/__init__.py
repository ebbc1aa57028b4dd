"""Profile a block or a cell inside the user's own process."""
