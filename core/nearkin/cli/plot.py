"""The command `nearkin plot`, which draws node embeddings in two dimensions."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nearkin.cli import flags, output
from nearkin.plugin.registry import Registry, require_full_install


def plot(
    source: Annotated[Path, typer.Argument(metavar="VECTORS", help="What `nearkin embed` wrote.")],
    path: Annotated[Path, typer.Option("--output", metavar="FILE", help=".png, .svg or .pdf.")],
    table: flags.Labels = None,
    projection: Annotated[
        Literal["tsne", "pca"], typer.Option(help="t-SNE keeps neighbours; PCA is instant.")
    ] = "tsne",
    sample: Annotated[int, typer.Option(min=1, help="The most nodes to draw.")] = 5000,
    seed: flags.Seed = 0,
) -> None:
    """Draw node vectors in two dimensions, coloured by label."""
    require_full_install()
    from nearkin.nodes.labels import read_labels
    from nearkin.nodes.plot import draw
    from nearkin.nodes.vectors import NodeVectors

    vectors = NodeVectors.load(source)
    labels = None
    if table is not None:
        labels = read_labels(table, vectors.nodes, Registry())
        output.warn(labels.warnings)
    drawn = draw(vectors, labels, path, tsne=projection == "tsne", sample=sample, seed=seed)
    print(f"Drew {drawn:,} of {len(vectors):,} nodes in {path}.")
