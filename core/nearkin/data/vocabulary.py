"""The mapping between the string ids of users or items and the row numbers of arrays.

Encoding a log's id columns is much of the time that reading takes, so `encode` has three ways to do
it. All give the same result.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from os.path import commonprefix
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.arrays import Rows

_WHOLE_FLOAT = re.compile(r"(-?\d+)(\.0+|,0)", re.ASCII)  # 17.0 or 17,0, as spreadsheets write 17
_DIGITS = 20  # of the longest number in an id that is sorted by its value
_HASH_LENGTH = 32  # ids that all have one length, and at least this, are taken to be hashes
_SAMPLE = 20_000  # the ids that are looked at to tell whether a column has repeats
_FEWEST_FOR_INTEGERS = 1000  # a shorter column is hashed quickly enough
_MOST_CODES_PER_ENTRY = 4  # larger integers would need too large a table, and are hashed


def is_clean(name: str) -> bool:
    """Whether this id has no padding or `.0` ending that reading a log might remove."""
    return name == name.strip() and not _WHOLE_FLOAT.fullmatch(name)


class Vocabulary:
    """Distinct string ids in sorted order, so that the order of a file's rows changes nothing."""

    def __init__(self, ids: pa.Array) -> None:
        """Wrap ids that are already distinct and sorted. `encode` takes any."""
        self.ids: pa.Array = ids.cast(pa.large_string())

    @classmethod
    def encode(cls, ids: Iterable[str] | pa.Array | pa.ChunkedArray) -> tuple[Self, Rows]:
        """The vocabulary of a column of ids, and the row of each entry. Integers become text."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = pa.array(ids, pa.large_string())
        if _seem_distinct(ids):
            return cls._by_sorting(ids.cast(pa.large_string()))
        coded = _as_small_integers(ids) or _by_hash(ids)
        distinct = coded.distinct.cast(pa.large_string())
        order = pc.sort_indices(distinct).to_numpy()
        row_of_code = np.empty(coded.distinct_codes.max(initial=0) + 1, np.int32)
        row_of_code[coded.distinct_codes[order]] = np.arange(len(order))
        return cls(distinct.take(order)), row_of_code[coded.entry_codes]

    @classmethod
    def _by_sorting(cls, ids: pa.Array | pa.ChunkedArray) -> tuple[Self, Rows]:
        """`encode` for ids that are nearly all distinct, where hashing first would gain nothing."""
        whole = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
        order = _sort_order(whole)
        in_order = whole.take(order)
        is_first = np.append(True, pc.not_equal(in_order[1:], in_order[:-1]))
        rows = np.empty(len(order), np.int32)
        rows[order] = np.cumsum(is_first) - 1
        return cls(in_order if is_first.all() else in_order.filter(is_first)), rows

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> str:
        return self._listed[row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and bool(self.ids.equals(other.ids))

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} ids)"

    def row(self, name: str) -> int | None:
        """The row of one id, or None if it is unknown."""
        return self._rows.get(name)

    def rows_of(self, names: Iterable[str]) -> Rows:
        """The rows of some ids, with -1 for unknown ones."""
        return np.fromiter(map(self._rows.get, names, repeat(-1)), np.int64)

    def ids_at(self, rows: Iterable[int]) -> list[str]:
        return list(map(self._listed.__getitem__, rows))

    def lacking(self, names: Iterable[str]) -> set[str]:
        return set(names).difference(self._rows)

    def spelled(self, name: str) -> str:
        """A caller's id as reading a log would have left it: without padding or an ending `.0`."""
        if name in self._rows:
            return name
        name = name.strip() or name
        if name in self._rows:
            return name
        whole_float = _WHOLE_FLOAT.fullmatch(name)
        if whole_float is None:
            return name
        integer = whole_float[1]
        return integer if integer in self._rows or self._are_whole else name

    def rows(self, ids: "Vocabulary | pa.Array | pa.ChunkedArray") -> Rows:
        """The rows of a whole column of ids, with -1 for unknown ones."""
        column = ids.ids if isinstance(ids, Vocabulary) else ids.cast(pa.large_string())
        return np.asarray(pc.index_in(column, value_set=self.ids).fill_null(-1))

    def union(self, other: "Vocabulary", *more: "Vocabulary") -> "Vocabulary":
        """A vocabulary with the ids of all these vocabularies."""
        all_ids = pa.concat_arrays([part.ids for part in (self, other, *more)])
        union, _ = Vocabulary.encode(all_ids)
        return union

    def natural_places(self) -> Rows:
        """Each id's place in the order that people expect, A9 before A10. The empty id's is -1."""
        places = np.empty(len(self), np.int32)
        first_place = -1 if self.ids[:1].to_pylist() == [""] else 0
        places[pc.sort_indices(_natural_keys(self.ids))] = first_place + np.arange(len(self))
        return places

    def compact(self, rows: Rows) -> tuple["Vocabulary", Rows]:
        """The vocabulary of only the ids that `rows` uses, and those rows renumbered."""
        used = np.zeros(len(self), bool)
        used[rows] = True
        if used.all():
            return self, rows
        new_row = np.cumsum(used, dtype=np.int32) - 1
        return Vocabulary(self.ids.filter(used)), new_row[rows]

    @cached_property
    def _are_whole(self) -> bool:
        return bool(pc.all(pc.match_substring_regex(self.ids, r"^-?\d+$")).as_py())

    @cached_property
    def _listed(self) -> list[str]:
        return list(self.ids.to_pylist())

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._listed)}


