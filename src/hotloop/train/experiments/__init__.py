"""Look at what runs came to: their curves, their scores, and their play."""
