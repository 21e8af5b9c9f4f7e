"""Pages for looking at models and their recommendations. Each works without script."""
