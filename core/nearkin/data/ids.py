"""The limit on the ids of users and items in requests. The sources hold files to the same."""

from nearkin.errors import InputError

LONGEST_ID = 1024  # bytes of UTF-8: room for a URL, within what PostgreSQL can index
SURELY_SHORT = LONGEST_ID // 4  # characters, of four bytes at most


def check_length(field: str, text: str) -> None:
    if len(text) <= SURELY_SHORT:
        return
    size = len(text.encode(errors="surrogatepass"))
    if size > LONGEST_ID:
        raise InputError(f"{field} has {size:,} bytes, and the limit is {LONGEST_ID:,}.")