def _seem_distinct(ids: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a long column of text ids looks like a key: a sample of its start has no repeat."""
    is_text = pa.types.is_string(ids.type) or pa.types.is_large_string(ids.type)
    if len(ids) < 2 * _SAMPLE or ids.null_count or not is_text:
        return False
    sample = ids[:_SAMPLE]
    return len(pc.unique(sample)) == len(sample)


def _sort_order(ids: pa.Array) -> Rows:
    """Argsort the ids by integer keys, which is faster, and compare texts only where keys tie."""
    keys = _leading_bytes(ids)
    order = np.argsort(keys)
    equals_next = np.diff(keys[order]) == 0
    tied = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied_ids = ids.take(order[tied])
    order[tied] = order[tied][pc.sort_indices(tied_ids)]
    return order


def _leading_bytes(ids: pa.Array) -> NDArray[np.uint64]:
    """Each id's eight bytes after the prefix that all share, as an integer that sorts alike."""
    first, last = (end.as_py().encode() for end in pc.min_max(ids).values())
    shared = len(commonprefix([first, last]))  # noqa: RUF071  # these are no paths
    heads = pc.binary_slice(ids.cast(pa.large_binary()), shared, shared + 8)
    padded = pc.ascii_rpad(heads.view(pa.large_string()), 8, "\0")
    _, _, characters = padded.buffers()  # after the nulls and the offsets
    return np.frombuffer(characters, ">u8", len(ids)).astype(np.uint64)


class _Coded(NamedTuple):
    """A column of ids as integer codes, which are not yet in the ids' order."""

    distinct: pa.Array
    distinct_codes: Rows
    entry_codes: Rows


def _by_hash(ids: pa.Array | pa.ChunkedArray) -> _Coded:
    coded = pc.dictionary_encode(ids)
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    return _Coded(coded.dictionary, np.arange(len(coded.dictionary)), coded.indices.to_numpy())


def _as_small_integers(ids: pa.Array | pa.ChunkedArray) -> _Coded | None:
    """Use small integer ids as their own codes, which is several times faster. Otherwise None."""
    if len(ids) < _FEWEST_FOR_INTEGERS or ids.null_count:
        return None
    try:
        ids[:100].cast(pa.uint32())  # a long cast is slow to fail
        numbers = np.asarray(ids.cast(pa.uint32()))
    except pa.ArrowException:
        return None
    if not pa.types.is_integer(ids.type):
        # Only a leading zero, as in 007 or 0x7, gives a number a second spelling.
        led_by_zero = ids.filter(pc.starts_with(ids, "0"))
        if len(led_by_zero) and pc.max(pc.binary_length(led_by_zero)).as_py() > 1:
            return None
    size = int(numbers.max()) + 1
    if size > _MOST_CODES_PER_ENTRY * len(numbers):
        return _by_hash(pa.array(numbers))
    present = np.zeros(size, bool)
    present[numbers] = True
    distinct = np.flatnonzero(present)
    return _Coded(pa.array(distinct), distinct, numbers)


def _natural_keys(names: pa.Array) -> pa.Array:
    """Texts that sort as people expect, A9 before A10, because their numbers are padded."""
    named = names.filter(pc.not_equal(names, ""))
    shortest, longest = pc.min_max(pc.binary_length(named)).as_py().values()
    if not len(named) or shortest == longest >= _HASH_LENGTH:
        return names  # hashes and UUIDs are slow to pad, and hold no count
    if pc.all(pc.ascii_is_decimal(named)).as_py():
        return pc.ascii_lpad(names, longest, "0")
    # Put zeros before every number, and then take away those beyond `_DIGITS` digits in all.
    padded = pc.replace_substring_regex(names, r"\d+", "0" * _DIGITS + r"\0")
    return pc.replace_substring_regex(padded, rf"0*(\d{{{_DIGITS},}})", r"\1")
