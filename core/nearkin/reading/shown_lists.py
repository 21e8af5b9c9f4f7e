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
    id_field, *value_fields = (field.name for field in log.shown.type)
    id_cells = log.shown.field(0)
    _, *value_cells = log.shown.flatten()
    ids = _as_in_the_log(_entries(id_cells, keeps_gaps=False), log.items)
    lengths = _lengths(ids)
    faults = _faults_of_ids(ids, log)
    values = {}
    for name, cells in zip(value_fields, value_cells, strict=True):
        entries = _entries(cells, keeps_gaps=True)
        counts = _lengths(entries)
        fault = f"the list and its values of {name} differ in length"
        faults[fault] = (counts > 0) & (counts != lengths)
        values[name] = _numbers(entries, options.decimal)

    is_usable, warnings = _without_faults(log, lengths > 0, faults)
    # One of several ranks (training processes) may have no lists at all, while the others do.
    if not is_usable.any() and (lengths.any() or log.ranks.size == 1):
        causes = warnings or ["Every event's cell is empty."]
        raise InputError(
            f"The column {options.shown} of {reading.origin} has no list to learn from. "
            f"{' '.join(causes)} Give --shown a column of ids with | between them."
        )
    n_listed = int(lengths[is_usable].sum())
    for name, numbers in values.items():
        warnings += _warn_of_missing(name, numbers.filter(is_usable), n_listed)

    log = _with_shown(log, {id_field: ids, **values}, is_usable)
    return replace(reading, interactions=log, warnings=[*reading.warnings, *warnings])


def _without_faults(
    log: Interactions, has_list: Mask, faults: dict[str, Mask]
) -> tuple[Mask, list[str]]:
    """The events whose lists have no fault, and warnings that count each list's first fault."""
    is_usable = has_list
    warnings = []
    for fault, has_fault in faults.items():
        warnings += _warn_of_fault(log, fault, has_fault & is_usable)
        is_usable = is_usable & ~has_fault
    return is_usable, warnings


def _with_shown(log: Interactions, columns: dict[str, pa.Array], is_usable: Mask) -> Interactions:
    """The log with its parsed lists. Negative feedback and anonymous events keep none."""
    mask = pa.array(~is_usable)
    shown = pa.StructArray.from_arrays(list(columns.values()), list(columns), mask=mask)
    marks = log.marks and replace(log.marks, shown=None)
    anonymous = log.anonymous and replace(log.anonymous, shown=None)
    return replace(log, shown=shown, marks=marks, anonymous=anonymous)


def _entries(cells: pa.Array, *, keeps_gaps: bool) -> pa.Array:
    """Split each cell into a list of trimmed strings.

    `keeps_gaps` is for numbers, where even a trailing empty entry counts. Without `keeps_gaps`, a
    trailing separator is dropped, and a bracketed list may quote its entries.
    """
    if pa.types.is_nested(cells.type):
        return _trimmed(cells.cast(pa.large_list(pa.large_string())))
    texts = pc.utf8_trim_whitespace(cells.cast(pa.large_string())).fill_null("")
    filled = texts.filter(pc.not_equal(texts, ""))
    are_bracketed = pc.all(pc.match_substring_regex(filled, r"^[\[{]")).as_py()
    if are_bracketed:
        if not keeps_gaps:
            return lists.split(texts, lists.BRACKETS).cast(pa.large_list(pa.large_string()))
        texts = pc.utf8_trim(pc.replace_substring(texts, '"', ""), "[]{} ")
    present = (mark for mark in _SEPARATORS if pc.any(pc.match_substring(filled, mark)).as_py())
    separator = next(present, _SEPARATORS[0])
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


def _as_in_the_log(ids: pa.Array, items: Vocabulary) -> pa.Array:
    """Normalize the listed ids to the log's spelling, in which 17.0 may have become 17."""
    written, rows = Vocabulary.encode(ids.flatten())
    spelled = pa.array([items.spelled(name) for name in written], pa.large_string())
    return _with_values(ids, spelled.take(rows))


def _faults_of_ids(ids: pa.Array, log: Interactions) -> dict[str, Mask]:
    """By description of a fault, a mask of the events whose lists have that fault."""
    lengths = _lengths(ids)
    event_of_entry = np.repeat(np.arange(len(ids)), lengths)
    listed, rows = Vocabulary.encode(ids.flatten())

    def as_mask(events: Rows) -> Mask:
        return np.bincount(events, minlength=len(ids)) > 0

    pairs = np.sort(event_of_entry * len(listed) + rows)  # one integer for each (event, id)
    repeated_pairs = pairs[1:][pairs[1:] == pairs[:-1]]
    events_with_repeats = repeated_pairs // max(len(listed), 1)
    are_chosen = log.items.rows(listed)[rows] == log.item[event_of_entry]
    are_empty = rows == listed.rows_of([""])[0]
    return {
        f"the list has over {MOST_CANDIDATES:,} ids": lengths > MOST_CANDIDATES,
        "the list has an empty id": as_mask(event_of_entry[are_empty]),
        "the list has an id more than once": as_mask(events_with_repeats),
        "the chosen item is not in its list": ~as_mask(event_of_entry[are_chosen]),
    }


def _numbers(entries: pa.Array, decimal: str | None) -> pa.Array:
    """Parse the entries as floats. An entry that is not a number, or is too large, becomes NaN."""
    texts = entries.flatten()
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan")
    values = np.asarray(pc.utf8_ltrim(numbers, "+").cast(pa.float64()))
    return _with_values(entries, pa.array(np.where(abs(values) <= LARGEST_VALUE, values, np.nan)))


def _warn_of_fault(log: Interactions, fault: str, events: Mask) -> list[str]:
    if not events.any():
        return []
    first = int(events.argmax())
    return [
        f"Shown lists left out, as {fault}: {int(events.sum()):,}. One is where the user "
        f"{log.users[log.user[first]][:80]!r} chose {log.items[log.item[first]][:80]!r}. "
        "Their events still count."
    ]


def _warn_of_missing(name: str, values: pa.Array, wanted: int) -> list[str]:
    missing = wanted - int(np.isfinite(np.asarray(values.flatten())).sum())
    if not missing:
        return []
    return [
        f"Values of {name} that are empty or no number: {missing:,} of {wanted:,}. They count as "
        "missing. Write plain numbers, and give --decimal for a decimal comma."
    ]
