"""Trains a ranker: its signals, its examples and its network."""
