"""Reads GraphML, GEXF, GML and NetworkX's edge lists as a table of edges, through NetworkX."""

from typing import Any

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.graphs import of_networkx
from nearkin_plugins.sources.tables.input_table import InputTable, brief

# How a file of each format begins.
STARTS = {
    "graphml": rb"(?s)\s*(<[?!].*)?<graphml",
    "gexf": rb"(?s)\s*(<[?!].*)?<gexf",
    "gml": rb"(\s*(#|Creator|Version).*\n)*\s*graph\s*\[",
    # Two nodes and a Python dictionary, as in `a b {'weight': 2}`.
    "edgelist": rb"(#.*\n)*(\S+ \S+ |([^,\n]+,){2}|([^\t\n]+\t){2})\{('.*)?\}[ \t\r]*(\n|$)",
}


def open_table(file: File, options: ReadOptions) -> InputTable:
    import networkx

    try:
        if options.format == "edgelist":
            graph = _read_edge_list(file)
        elif options.format == "gml":
            graph = _read_gml(file)
        else:
            read = networkx.read_gexf if options.format == "gexf" else networkx.read_graphml
            with file.path.open("rb") as stream:
                graph = read(stream)
    except (networkx.NetworkXException, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read {file.origin} as {options.format}: {brief(str(error))}. "
            "Export it again, or as a table of source and target."
        ) from None
    return of_networkx(file.origin, graph, networkx.isolates(graph))


def _read_edge_list(file: File) -> Any:
    import networkx

    lines = [line.strip() for line in file.lines() if not line.startswith("#")]
    first_edge = lines[0] if lines else ""
    before_attributes = first_edge.partition("{")[0]
    separator = before_attributes[-1:].strip(" ") or None  # None stands for any whitespace
    return networkx.parse_edgelist(
        lines, comments=None, delimiter=separator, create_using=networkx.MultiDiGraph
    )


def _read_gml(file: File) -> Any:
    import networkx

    graph = networkx.parse_gml("".join(file.lines()), label="id")
    labels = networkx.get_node_attributes(graph, "label")
    # Labels make better ids than GML's numbers, if each node has its own.
    if len(set(labels.values())) == len(graph):
        return networkx.relabel_nodes(graph, labels)
    return graph
