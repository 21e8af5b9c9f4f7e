"""An embedding that knows the planted tastes, for stand-in methods of a chosen quality."""

import numpy as np

from nearkin import Embedding


def taste_embedding(graph, modulo):
    """Knows each taste modulo some number: 6 is all of it, 2 and 3 are its two halves."""
    users = np.eye(modulo)[[int(name[1:]) % modulo for name in graph.users]]
    items = np.eye(modulo)[[int(name[1:]) % modulo for name in graph.items]]
    return Embedding(users, items, bias=graph.popularity / graph.popularity.max() / 10)
