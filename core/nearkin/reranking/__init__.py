"""The reranker, which scores a list that the caller brings, such as its own search results."""
