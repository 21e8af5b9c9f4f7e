"""Reads GraphML, GEXF, GML and NetworkX's edge lists as a table of edges, through NetworkX."""

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.graphs import of_networkx
from nearkin_plugins.sources.tables.input_table import InputTable, brief

# How a file of each format begins.
STARTS = {
    "graphml": rb"(?s)\s*(<[?!].*)?<graphml",
    "gexf": rb"(?s)\s*(<[?!].*)?<gexf",
    "gml": rb"(\s*(#|Creator|Version).*\n)*\s*graph\s*\[",
    "edgelist": rb"(#.*\n)*(\S+ \S+ |([^,\n]+,){2}|([^\t\n]+\t){2})\{('.*)?\}[ \t\r]*(\n|$)",
}


def open_table(file: File, options: ReadOptions) -> InputTable:
    import networkx

    try:
        with file.path.open("rb") as stream:
            if options.format == "edgelist":
                lines = [line.strip() for line in file.lines() if not line.startswith("#")]
                # The separator is what stands before the first edge's `{attributes}`.
                mark = "".join(lines[:1]).partition("{")[0][-1:].strip(" ") or None
                graph = networkx.parse_edgelist(lines, None, mark, networkx.MultiDiGraph)
            elif options.format == "gml":
                graph = networkx.parse_gml("".join(file.lines()), label="id")
                labels = networkx.get_node_attributes(graph, "label")
                # Labels make better ids than GML's numbers, if each node has its own.
                if len(set(labels.values())) == len(graph):
                    graph = networkx.relabel_nodes(graph, labels)
            else:
                graph = getattr(networkx, f"read_{options.format}")(stream)
    except (networkx.NetworkXException, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read {file.origin} as {options.format}: {brief(str(error))}. "
            "Export it again, or as a table of source and target."
        ) from None
    return of_networkx(file.origin, graph, networkx.isolates(graph))
