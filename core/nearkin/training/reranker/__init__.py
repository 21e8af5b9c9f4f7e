"""Fits the reranker, which orders a caller's own list, to shown lists and what users chose."""
