"""Measures how good a model's lists are, on held-out events and on those recorded in service."""
