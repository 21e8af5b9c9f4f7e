"""Node embeddings of plain graphs: learning them, storing them, evaluating and plotting them."""
