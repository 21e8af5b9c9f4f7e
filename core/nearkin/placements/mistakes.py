"""What is wrong in a file of placements, and where.

The file is TOML, with the settings and rules of each named place on a page. Each mistake carries
the path of keys to its value, so that all can be reported at once.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from nearkin.errors import InputError

# The keys and the indexes that lead to a value, such as ("placements", "home", "rules", 0, "pin").
Place = tuple[str | int, ...]

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_MOST_IN_A_MESSAGE = 10
_LONGEST_KEY = 80


class Mistake(NamedTuple):
    """A reason to refuse the file, or only a warning."""

    place: Place  # empty for the file as a whole
    message: str  # the cause and the remedy

    @property
    def path(self) -> str:
        """Such as `placements.home.rules[0].pin`."""
        return "".join(map(_step, self.place)).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.place else self.message


class PlacementsError(InputError):
    """The placements have mistakes, so none of them is applied."""

    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        super().__init__(mistakes)
        self.mistakes = tuple(mistakes)

    def __str__(self) -> str:
        lines = [f"  {mistake}" for mistake in self.mistakes[:_MOST_IN_A_MESSAGE]]
        unnamed = len(self.mistakes) - len(lines)
        if unnamed:
            lines.append(f"  There are {unnamed:,} more mistakes.")
        return "\n".join(["These placements are refused, and nothing has changed.", *lines])


def _step(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    key = key[:_LONGEST_KEY]
    return f".{key if _BARE_KEY.fullmatch(key) else json.dumps(key)}"
