"""The command `nearkin embed`, which learns node embeddings of a graph."""

from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli import flags, output
from nearkin.data.read_options import ReadOptions
from nearkin.plugin.registry import Registry


@flags.with_option_flags
def embed(
    edges: Annotated[str, typer.Argument(metavar="EDGES", help="A table of source and target.")],
    reading: ReadOptions,
    path: Annotated[
        Path, typer.Option("--output", metavar="FILE", help="word2vec text, or .parquet.")
    ],
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One of `nearkin methods`; deepwalk if unset."),
    ] = None,
    settings: flags.Settings = None,
    directed: flags.Directed = False,
    bipartite: Annotated[
        bool, typer.Option("--bipartite", help="Keep the sides apart, as user:ID and item:ID.")
    ] = False,
    plugins: flags.Plugins = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
) -> None:
    """Learn a vector for each node of a graph, and write them to a file."""
    from nearkin.nodes.edges import read_edges, warnings_about
    from nearkin.nodes.embed import DEFAULT_METHOD, embed_graph, graph_of, named_nodes
    from nearkin.nodes.vectors import check_writable
    from nearkin.training.recipe import PluginChoice, Recipe

    choice = PluginChoice(method or DEFAULT_METHOD, flags.key_values(settings))
    registry = Registry(plugins or ())
    recipe = Recipe(choice, seed=seed, threads=threads, device=device)
    embedder = recipe.embedder(registry)
    edge_list = read_edges(edges, reading, registry)
    graph = graph_of(edge_list.interactions, directed=directed, bipartite=bipartite)
    check_writable(path, named_nodes(graph)[0])
    output.warn([*registry.embedders.problems, *warnings_about(edge_list, bipartite)])
    with output.shown_progress() as progress:
        vectors = embed_graph(graph, embedder, recipe.run(progress))
    vectors.save(path)
    print(f"Wrote {len(vectors):,} vectors of {vectors.matrix.shape[1]} dimensions to {path}.")
