"""Reads XML feeds such as Google Merchant's. A nested element is the column `outer.inner`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.input_table import InputTable, brief

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

Record = dict[str, list[str]]

_RECORD = re.compile(r"(?i)(shop)?item|entry|produ[ck]t|offer|article|artikel|record|row")
_GOOGLE = "{http://base.google.com/"
_ROWS_BETWEEN_CHECKS = 50_000


def open_table(file: File, options: ReadOptions) -> InputTable:
    records = []
    for element in _elements(file, recoded=options.encoding is not None):
        records.append(_record(file, element))
        if len(records) % _ROWS_BETWEEN_CHECKS == 0:
            limits.require_memory_for_rows(file.origin, len(records))
    if not records:
        raise InputError(
            f"{file.origin} is XML without an element item, entry or product, so it is no feed. "
            "Export it as CSV or JSON."
        )
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: _column([record.get(name) for record in records]) for name in names}
    return InputTable.of(file.origin, pa.table(columns))


def _elements(file: File, *, recoded: bool) -> Iterator["Element"]:
    """The outermost elements that are named as records."""
    from xml.etree.ElementTree import TreeBuilder

    from defusedxml import DefusedXmlException, ElementTree

    parser = ElementTree.XMLParser(target=TreeBuilder(), encoding="utf-8" if recoded else None)
    record: Element | None = None
    try:
        with file.path.open("rb") as stream:
            for event, element in ElementTree.iterparse(stream, ("start", "end"), parser):
                if event == "start" and record is None and _RECORD.fullmatch(_name(element.tag)):
                    record = element
                elif event == "end" and record is not None and element is record:
                    yield element
                    element.clear()
                    record = None
    except DefusedXmlException:
        raise InputError(
            f"{file.origin} declares XML entities, which are not expanded. Export it without them."
        ) from None
    except ElementTree.ParseError as error:
        raise InputError(
            f"{file.origin} is not valid XML ({brief(str(error))}). Export it again, with &amp; "
            "for each & in a text. If it is not UTF-8, name its encoding with --encoding."
        ) from None
    except (ValueError, LookupError):  # the parser lacks the encoding that the file declares
        raise file.encoding_error() from None


def _record(file: File, element: "Element") -> Record:
    """An element's values by column. Google's `g:` elements override RSS and Atom namesakes."""
    record: Record = defaultdict(list)
    for name, value in element.attrib.items():
        record[_name(name)].append(value)
    of_google = {_name(child.tag) for child in element if child.tag.startswith(_GOOGLE)}
    for child in element:
        if child.tag.startswith(_GOOGLE) or _name(child.tag) not in of_google:
            for name, value in _leaves(file, child, ()):
                record[name].append(value)
    return record


def _leaves(file: File, element: "Element", above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the text of each innermost element."""
    if len(above) > limits.NESTING:
        raise InputError(
            f"{file.origin} nests more deeply than the limit of {limits.NESTING} levels. "
            "Export it as flat records."
        )
    path = (*above, element.get("name") or _name(element.tag))  # as in <param name="Colour">
    if len(element) and not (element.text or "").strip():
        for child in element:
            yield from _leaves(file, child, path)
    elif text := " ".join(element.itertext()).strip() or element.get("href"):
        yield ".".join(path), text


def _column(cells: list[list[str] | None]) -> pa.Array:
    """A column of lists if any record repeats the element, and otherwise a column of strings."""
    if any(len(cell) > 1 for cell in cells if cell):
        return pa.array(cells, pa.list_(pa.string()))
    return pa.array([cell[0] if cell else None for cell in cells], pa.string())


def _name(tag: str) -> str:
    """A tag without its `{namespace}`."""
    return tag.rpartition("}")[2]
