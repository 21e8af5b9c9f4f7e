"""Turns an item's id and attributes into the document that text search indexes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from nearkin.arrays import Rows
from nearkin.data.catalog import Catalog
from nearkin.data.words import prose

# The names of the columns whose values identify an item, such as sku or product_code.
_CODE_COLUMN = re.compile(
    r"(?i)(?<![a-z])(sku|ean|upc|gtin|isbn|asin|mpn|barcode)(?![a-z])"
    r"|^(item|product|stock|article|part|model)?[ _-]?(code|no|number)$"
)
_TRAILING_BRACKETS = re.compile(r"(\s*\([^()]*\))+\s*$")
_DIGIT = re.compile(r"\d")


class Document(NamedTuple):
    title: str
    other_text: str
    names: tuple[str, ...]  # id, title and codes: a query equal to one means this very item

    @property
    def text(self) -> str:
        """What a sentence encoder reads."""
        return f"{self.title} {self.other_text}".strip()


def documents(
    catalog: Catalog, ids: Sequence[str], places: Rows, changes: Sequence[str] = ()
) -> Iterator[Document]:
    """The documents of the items at `places` in the catalog, with any JSON `changes` applied."""
    for item, attributes in zip(ids, catalog.described(places, changes), strict=True):
        yield _document(catalog, item, attributes)


def table_documents(catalog: Catalog, ids: pa.Array) -> Iterator[Document]:
    """The documents of these items from the catalog alone, without later changes."""
    return documents(catalog, ids.to_pylist(), catalog.items.rows(ids))


def _document(catalog: Catalog, item: str, attributes: Mapping[str, Any]) -> Document:
    title = " ".join(_texts(attributes.get("title")))
    if not title and _reads_as_words(item):
        title = item
    names = [item, title, _TRAILING_BRACKETS.sub("", title)]  # Up (2009) is also called Up
    other_texts: list[str] = []
    for name, value in attributes.items():
        if value is None or name in ("title", catalog.vector):
            continue
        if _CODE_COLUMN.search(name):
            names += _codes(value)
        if name not in catalog.quantities:
            other_texts += _texts(value)
    return Document(title, " ".join(other_texts), tuple(dict.fromkeys(names)))


def _texts(value: Any) -> list[str]:
    return [prose(entry) for entry in _entries(value) if isinstance(entry, str)]


def _codes(value: Any) -> list[str]:
    """A code column's values as text, since barcodes may have been read as numbers."""
    return [entry if isinstance(entry, str) else f"{entry:.0f}" for entry in _entries(value)]


def _entries(value: Any) -> list[Any]:
    entries = value if isinstance(value, list) else [value]
    return [entry for entry in entries if entry is not None]


def _reads_as_words(item: str) -> bool:
    """Whether an id can serve as a title: some logs name their items instead of numbering them."""
    return " " in item or not _DIGIT.search(item)
