"""The options that follow the size of the graph."""

from types import SimpleNamespace

import pytest

from nearkin_plugins.embedders.bigi import Bigi


def graph_of(users, items, pairs=10**6):
    matrix = SimpleNamespace(nnz=pairs)
    return SimpleNamespace(items=range(items), n_nodes=users + items, matrix=matrix)


@pytest.mark.parametrize(
    ("graph", "dim"),
    [
        (graph_of(1000, 2000), 64),
        (graph_of(5000, 6000), 128),
        (graph_of(30_000, 40_000), 256),
        (graph_of(200_000, 40_000), 128),
        (graph_of(2_000_000, 40_000), 64),
        (graph_of(30_000, 40_000, pairs=10**8), 64),
    ],
)
def test_vectors_grow_with_the_catalogue_while_their_table_stays_small(graph, dim):
    sized = Bigi().sized(graph)
    assert sized["dim"] == dim
    assert sized["diagonal"] == (dim > 64)


def test_an_option_that_is_set_stays():
    given = {"dim": 100, "diagonal": False, "rate": 0.5, "negatives": 7, "infomax_rate": 0.3}
    assert Bigi(**given).sized(graph_of(30_000, 40_000)) == given | {"fanout": 0}


def test_a_fit_from_noise_has_whole_matrices_and_more_steps():
    graph = graph_of(30_000, 40_000)
    assert not Bigi(start="random").sized(graph)["diagonal"]
    assert Bigi(start="random").steps(graph) > Bigi().steps(graph)
