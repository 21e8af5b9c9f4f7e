"""Files that do not have one row for each event."""

import json

import networkx
import pyarrow as pa
import pytest
from pyarrow import parquet

from exports import items_in, reading_of, refusal_of, rows_in
from logs import rows_of
from nearkin import Graph, ReadOptions
from nearkin.plugin.registry import Registry
from nearkin.reading.load import load

ORDERS = [
    {"user": "a", "lines": [{"sku": "x", "n": 2}, {"n": 9}, {"sku": "y", "n": 3}]},
    {"user": "b", "lines": []},
    {"user": "c", "lines": None},
    {"user": "d", "lines": [{"sku": "x", "n": 4}]},
]


@pytest.mark.parametrize(
    "text",
    [
        'tea,"jam, red"\n\nham\n# note\nham,,tea,\n',
        "tea;jam, red\nham\nham;tea\n",
        "Item 1;Item 2\ntea;jam, red\nham;\nham;tea\n",
        "sep=;\ntea;jam, red\nham\nham;tea\n",
        '"tea;jam, red"\n"ham"\n"ham;tea"\n',
        "Item(s);Item 1;Item 2\n2;tea;jam, red\n1;ham;\n2;ham;tea\n",
        "tea\tjam, red\r\nham\r\nham\ttea",
    ],
)
def test_each_line_of_baskets_is_a_user_and_a_basket(saved, text):
    log = reading_of(saved(text), format="baskets").interactions
    pairs = [("1", "tea"), ("1", "jam, red"), ("2", "ham"), ("3", "ham"), ("3", "tea")]
    assert [row[:2] for row in rows_of(log)] == pairs
    assert log.basket.tolist() == [0, 0, 1, 2, 2]


def test_a_plugin_named_baskets_takes_only_what_it_accepts(saved, request):
    registry = Registry([request.config.rootpath / "examples/baskets_source.py"])
    path, options = saved("7: 8\n"), ReadOptions(format="baskets")
    assert list(load(f"baskets:{path}", options, registry).interactions.users) == ["7"]
    assert list(load(saved("7 8 \n"), options, registry).interactions.items) == ["7", "8"]


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("1 7 8 9\n2 7\n3 8 9\n", ["adjacency"]),
        ("1: 7 8 9\n2: 7\n3: 8 9\n", ["adjacency"]),
        ("1 2 3 4\n2 3\n3 4 1\n", ["adjacency", "baskets"]),
        ("1 2 3 4\n2 3\n1 3 4\n", ["baskets"]),
        ("tea,jam,ham,oil,rye\njam,,,,\ntea,ham,,,\n", ["baskets"]),
        ("user,tea,jam,ham\nann,1,,0\nbob,0,5,1\n", ["matrix"]),
        ("user,tea,jam,ham\nann,12,0,0\nbob,0,55,31\n", ["matrix"]),
        ("figs,nuts,kale,oil\neggs,ham\nrye\nveal,kale,jam\n", ["baskets"]),
        ("ann,tea,jam,ham\nbob,jam\ncy,ham,tea\n", ["adjacency"]),
        ("user,item1,item2,item3\nann,tea,jam,ham\nbob,jam,,\ncy,ham,tea,\n", ["adjacency"]),
        ("user,age,height,town\nann,31,170,Ely\n", []),
        ("7:\n1,3\n2,5\n8:\n3,4\n4,1\n", []),
        ("1,7,2024-01-02\n2,2024-01-02\n3\n", []),
        ("1,7,5\n2,7,4\n3,8,1\n4,8\n", []),
        ('*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2 1\n', []),
        ("p edge 3 2\ne 1 2\ne 2 3\n", []),
        ("1 3:1 9:2\n2 4:1\n3 1:1 2:1 5:1\n", []),
    ],
)
def test_a_format_is_offered_only_where_it_makes_sense(saved, text, offered):
    message = refusal_of(saved(text))
    assert [f for f in ("adjacency", "baskets", "matrix") if f"--format {f}" in message] == offered


def test_a_matrix_is_read_with_the_named_decimal_mark(saved):
    path = saved("user\ttea\tjam\nann\t1.200\t0\nbob\t0\t3\n")
    rows = rows_in(path, format="matrix", decimal=",")
    assert rows == [("ann", "tea", 1200), ("bob", "jam", 3)]


@pytest.mark.parametrize("corner", ["user", "", "who"])
def test_a_matrix_has_a_column_for_each_item(saved, corner):
    path = saved(f"{corner};10;20;30\n07;0;2,5;\n8;1;NA;0\n")
    assert sorted(rows_in(path, format="matrix")) == [("07", "20", 2.5), ("8", "10", 1)]


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("Yes", "No"), ("x", "")])
def test_a_matrix_may_have_ticks_and_its_users_in_any_column(saved, yes, no):
    path = saved(f"tea,jam,user\n{yes},{no},7\n{no},{yes},8\n{no},{no},9\n")
    assert rows_in(path, format="matrix") == [("7", "tea", 1), ("8", "jam", 1)]


