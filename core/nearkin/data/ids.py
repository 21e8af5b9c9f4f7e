"""The ids of users and items: their limit, in requests and in files alike, and their hashes."""

from collections.abc import Iterable

import numpy as np

from nearkin.arrays import Rows
from nearkin.errors import InputError

LONGEST_ID = 1024  # bytes of UTF-8: room for a URL, within what PostgreSQL can index
SURELY_SHORT = LONGEST_ID // 4  # characters, of four bytes at most


def check_length(field: str, text: str) -> None:
    """Raise `InputError` if an id is longer than `LONGEST_ID` bytes."""
    if len(text) <= SURELY_SHORT:
        return
    size = len(text.encode(errors="surrogatepass"))
    if size > LONGEST_ID:
        raise InputError(f"{field} has {size:,} bytes, and the limit is {LONGEST_ID:,}.")


def hashes(ids: Iterable[str | None]) -> Rows:
    """A 64-bit hash of each id, valid only within this process."""
    return np.fromiter(map(hash, ids), np.int64)
