"""`embed`, `plot`, and `evaluate` on a plain graph, as users run them."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import nearkin
from graphs import community_edges
from nearkin.cli.app import main

QUICK = "--method laplacian --set dim=2"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("edges.csv", community_edges(), "%03d", ",", header="source,target", comments="")
    Path("labels.csv").write_text("label,node\n" + "".join(f"{n % 3},{n:03}\n" for n in range(121)))

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        return ended.value.code, *capsys.readouterr()

    return run


def results(run, command):
    status, out, error = run(f"evaluate {command} --json")
    assert status == 0, error
    return {row["method"]: row["metrics"] for row in json.loads(out)["results"]}


def test_embed_writes_what_the_python_interface_gives(run):
    assert run(f"embed edges.csv {QUICK} --output v.txt --threads 1")[0] == 0
    written = nearkin.NodeVectors.load("v.txt")
    assert list(written.nodes) == [f"{node:03}" for node in range(120)]
    direct = nearkin.embed("edges.csv", "laplacian", dim=2, threads=1)
    assert np.array_equal(written.matrix, direct.matrix)


def test_embed_takes_a_networkx_graph_and_keeps_its_isolated_nodes():
    graph = nx.karate_club_graph()
    graph.add_node("alone")
    vectors = nearkin.embed(graph, "laplacian", dim=1)
    assert vectors[0] * vectors[33] < 0
    assert vectors["alone"] == 0


def test_directed_edges_run_one_way(run):
    Path("edges.csv").write_text("source,target\na,b\nb,c\n")
    command = "embed edges.csv --method grarep --set dim=3 --set steps=1 --output v.parquet"
    for flag, dead_end in (("", False), ("--directed", True)):
        run(f"{command} {flag}")
        assert nearkin.NodeVectors.load("v.parquet")["c"].any() != dead_end


def test_directed_links_warn_of_edges_that_run_both_ways(run):
    edges = np.array(community_edges())
    both = np.vstack([edges, edges[:, ::-1]])
    np.savetxt("both.csv", both, "%d", ",", header="source,target", comments="")
    status, _, error = run(f"evaluate both.csv --task links --directed {QUICK}")
    assert status == 0
    assert "100% of the edges also run the other way" in error


def test_labels_with_one_node_each_are_warned_of(run):
    Path("names.csv").write_text("node,label\n" + "".join(f"{n:03},n{n}\n" for n in range(120)))
    assert (
        "120 labels have only one node" in run(f"evaluate edges.csv --labels names.csv {QUICK}")[2]
    )


def test_a_column_that_names_each_node_is_not_the_classes(run):
    rows = "".join(f"{n:03},Node {n},{n % 7},{n % 3}\n" for n in range(120))
    Path("nodes.csv").write_text("Id,Label,Degree,modularity_class\n" + rows)
    figures = results(run, f"edges.csv --labels nodes.csv {QUICK}")["laplacian"]
    assert figures["micro_f1@0.5"] > 0.9


def test_users_and_items_with_one_id_are_kept_apart_or_warned_of(run):
    Path("log.csv").write_text("user,item\n1,1\n1,2\n2,2\n2,3\n")
    assert "--bipartite" in run(f"embed log.csv {QUICK} --output v.txt")[2]
    assert "Warning" not in run(f"embed log.csv {QUICK} --output v.txt --bipartite")[2]
    vectors = nearkin.NodeVectors.load("v.txt")
    path = [vectors[node][0] for node in ("item:1", "user:1", "item:2", "user:2", "item:3")]
    assert path in (sorted(path), sorted(path, reverse=True))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("embed signed.csv --output v.txt", "negative weight on 1"),
        ("embed edges.csv --output v.txt --method laplacian --set dim=500", "at most 119"),
        ("embed edges.csv --output v.txt --method popular", "needs users and items"),
        ("embed edges.csv --output v.txt --method sdne --device tpu", "no device tpu"),
        ("embed edges.csv --output nowhere/v.txt", "folder that exists"),
        ("embed edges.csv --output v.csv", ".parquet"),
        ("plot v.txt --output v.png", "Cannot read v.txt"),
        ("evaluate edges.csv --labels signed.csv", "No labelled node is in the graph"),
        ("evaluate edges.csv --labels labels.csv --task links", "one of them"),
        ("evaluate edges.csv --labels labels.csv --split time", "--split has no meaning"),
        ("evaluate edges.csv --directed", "--labels or --task"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(run, command, words):
    Path("signed.csv").write_text("source,target,weight\na,b,1\nb,c,-1\n")
    status, _, error = run(command)
    assert status == 2
    assert words in error
    assert not list(Path().glob("v.*"))


def test_labels_are_told_better_than_by_degree(run):
    command = f"edges.csv --labels labels.csv {QUICK} --train-share 0.2 --train-share 0.5"
    rows = results(run, f"{command} --repeats 2")
    assert len(rows["laplacian"]) == 5
    assert min(rows["laplacian"].values()) > 0.9 > 0.5 > max(rows["degree"].values())


def test_the_table_and_the_chart_of_a_plain_graph_show_each_figure(run):
    status, out, error = run(f"evaluate edges.csv --labels labels.csv {QUICK} --chart c.svg")
    assert status == 0
    assert "method micro_f1@0.5 macro_f1@0.5 nmi degree" in " ".join(out.split())
    assert "1 labelled nodes are not in the graph" in error
    assert "nmi" in Path("c.svg").read_text()


@pytest.mark.parametrize(("task", "figure"), [("links", "auc_roc"), ("reconstruction", "map")])
def test_edges_are_told_better_than_by_degree(run, task, figure):
    rows = results(run, f"edges.csv --task {task} {QUICK}")
    assert rows["laplacian"][figure] > rows["degree"][figure] + 0.15


def test_links_are_tested_on_the_pairs_given(run):
    pairs = "".join(
        f"{n:03},{n + gap:03},{label}\n" for n in range(99) for gap, label in ((3, 1), (4, 0))
    )
    Path("test.csv").write_text("source,target,label\n" + pairs)
    assert (
        results(run, f"edges.csv --task links --test test.csv {QUICK}")["laplacian"]["auc_roc"]
        > 0.95
    )


@pytest.mark.parametrize("projection", ["tsne", "pca"])
def test_a_projection_keeps_communities_apart(projection):
    from nearkin.nodes.flatten import flatten

    vectors = np.eye(5)[np.arange(45) % 3] + np.random.default_rng(0).normal(0, 0.05, (45, 5))
    points = flatten(vectors, projection == "tsne", seed=0)
    apart = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(45)
    assert np.array_equal(apart.argmin(axis=1) % 3, np.arange(45) % 3)


def test_plot_shows_each_label_as_text(run):
    Path("v.txt").write_text("3 1\na 1\nb 2\nc 3\n")
    Path("topics.csv").write_text("id,topic\na,$\\frac$\nb,_hidden\n")
    status, out, _ = run("plot v.txt --labels topics.csv --output v.svg")
    assert (status, out) == (0, "Drew 3 of 3 nodes in v.svg.\n")
    assert all(name in Path("v.svg").read_text() for name in ("$\\frac$", "_hidden", "(other)"))
