"""Keeps each model's live version loaded and up to date, and ranks with it."""
