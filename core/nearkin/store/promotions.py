"""The history of a model's promotions and rollbacks: which version went live when.

The live version is the one that answers requests, and a promotion makes a version live. A rollback
reads this record to find the version to return to.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from nearkin.errors import StoreError
from nearkin.files import replace_text


@dataclass(frozen=True)
class Promotion:
    version: int
    replaced: int | None
    time: str  # UTC, as 2024-03-08T09:30:00Z
    rollback: bool = False
    sources: str = ""  # of the rolled-back version's manifest, which may be pruned later


def read_promotions(path: Path) -> tuple[Promotion, ...]:
    """The promotions in a JSON Lines file, oldest first. A missing file has none."""
    try:
        return _parsed(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except (TypeError, ValueError) as error:
        raise StoreError(f"{path} is damaged: {error}. Mend it, or delete it.") from error


@lru_cache  # a server reads them again and again
def _parsed(lines: bytes) -> tuple[Promotion, ...]:
    return tuple(Promotion(**json.loads(line)) for line in lines.splitlines())


def write_promotions(path: Path, promotions: Iterable[Promotion]) -> None:
    replace_text(path, "".join(f"{json.dumps(asdict(entry))}\n" for entry in promotions))


def way_back(promotions: Iterable[Promotion]) -> list[int]:
    """The versions that successive rollbacks would return to, the nearest first."""
    trail: list[int] = []
    for promotion in promotions:
        if promotion.rollback:  # it uses up the trail as far as the version that it returned to
            while trail:
                if trail.pop() == promotion.version:
                    break
        elif promotion.replaced is not None:
            trail.append(promotion.replaced)
    return trail[::-1]
