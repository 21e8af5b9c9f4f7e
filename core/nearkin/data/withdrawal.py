"""Recognizes status columns in the items table, which take drafts and inactive items off offer.

Shops export their whole catalogue, with a column such as `status` or `published`. An item that such
a column marks as withdrawn is never recommended.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.quantities import quantity

# These match a name or a value without case, punctuation or a remark in brackets.
_STATUS_NAME = re.compile(
    r"(post|product|item|listing|publish(ed)?|publication|artikel|produkt)?(status|state)|"
    r"statut|estado|stato|situa[çc][ãa]o|(公開)?ステータス|visibility(incatalog)?"
)
_ON_OFFER_NAME = re.compile(
    r"(is|product)?(published|active|enabled|visible|online)|aktiv|actif|activ[oa]|ativ[oa]|"
    r"attivo|actief|aktywny|veröffentlicht|publié|publicado|pubblicato|gepubliceerd|sichtbar|"
    r"zichtbaar|公開"
)
_WITHDRAWN = (
    r"draft|archived?|inactive|disabled|deleted|discontinued|hidden|unpublished|unlisted|"
    r"entwurf|archiviert|inaktiv|deaktiviert|gelöscht|brouillon|archivé|inactif|désactivé|"
    r"borrador|archivad[oa]|inactiv[oa]|descatalogad[oa]|rascunho|arquivad[oa]|inativ[oa]|"
    r"descontinuad[oa]|bozza|archiviat[oa]|gearchiveerd|inactief|非公開|下書き|廃止"
)
_WITHDRAWN_NAME = re.compile(f"(is)?({_WITHDRAWN})")
_WITHDRAWN_VALUE = re.compile(f"{_WITHDRAWN}|private|trash|autodraft")
_MOST_STATUSES = 12  # a column with more distinct values is no status column
_MAGENTO_DISABLED = 2  # in its column `product_online`


def status_columns(attributes: pa.Table) -> tuple[str, ...]:
    """The columns whose name and values both look like a publication status."""
    found = []
    for name, column in zip(attributes.column_names, attributes.columns, strict=True):
        plain = _plain(name)
        is_status = _STATUS_NAME.fullmatch(plain)
        if not (is_status or _ON_OFFER_NAME.fullmatch(plain) or _WITHDRAWN_NAME.fullmatch(plain)):
            continue
        values = _distinct(column).to_pylist()
        if len(values) > _MOST_STATUSES:
            continue
        numbers = {_number(value) for value in values}
        # A `status` must hold only words, since a 0 or a 1 there could mean anything.
        # A flag such as `published` must hold only truth values.
        suitable = {None} if is_status else {-1, 0, 1, _MAGENTO_DISABLED}
        if numbers <= suitable:
            found.append(name)
    return tuple(found)


def withdrawn_rows(name: str, column: pa.ChunkedArray) -> Mask:
    """Which cells of a status column mean "withdrawn". In a list, every entry must."""
    values = _distinct(column)
    verdicts = [_says_withdrawn(name, value) for value in values.to_pylist()]
    withdrawing = values.filter(np.array(verdicts, bool))
    if not pa.types.is_list(column.type):
        return np.asarray(pc.is_in(column, withdrawing))
    are_withdrawing = np.asarray(pc.is_in(pc.list_flatten(column), withdrawing))
    row_of_entry = np.asarray(pc.list_parent_indices(column))
    rows = np.arange(len(column))
    has_entries = np.isin(rows, row_of_entry)
    has_other_entry = np.isin(rows, row_of_entry[~are_withdrawing])
    return has_entries & ~has_other_entry


def is_withdrawn(statuses: Mapping[str, Any]) -> bool:
    """Whether an item is withdrawn, given its values in the status columns."""
    for name, value in statuses.items():
        entries = value if isinstance(value, list) else [value]
        if entries and all(_says_withdrawn(name, entry) for entry in entries):
            return True
    return False


def _says_withdrawn(name: str, value: str | float | None) -> bool:
    if value is None:
        return False
    if _WITHDRAWN_VALUE.fullmatch(_plain(str(value))):
        return True
    number = _number(value)
    if number is None:
        return False
    if _WITHDRAWN_NAME.fullmatch(_plain(name)):
        return number == 1
    return number <= 0 or (number == _MAGENTO_DISABLED and _plain(name) == "productonline")


def _distinct(column: pa.ChunkedArray) -> pa.Array:
    entries = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return pc.unique(entries).drop_null()


def _number(value: str | float) -> float | None:
    """The value as a number, with 1 for true and 0 for false. None for other words."""
    return quantity(value) if isinstance(value, str) else value


def _plain(text: str) -> str:
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", text.casefold())
