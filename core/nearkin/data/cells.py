"""Parses values that are written as text, in the same way for logs, tables and upserts.

A gap is a missing value, such as an empty cell or `N/A`. A column is dictionary-encoded first, so
that each distinct text is parsed once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data import list_detection, lists, typed
from nearkin.data.numerals import Numerals
from nearkin.data.quantities import are_quantities

_GAPS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "-", "–", "—"]
_GAPS_AMONG_WORDS = ["", "#n/a", "<na>", "null", r"\n"]  # `None` and `NA` may be meant
_LONGEST_GAP = 4  # bytes


@dataclass(frozen=True, eq=False)
class Cells:
    """A column of text, whose different spellings are each read once."""

    texts: pa.Array  # trimmed, and null for a gap
    rows: Rows  # each cell's place in `texts`

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray, *, words: bool = False) -> Self:
        """Encode a column. With `words`, markers such as `None` and `NA` are kept as real words."""
        coded = pc.dictionary_encode(column, null_encoding="encode")
        if isinstance(coded, pa.ChunkedArray):
            coded = coded.combine_chunks()
        return cls(cls.trimmed(coded.dictionary, words=words), coded.indices.to_numpy())

    @staticmethod
    def trimmed(texts: pa.Array, *, words: bool = False) -> pa.Array:
        """The texts without surrounding spaces, and with null for each gap."""
        texts = pc.utf8_trim_whitespace(texts)
        gaps = _GAPS_AMONG_WORDS if words else _GAPS
        spellings = {spell(gap) for gap in gaps for spell in (str, str.upper, str.title)}
        if not words:
            spellings |= {"NaN", "NaT"}
        # Only the short texts are looked up, which is faster.
        is_short = np.array(pc.less_equal(pc.binary_length(texts), _LONGEST_GAP).fill_null(False))
        is_gap = np.zeros(len(texts), bool)
        is_gap[is_short] = np.asarray(
            pc.is_in(texts.filter(is_short), pa.array(spellings, texts.type))
        )
        return pc.if_else(is_gap, None, texts) if is_gap.any() else texts

    @staticmethod
    def as_typed(texts: pa.Array) -> pa.Array:
        return typed.as_typed(texts)

    @staticmethod
    def bare_ids(ids: pa.Array) -> pa.Array:
        """The ids without what exports add or lose: case, leading zeros, `.0`, signs, a prefix."""
        ids = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
        ids = pc.replace_substring_regex(ids, r"^gid://.*/|[.,]0{1,2}$", "")  # Shopify's gid
        return pc.utf8_ltrim(pc.replace_substring_regex(ids, r"[^\pL\pN]", ""), "0")

    @property
    def filled(self) -> Mask:
        return np.asarray(self.texts.is_valid())

    def matching(self, pattern: str) -> Mask:
        """Which of `texts` match the pattern as a whole. A gap counts as a match."""
        return np.asarray(pc.match_substring_regex(self.texts, f"^({pattern})$").fill_null(True))

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals.of(self.texts)

    def are_quantities(self) -> bool:
        """Whether most of the cells stand for numbers: amounts, dates or truths."""
        return are_quantities(self.texts.take(self.rows))

    @staticmethod
    def is_named_as_lists(name: str) -> bool:
        return list_detection.is_named_as_lists(name)

    def as_lists(self, name: str) -> pa.Array | None:
        """The entries of each of `texts`, if the column of this name holds lists."""
        separator = list_detection.find_separator(name, self.texts)
        return None if separator is None else lists.split(self.texts, separator)
