"""Trains the ranker, the small network that orders a list's candidates. `fit.py` has the steps."""
