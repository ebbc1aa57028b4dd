"""The versioned file that passes between the script's process and hotloop."""
