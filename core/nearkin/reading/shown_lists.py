"""Parses the --shown column: the list of items from which each event's item was chosen.

A cell holds a list as `a|b|c` or as `["a", "b"]`. Further columns may hold a number for each listed
item. Numbers are matched to ids by position, so empty entries are kept, and a faulty list is
dropped whole.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data import lists
from nearkin.data.candidate_list import LARGEST_VALUE, MOST_CANDIDATES
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError
from nearkin.plugin.source import Reading

_SEPARATORS = "|", ";", ",", "\t", " "
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def with_shown_lists(reading: Reading, options: ReadOptions) -> Reading:
    """Parse the log's raw `shown` cells into lists of ids and of numbers.

    Faulty lists become null, with one warning for each kind of fault.
    """
    log = reading.interactions
    if log.shown is None:
        if options.shown is not None:
            raise InputError(f"The source of {reading.origin} reads no lists. Leave out --shown.")
        return reading
    ids = _spelled(_entries(log.shown.field(0), keeps_gaps=False), log.items)
    lengths = _lengths(ids)
    faults = _faults_of_ids(ids, log)
    columns = {log.shown.type[0].name: ids}
    for field, cells in list(zip(log.shown.type, log.shown.flatten(), strict=True))[1:]:
        entries = _entries(cells, keeps_gaps=True)
        counts = _lengths(entries)
        fault = f"the list and its values of {field.name} differ in length"
        faults[fault] = (counts > 0) & (counts != lengths)
        columns[field.name] = _numbers(entries, options.decimal)

    warnings = list(reading.warnings)
    is_usable = lengths > 0
    for fault, rows in faults.items():
        warnings += _left_out(log, fault, rows & is_usable)
        is_usable &= ~rows
    if not is_usable.any() and (lengths.any() or log.ranks.size == 1):
        causes = warnings[len(reading.warnings) :] or ["Every event's cell is empty."]
        raise InputError(
            f"The column {options.shown} of {reading.origin} has no list to learn from. "
            f"{' '.join(causes)} Give --shown a column of ids with | between them."
        )
    for name, values in list(columns.items())[1:]:
        warnings += _missing(name, values.filter(is_usable), int(lengths[is_usable].sum()))

    mask = pa.array(~is_usable)
    shown = pa.StructArray.from_arrays(list(columns.values()), list(columns), mask=mask)
    marks = log.marks and replace(log.marks, shown=None)
    anonymous = log.anonymous and replace(log.anonymous, shown=None)
    log = replace(log, shown=shown, marks=marks, anonymous=anonymous)
    return replace(reading, interactions=log, warnings=warnings)


def _entries(cells: pa.Array, *, keeps_gaps: bool) -> pa.Array:
    """Split each cell into a list of trimmed strings.

    `keeps_gaps` is for numbers, where even a trailing empty entry counts. Without `keeps_gaps`, a
    trailing separator is dropped, and a bracketed list may quote its entries.
    """
    if pa.types.is_nested(cells.type):
        return _trimmed(cells.cast(pa.large_list(pa.large_string())))
    texts = pc.utf8_trim_whitespace(cells.cast(pa.large_string())).fill_null("")
    filled = texts.filter(pc.not_equal(texts, ""))
    if pc.all(pc.match_substring_regex(filled, r"^[\[{]")).as_py():
        if not keeps_gaps:
            return lists.split(texts, lists.BRACKETS).cast(pa.large_list(pa.large_string()))
        texts = pc.utf8_trim(pc.replace_substring(texts, '"', ""), "[]{} ")
    held = (mark for mark in _SEPARATORS if pc.any(pc.match_substring(filled, mark)).as_py())
    separator = next(held, _SEPARATORS[0])
    if not keeps_gaps:
        texts = pc.utf8_rtrim(texts, separator)
    parted = pc.split_pattern(pc.if_else(pc.equal(texts, ""), None, texts), separator)
    return _trimmed(parted.cast(pa.large_list(pa.large_string())))


def _trimmed(entries: pa.Array) -> pa.Array:
    return _with_values(entries, pc.utf8_trim_whitespace(entries.flatten()).fill_null(""))


def _with_values(entries: pa.Array, values: pa.Array) -> pa.Array:
    """Lists with the lengths of `entries`, filled from the flat array `values`."""
    return pa.LargeListArray.from_arrays(np.append(0, _lengths(entries).cumsum()), values)


def _lengths(entries: pa.Array) -> Rows:
    return np.asarray(pc.list_value_length(entries).fill_null(0), np.int64)


def _spelled(ids: pa.Array, items: Vocabulary) -> pa.Array:
    """Normalize the listed ids to the log's spelling, in which 17.0 may have become 17."""
    written, rows = Vocabulary.encode(ids.flatten())
    spelled = pa.array([items.spelled(name) for name in written], pa.large_string())
    return _with_values(ids, spelled.take(rows))


def _faults_of_ids(ids: pa.Array, log: Interactions) -> dict[str, Mask]:
    """By description of a fault, a mask of the events whose lists have that fault."""
    lengths = _lengths(ids)
    events = np.repeat(np.arange(len(ids)), lengths)
    listed, rows = Vocabulary.encode(ids.flatten())

    def having(some: Rows) -> Mask:
        return np.bincount(some, minlength=len(ids)) > 0

    pairs = np.sort(events * len(listed) + rows)
    repeated = pairs[1:][pairs[1:] == pairs[:-1]] // max(len(listed), 1)
    are_chosen = log.items.rows(listed)[rows] == log.item[events]
    return {
        f"the list has over {MOST_CANDIDATES:,} ids": lengths > MOST_CANDIDATES,
        "the list has an empty id": having(events[rows == listed.rows_of([""])[0]]),
        "the list has an id more than once": having(repeated),
        "the chosen item is not in its list": ~having(events[are_chosen]),
    }


def _numbers(entries: pa.Array, decimal: str | None) -> pa.Array:
    """Parse the entries as floats. An entry that is not a number, or is too large, becomes NaN."""
    texts = entries.flatten()
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan")
    values = np.asarray(pc.utf8_ltrim(numbers, "+").cast(pa.float64()))
    return _with_values(entries, pa.array(np.where(abs(values) <= LARGEST_VALUE, values, np.nan)))


def _left_out(log: Interactions, fault: str, events: Mask) -> list[str]:
    if not events.any():
        return []
    first = int(events.argmax())
    return [
        f"Shown lists left out, as {fault}: {int(events.sum()):,}. One is where the user "
        f"{log.users[log.user[first]][:80]!r} chose {log.items[log.item[first]][:80]!r}. "
        "Their events still count."
    ]


def _missing(name: str, values: pa.Array, wanted: int) -> list[str]:
    missing = wanted - int(np.isfinite(np.asarray(values.flatten())).sum())
    if not missing:
        return []
    return [
        f"Values of {name} that are empty or no number: {missing:,} of {wanted:,}. They count as "
        "missing. Write plain numbers, and give --decimal for a decimal comma."
    ]
