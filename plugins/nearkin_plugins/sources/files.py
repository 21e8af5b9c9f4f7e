"""Tables in files."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Catalog, InputError, Interactions, Reading, ReadOptions, Source, Vocabulary

NAMES = {
    "user": ("user", "customer", "household", "source"),
    "item": ("item", "product", "movie", "target"),
    "weight": ("weight", "rating", "quantity"),
    "time": ("time", "timestamp", "date", "transactiontimestamp"),
}


class Files(Source):
    """CSV, TSV and Parquet."""

    name = "files"

    def accepts(self, location: object) -> bool:
        return isinstance(location, str | Path)

    def read(self, location: object, options: ReadOptions) -> Reading:
        table = _table(Path(str(location)))
        found = {role: _find(table, role, getattr(options, role)) for role in NAMES}
        columns = {role: name for role, name in found.items() if name}
        for role in {"user", "item"} - columns.keys():
            raise InputError(f"{location} has no {role} column. Name one with --{role}.")
        weight, time = np.ones(len(table)), None
        if "weight" in columns:
            weight = table[columns["weight"]].cast(pa.float64()).to_numpy()
        if "time" in columns:
            times = table[columns["time"]]
            if pa.types.is_timestamp(times.type):
                times = pc.divide(times.cast(pa.timestamp("ns")).cast(pa.int64()), 10**9)
            time = times.cast(pa.float64()).to_numpy()
        keep = weight > 0
        skipped = {"zero weight": int((~keep).sum())}
        if "label" in table.column_names and "label" not in columns.values():
            edge = table["label"].cast(pa.int64()).to_numpy() == 1
        else:
            edge = np.ones(len(table), bool)
        skipped["label 0"] = int((keep & ~edge).sum())
        ids = [table[columns[role]].cast(pa.string()) for role in ("user", "item")]
        log = Interactions.from_columns(ids[0], ids[1], np.where(keep, weight, 1), time)
        non_edges = None if edge.all() else log.select(~edge)
        skipped = {reason: count for reason, count in skipped.items() if count}
        return Reading(log.select(keep & edge), str(location), columns, skipped, non_edges)

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        table = _table(Path(str(location)))
        key = _find(table, "item", options.items_id) or table.column_names[0]
        items, rows = Vocabulary.encode(table[key].cast(pa.string()))
        table = table.drop_columns(key).take(np.unique(rows, return_index=True)[1])
        return Catalog(items, table.cast(pa.schema((n, pa.string()) for n in table.column_names)))


def _table(path: Path) -> pa.Table:
    import duckdb

    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    parquet = path.suffix == ".parquet"
    reader = "read_parquet(?)" if parquet else "read_csv(?, all_varchar = true, header = true)"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        return database.sql(f"FROM {reader}", params=[str(path)]).to_arrow_table()


def _find(table: pa.Table, role: str, given: str | None) -> str | None:
    names: list[str] = table.column_names
    if given:
        return names[int(given) - 1] if given.isdigit() else given
    return next((n for n in names if re.sub(r"[\W_]|id$", "", n.lower()) in NAMES[role]), None)
