"""Finds the status columns of an items table, which mark items that must not be recommended."""

from dataclasses import replace

import numpy as np

from nearkin.data.catalog import Catalog
from nearkin.data.withdrawal import status_columns, withdrawn_rows
from nearkin.errors import InputError, suggest


def with_statuses(catalog: Catalog, named: str | None) -> Catalog:
    """Record the catalog's status columns, with a warning if they withdraw any item.

    `named` is the value of --items-status: a column, `none` for no column, or None to detect them.
    """
    attributes = catalog.attributes
    if named == "none":
        return catalog
    if named is None:
        found = status_columns(attributes)
        # A column that would withdraw every item is assumed not to be a status.
        statuses = tuple(name for name in found if not withdrawn_rows(name, attributes[name]).all())
    elif named in attributes.column_names:
        statuses = (named,)
    else:
        remedy = suggest(named, attributes.column_names)
        raise InputError(f"--items-status names {named}, which the items table lacks. {remedy}")
    if not statuses:
        return catalog
    columns = {**catalog.columns, "status": ", ".join(statuses)}
    catalog = replace(catalog, statuses=statuses, columns=columns)
    if not catalog.withdrawn.any():
        return catalog
    return replace(catalog, warnings=(*catalog.warnings, _warning(catalog)))


def _warning(catalog: Catalog) -> str:
    row = int(np.argmax(catalog.withdrawn))
    attributes = catalog.attributes
    name = next(name for name in catalog.statuses if withdrawn_rows(name, attributes[name])[row])
    value = str(attributes[name][row].as_py()).removesuffix(".0")
    return (
        f"{catalog.withdrawn.sum():,} of the table's {len(catalog.items):,} items are not offered, "
        f"such as {catalog.items.ids[row]}, which has {value} under {name}. To offer them, give "
        "--items-status none."
    )
