import networkx
import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest
from scipy import sparse

from exports import reading_of, refusal_of, rows_in
from logs import log_of, rows_of
from nearkin import Graph

COLUMNS = {"user": ["a", "b"], "item": [7, 8], "rating": [1.5, 2.0]}
ROWS = [("a", "7", 1.5), ("b", "8", 2)]

TABLES = {
    "pandas": lambda: pandas.DataFrame(COLUMNS).assign(other=[object(), 1]),
    "pandas index": lambda: pandas.DataFrame(COLUMNS).set_index(["user", "item"]),
    "pandas categories": lambda: pandas.DataFrame(COLUMNS).astype("category"),
    "pandas without names": lambda: pandas.DataFrame(ROWS),
    "polars": lambda: polars.DataFrame(COLUMNS),
    "polars categories": lambda: polars.DataFrame(COLUMNS).cast({"user": polars.Categorical}),
    "polars lazy": lambda: polars.LazyFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow stream": lambda: pa.table(COLUMNS).to_reader(),
    "records": lambda: pa.table(COLUMNS).to_pylist(),
    "tuples": lambda: ROWS,
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_in_memory_are_read(kind):
    assert rows_in(TABLES[kind]()) == ROWS


def test_a_pandas_column_of_mixed_types_becomes_text():
    frame = pandas.DataFrame({"user": [1, "01", pandas.NA, np.nan, "nan", "x", 2.0], "item": "x"})
    assert [row[0] for row in rows_in(frame)] == ["1", "01", "nan", "x", "2"]


@pytest.mark.parametrize(
    "data", [42, [], {}, ["a.csv", "b.csv"], {"user": [1], "item": []}, pandas.Series([1])]
)
def test_what_is_not_a_table_is_refused(data):
    assert refusal_of(data)


def test_a_matrix_keeps_its_empty_rows_and_columns():
    matrix = sparse.csr_array(([2.0, 3.0], ([0, 10], [1, 0])), shape=(12, 3))
    log = reading_of(matrix).interactions
    assert rows_of(log) == [("0", "1", 2), ("10", "0", 3)]
    assert (len(log.users), len(log.items)) == (12, 3)


def test_a_networkx_graph_keeps_its_weights_and_isolated_nodes():
    graph = networkx.Graph([(1, "b", {"weight": 2}), ("b", "c")])
    graph.add_node("lone")
    plain = Graph.plain(reading_of(graph).interactions)
    assert list(plain.users) == ["1", "b", "c", "lone"]
    assert np.array_equal(plain.matrix.toarray(), networkx.to_numpy_array(graph))


def test_a_bipartite_networkx_graph_leads_from_users_to_items():
    graph = networkx.Graph([("mug", "ann")])
    networkx.set_node_attributes(graph, {"mug": 1, "ann": 0}, "bipartite")
    log = reading_of(graph).interactions
    assert (list(log.users), list(log.items)) == (["ann"], ["mug"])


def test_a_dgl_graph_keeps_its_weights_and_isolated_nodes():
    graph = Graph.of(log_of(("a", "x", 2.0))).to_dgl()
    graph.add_nodes(1)
    log = reading_of(graph).interactions
    assert rows_of(log) == [("0", "1", 2), ("1", "0", 2)]
    assert list(log.users) == ["0", "1", "2"]


@pytest.mark.parametrize(("back", "weight"), [(2, 2), (0, 2), (3, 5)])
def test_a_symmetric_matrix_has_each_edge_once(back, weight):
    matrix = sparse.csr_array([[7, 2], [back, 0]])
    plain = Graph.plain(reading_of(matrix).interactions)
    assert plain.matrix.toarray().tolist() == [[7, weight], [weight, 0]]
