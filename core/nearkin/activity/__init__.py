"""What is happening now: fading counts of each item, and of the pairs that people make."""
