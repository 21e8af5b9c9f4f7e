"""Resolves conflicts between upserts and changes to the items table: the later one wins.

An upsert sets an item's attribute through the event log, and a later export of the table may set
the same attribute. A table's change dates from the training that reads it. The trained version
notes the upserted values that it has superseded, by the time of each upsert. The event log stays as
it is, so a rollback to an older version loses nothing.
"""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import pyarrow as pa

# By item and attribute, when the value that no longer counts was upserted.
Superseded: TypeAlias = Mapping[str, Mapping[str, float]]


def upsert_times(attributes: Mapping[str, Any], times: str | None) -> dict[str, float]:
    """When each attribute was upserted. 0 for upserts from before the log kept times."""
    known = json.loads(times or "{}")
    return {name: known.get(name, 0.0) for name in attributes}


def current_changes(changes: pa.Table, superseded: Superseded) -> pa.Table:
    """These rows of `Updates.items`, without the values that are superseded."""
    if not superseded:
        return changes
    kept = []
    for row in changes.select(["item", "attributes", "times"]).to_pylist():
        superseded_times = superseded.get(row["item"])
        if superseded_times is None:
            kept.append(row["attributes"])
            continue
        attributes = json.loads(row["attributes"])
        times = upsert_times(attributes, row["times"])
        names = [name for name in attributes if superseded_times.get(name) != times[name]]
        kept.append(json.dumps({name: attributes[name] for name in names}))
    place = changes.schema.get_field_index("attributes")
    return changes.set_column(place, "attributes", pa.array(kept, pa.string()))
