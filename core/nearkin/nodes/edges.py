"""Reads a table as the edges of a graph, and warns of likely mistakes.

The table is read like a log, with each edge's source as the user and its target as the item.
"""

import re
from collections.abc import Iterator

from nearkin.data.graph import Graph
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.plugin.source import Reading
from nearkin.reading.load import load

# A first column with such a name suggests that both columns hold nodes of one kind.
_ONE_KIND = re.compile(r"(?i).*(source|src|from|node|\d).*")


def read_edges(location: object, options: ReadOptions, registry: Registry) -> Reading:
    """Read the edges as a log. Negative weights, which a log skips as refunds, are refused."""
    reading = load(location, options, registry)
    negative = reading.skipped.get("negative weight")
    if negative:
        raise InputError(
            f"{reading.origin} has a negative weight on {negative:,} of its edges, and these "
            "methods need weights above zero. Remove those edges, or give --weight none."
        )
    return reading


def warnings_about(reading: Reading, bipartite: bool) -> Iterator[str]:
    """Warnings: what was left out, and users and items that would be taken for one another."""
    for reason, count in reading.skipped.items():
        yield f"{count:,} rows of {reading.origin} were skipped: {reason}."
    log = reading.interactions
    first = reading.columns.get("user", "source")
    if not bipartite and not _ONE_KIND.fullmatch(first) and (log.users.rows(log.items) >= 0).any():
        yield (
            f"An id that is in both {first} and {reading.columns['item']} counts as one node. "
            "If these are users and items, `nearkin embed --bipartite` keeps them apart."
        )


def warnings_about_directed_links(graph: Graph) -> Iterator[str]:
    edges = graph.matrix.astype(bool)
    mutual = edges.multiply(edges.T).nnz / edges.nnz
    if mutual > 0.5:
        yield (
            f"{mutual:.0%} of the edges also run the other way, which gives a hidden edge away and "
            "flatters the figures. If the graph has no direction, leave out --directed."
        )
