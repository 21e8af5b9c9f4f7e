"""Node embeddings of plain graphs: learning them, storing them, evaluating and plotting them.

A plain graph has one kind of node, such as a citation network. This package is behind `nearkin
embed`, `nearkin plot`, and `nearkin evaluate` with `--labels` or `--task`.
"""
