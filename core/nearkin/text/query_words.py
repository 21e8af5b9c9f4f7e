"""The words of a search query, as they pass from one step of parsing to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nearkin.text.tokens import token


@dataclass
class Word:
    text: str
    piece: int  # its index in `query.split()`; the piece Wi-Fi has the two words wi and fi
    completions: list[str] = field(default_factory=list)  # longer words that it may be the start of
    is_corrected: bool = False


class AdjacentWords(NamedTuple):
    """The query's words before and after a word. Each is empty if there is none."""

    before: str
    after: str


def query_words(pieces: Sequence[str]) -> list[Word]:
    """The words of a query that has been split at its spaces."""
    return [Word(text, place) for place, piece in enumerate(pieces) for text in token(piece).words]


def adjacent_words(words: Sequence[Word], place: int) -> AdjacentWords:
    before = words[place - 1].text if place else ""
    after = words[place + 1].text if place + 1 < len(words) else ""
    return AdjacentWords(before, after)
