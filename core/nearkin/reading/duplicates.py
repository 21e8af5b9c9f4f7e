"""Removes duplicate events by event id, as when two files of an export overlap."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data.interactions import Interactions

DUPLICATE = "duplicate"  # the reason for which such rows are skipped


def without_duplicates(log: Interactions) -> tuple[Interactions, int]:
    """The deduplicated log, and the number of events removed.

    Negative feedback (`marks`) and anonymous events are deduplicated too, but are not counted.
    """
    likes = _each_once(log)
    marks = log.marks and _each_once(log.marks)
    anonymous = log.anonymous and _each_once(log.anonymous)
    return replace(likes, marks=marks, anonymous=anonymous), len(log) - len(likes)


def _each_once(log: Interactions) -> Interactions:
    duplicates = _duplicates(log)
    return log.select(~duplicates) if duplicates.any() else log


def _duplicates(log: Interactions) -> Mask:
    """Mask all but the earliest of the events that share an id, user, item, type and effect."""
    duplicates = np.zeros(len(log), bool)
    if log.id is None:
        return duplicates
    ids = _numbered(log.id)
    rows = np.flatnonzero((ids > 0) & (np.bincount(ids)[ids] > 1))
    if not len(rows):
        return duplicates
    keys = [column[rows] for column in (ids, log.user, log.item, log.effects)]
    if log.type is not None:
        keys.append(_numbered(log.type.take(rows)))
    moments = [column[rows] for column in reversed(log.moments)]
    # Equal keys become neighbours, the earliest first and then the heaviest.
    order = np.lexsort((-log.weight[rows], *moments, *keys))
    equals_previous = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    duplicates[rows[order[1:][equals_previous]]] = True
    return duplicates


def _numbered(texts: pa.Array) -> Rows:
    """Dictionary-encode the texts as codes from 1, with 0 for null."""
    return np.asarray(pc.add(pc.dictionary_encode(texts).indices.fill_null(-1), 1))
