"""Adjacency lists: on each line a user, then all of their items."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import ReadOptions
from nearkin_plugins.sources.files.dialect import named_separator
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.table import Table, stacked

_BETWEEN = r":?[\s,;]+"


def open_table(file: File, options: ReadOptions) -> Table:
    separator = " " if options.separator is None else named_separator(options.separator)
    between = _BETWEEN if separator == " " else re.escape(separator)
    lines = (line for line in map(str.strip, file.lines()) if line[:1] not in "#%")
    lines = (line.removesuffix(":") for line in islice(lines, bool(options.header), None))
    owners, users, items = [], [], []
    while batch := list(islice(lines, 20_000)):
        cells = pc.split_pattern_regex(pa.array(batch, pa.large_string()), between)
        owner, rest = pc.list_element(cells, 0), pc.list_slice(cells, 1)
        item = rest.flatten()
        filled = np.asarray(pc.not_equal(item, ""))
        owners.append(pc.utf8_trim_whitespace(owner))
        users.append(owner.take(pc.list_parent_indices(rest)).filter(filled))
        items.append(item.filter(filled))
    everyone = stacked(owners).combine_chunks()
    nodes = everyone.filter(pc.not_equal(everyone, "")), everyone[:0]
    data = pa.table({"user": stacked(users), "item": stacked(items)})
    return Table.of(file.origin, data, nodes=nodes)
