"""Training the ranker."""
