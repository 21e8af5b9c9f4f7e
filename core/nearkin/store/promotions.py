"""The record of which version went live when."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from nearkin.errors import StoreError
from nearkin.files import replace_text


@dataclass(frozen=True)
class Promotion:
    version: int
    replaced: int | None
    time: str  # UTC, as 2024-03-08T09:30:00Z
    rollback: bool = False


def read_promotions(path: Path, live: int | None) -> list[Promotion]:
    """Oldest first.

    An entry is written before `CURRENT` changes, so the last one may be of a promotion that a
    kill prevented. That one is left out.
    """
    try:
        promotions = [Promotion(**json.loads(line)) for line in path.read_bytes().splitlines()]
    except FileNotFoundError:
        return []
    except (OSError, TypeError, ValueError) as error:
        raise StoreError(f"{path} is damaged: {error}. Mend it, or delete it.") from error
    if promotions and promotions[-1].replaced == live:
        promotions.pop()
    return promotions


def write_promotions(path: Path, promotions: Iterable[Promotion]) -> None:
    replace_text(path, "".join(f"{json.dumps(asdict(entry))}\n" for entry in promotions))


def way_back(promotions: Iterable[Promotion]) -> list[int]:
    """The versions that rollback after rollback would return to, the nearest first."""
    trail: list[int] = []
    for promotion in promotions:
        if promotion.rollback:
            while trail and trail.pop() != promotion.version:
                pass
        elif promotion.replaced is not None:
            trail.append(promotion.replaced)
    return trail[::-1]
