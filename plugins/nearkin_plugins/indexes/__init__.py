"""Nearest-vector search over item vectors."""
