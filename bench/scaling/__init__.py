"""Time and memory as the data grows."""
