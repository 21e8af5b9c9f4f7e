"""Scores a list that the caller brings."""
