"""Failures whose message is meant for people: it names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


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


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest right one, and the whole choice."""
    names = sorted(known)
    if not names:
        return "There are none."
    nearest = get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."
