"""Readers: a location becomes interactions."""
