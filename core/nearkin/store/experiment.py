"""An A/B test as a model's state holds it: its arms, and how users are assigned to them.

An arm is one side of the test, with its share of the users. It is answered by the live version, by
a numbered version, or by the popular items. `nearkin.experiments` runs the tests and reports on
them.
"""

import hashlib
import math
import re
import time
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from nearkin.errors import InputError

LIVE = "live"
POPULAR = "popular"
_MOST_ARMS = 8
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_ARM = re.compile(rf"{LIVE}|{POPULAR}|[1-9][0-9]{{0,8}}")


@dataclass(frozen=True)
class Arm:
    name: str  # `live`, `popular`, or a version's number
    share: float  # percent

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, share = text.partition("=")
        try:
            return cls(name.strip(), float(share.strip().removesuffix("%")))
        except ValueError:
            raise InputError(
                f"Give an arm with its percent, as in live=50; got {text!r}."
            ) from None

    @property
    def version(self) -> int | None:
        """The arm's version number. None for `live` and `popular`, which follow the live one."""
        return int(self.name) if self.name.isdecimal() else None


@dataclass(frozen=True)
class Experiment:
    name: str
    arms: tuple[Arm, ...]  # the others are compared with the first
    id: str  # salts the hash, so each experiment splits the users differently
    started: float  # seconds since 1970
    stopped: float | None = None
    goal: str = ""  # the event type that decides the winner; empty for all types
    # Versions that no prune removes until someone chooses an arm. After the stop that is the
    # winner, or every version that may have won while the report could not be read.
    unchosen: tuple[int, ...] = ()

    @classmethod
    def new(cls, name: str, arms: Iterable[Arm], goal: str = "") -> Self:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{name[:80]!r} cannot be an experiment's name. Use up to 64 letters, digits, "
                "., - and _, starting with a letter or digit."
            )
        arms = tuple(arms)
        _check(arms)
        return cls(name, arms, uuid.uuid4().hex[:16], time.time(), goal=goal[:256])

    @property
    def versions(self) -> set[int]:
        return {arm.version for arm in self.arms if arm.version is not None}

    def ended(self) -> Self:
        """A stopped copy. No winner is known yet, so all its versions are kept from pruning."""
        if self.stopped is not None:
            return self
        return replace(self, stopped=time.time(), unchosen=tuple(sorted(self.versions)))

    def releasing(self, versions: Collection[int | None]) -> Self:
        """A copy in which these versions are no longer `unchosen`, so they may be pruned."""
        waiting = tuple(version for version in self.unchosen if version not in versions)
        return replace(self, unchosen=waiting)

    def arm_of(self, user: str) -> Arm:
        """The user's arm, from a hash of the id, so all processes agree without storing it."""
        digest = hashlib.blake2b((self.id + user).encode(), digest_size=8).digest()
        place = 100 * int.from_bytes(digest) / 2**64
        for arm in self.arms:
            place -= arm.share
            if place < 0:
                break
        return arm


def _check(arms: tuple[Arm, ...]) -> None:
    if not 2 <= len(arms) <= _MOST_ARMS:
        raise InputError(
            f"An experiment has 2 to {_MOST_ARMS} arms, as in live=50 and popular=50; "
            f"got {len(arms)}."
        )
    for place, arm in enumerate(arms):
        if not _ARM.fullmatch(arm.name):
            raise InputError(
                f"{arm.name[:80]!r} is no arm. Name {LIVE}, {POPULAR}, or a version's number."
            )
        if any(arm.name == other.name for other in arms[:place]):
            raise InputError(
                f"The arm {arm.name} is named twice. For two equal arms, name {LIVE} and its "
                "version's number."
            )
        if not 0 < arm.share < 100:
            raise InputError(
                f"The share of the arm {arm.name} must be above 0 and below 100; got {arm.share:g}."
            )
    total = sum(arm.share for arm in arms)
    if not math.isclose(total, 100):
        raise InputError(f"The shares add up to {total:g}. They are percent: make them 100.")
