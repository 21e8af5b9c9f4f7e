"""Fits the reranker to lists, and to the items that were chosen from them."""
