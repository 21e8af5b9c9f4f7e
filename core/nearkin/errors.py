"""Failures whose message is meant for people: it names the cause and the remedy."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from difflib import get_close_matches

_LONGEST_ECHO = 60  # characters


class NearkinError(Exception):
    """A failure that its message explains, so it needs no traceback."""


class InputError(NearkinError):
    """A mistake in what the caller gave: data, an option, a request."""


class NotFoundError(InputError):
    """The caller named a model, version, user or item that does not exist."""


class PluginError(NearkinError):
    """A plugin broke its contract."""


class StoreError(NearkinError):
    """Something stored is damaged, or cannot be written."""


class ConflictError(NearkinError):
    """The caller expected a state that has changed since."""


class UnavailableError(NearkinError):
    """Something that is needed cannot be reached just now. Trying again may work."""


@contextmanager
def refusing_exit(plugin: str = "A plugin") -> Iterator[None]:
    """Turn a plugin's `sys.exit()` into a `PluginError`, lest unfinished work pass for success."""
    try:
        yield
    except SystemExit as exit:
        frames = traceback.extract_tb(exit.__traceback__)
        caller = [frame for frame in frames if not frame.filename.startswith("<frozen")][-1]
        raise PluginError(
            f"{plugin} called sys.exit({exit.code!r}) in {caller.filename}, line {caller.lineno}, "
            "before the work was done. Report this to its author."
        ) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest right one, and the whole choice."""
    names = sorted(known)
    if not names:
        return "There are none."
    nearest = get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."


def echo(given: object) -> str:
    """A wrong value, for a message. It is put in words, not in Python, and cut if it is long."""
    text = _in_words(given)
    return text if len(text) <= _LONGEST_ECHO else f"{text[:_LONGEST_ECHO]}..."


def _in_words(given: object) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, date | time):
        return given.isoformat()
    if isinstance(given, Mapping):
        pairs = [f"{key} = {_in_words(value)}" for key, value in given.items()]
        return f"the table {{{', '.join(pairs)}}}"
    if isinstance(given, list | tuple):
        entries = ", ".join(map(_in_words, given))
        return f"the list of {entries}" if given else "an empty list"
    return repr(given)