def test_the_header_of_an_adjacency_list_is_no_user(saved):
    path = saved("user,item1,item2\nann,x,y\nbob,y,\n")
    assert [row[0] for row in rows_in(path, format="adjacency")] == ["ann", "ann", "bob"]


def test_a_list_of_items_is_a_row_for_each(saved):
    rows = [
        {"user": "a", "item": [7, 8], "rating": [2, 3]},
        {"user": "b", "item": [7], "rating": [4]},
    ]
    for data in saved("\n".join(map(json.dumps, rows))), pa.Table.from_pylist(rows):
        assert rows_in(data) == [("a", "7", 2), ("a", "8", 3), ("b", "7", 4)]


def test_a_matrix_without_a_header_does_not_lose_its_first_row(saved):
    path = saved("0 1 1\n1 0 0\n1 0 0\n")
    assert "--no-header" in refusal_of(path, format="matrix")
    assert len(rows_in(path, format="matrix", header=False)) == 4


def test_the_rows_of_a_matrix_without_users_are_numbered():
    data = {"tea": [True, False, True], "jam": [False, True, False]}
    assert rows_in(data, format="matrix") == [("1", "tea", 1), ("3", "tea", 1), ("2", "jam", 1)]
    assert rows_in(data | {"who": list("abc")}, format="matrix", user="who")[2] == ("b", "jam", 1)
    assert "column who" in refusal_of(data | {"who": list("abc")}, format="matrix")


@pytest.mark.parametrize("form", ["json", "parquet", "arrow"])
def test_a_list_of_records_is_a_row_for_each(saved, form):
    data = saved("\n".join(map(json.dumps, ORDERS)))
    if form == "parquet":
        parquet.write_table(pa.Table.from_pylist(ORDERS), data, row_group_size=3)
    data = pa.Table.from_pylist(ORDERS) if form == "arrow" else data
    reading = reading_of(data, item="lines.sku", weight="lines.n")
    assert rows_of(reading.interactions) == [("a", "x", 2), ("a", "y", 3), ("d", "x", 4)]
    assert reading.skipped == {"no item": 3}
    assert "lines.sku" in refusal_of(data)
    assert "holds lists or records" in refusal_of(data, item="lines")
    assert items_in(data, items_id="user")["d"]["lines.sku"] == ["x"]


def test_the_fields_of_a_list_may_lie_at_different_depths(saved):
    path = saved(json.dumps({"user": 1, "cart": [{"good": {"id": c}, "n": 2} for c in "xy"]}))
    assert rows_in(path, item="cart.good.id", weight="cart.n") == [("1", "x", 2), ("1", "y", 2)]


@pytest.mark.parametrize("mark", ",\t")
def test_an_edge_list_may_have_another_delimiter(tmp_path, mark):
    graph = networkx.Graph([("a b", "c", {"weight": 2, "colour": "red"})])
    networkx.write_edgelist(graph, tmp_path / "edges", delimiter=mark)
    assert rows_in(tmp_path / "edges") == [("a b", "c", 2)]


def test_an_edge_list_may_have_blanks_at_the_ends_of_its_lines(saved):
    assert rows_in(saved("a b {'weight': 2}  \nb c {} \n")) == [("a", "b", 2), ("b", "c", 1)]


@pytest.mark.parametrize("form", ["graphml", "gexf", "gml", "edgelist"])
def test_a_graph_reads_back_from_the_files_of_networkx(tmp_path, form):
    graph = networkx.Graph([("b", "a", {"weight": 2.5}), ("b", "c"), ("c", "d", {"weight": 3.0})])
    graph.add_nodes_from(["lone"] * (form != "edgelist"))
    getattr(networkx, f"write_{form}")(graph, tmp_path / "upload.gz")
    plain = Graph.plain(reading_of(tmp_path / "upload.gz").interactions)
    assert list(plain.users) == sorted(graph)
    assert (plain.matrix.toarray() == networkx.to_numpy_array(graph, sorted(graph))).all()


def test_the_nodes_of_gml_without_labels_keep_their_numbers(saved):
    text = 'Creator "x"\ngraph\n[ node [ id 4 ] node [ id 5 ] edge [ source 4 target 5 ] ]'
    assert rows_in(saved(text)) == [("4", "5", 1)]


@pytest.mark.parametrize(
    "text", ["<graphml><graph", "graph [ edge [ source 1 ] ]", "a b {}\nc d {"]
)
def test_a_damaged_graph_file_is_refused(saved, text):
    assert "Export it again" in refusal_of(saved(text))
