"""Reads and sets a model's placements. They are part of its state, so they outlast any version.

A placement is a named place on a page, with its settings and business rules. All of a model's
placements are stored as one TOML text, whose revision guards against lost updates.
"""

from dataclasses import replace
from typing import NamedTuple

from nearkin.errors import ConflictError
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.checks import require_sound
from nearkin.placements.mistakes import Mistake
from nearkin.placements.placements import Placements
from nearkin.store.state import ModelState
from nearkin.store.store import StoredModel


class Applied(NamedTuple):
    placements: Placements
    replaced: Placements
    warnings: list[Mistake]


def read_placements(stored: StoredModel) -> Placements:
    return Placements(stored.state().placements)


def set_placements(
    stored: StoredModel, text: str, recommender: Recommender, *, expected_revision: str = ""
) -> Applied:
    """Replace all placements with the TOML `text`, once checked against the live `recommender`.

    With `expected_revision`, refuse if someone has changed them since that revision was read.
    """
    replaced = Placements()

    def change(state: ModelState) -> ModelState:
        nonlocal replaced
        replaced = Placements(state.placements)
        is_repeated = state.placements == text
        if expected_revision not in ("", replaced.revision) and not is_repeated:
            raise ConflictError(
                f"Someone has changed the placements of the model {stored.name} since you read "
                f"them: their revision is {replaced.revision}, not {expected_revision[:80]}. "
                "Nothing was stored. Read them again, and repeat your change."
            )
        return replace(state, placements=text)

    stored.require()
    warnings = require_sound(text, recommender)
    stored.change(change)
    return Applied(Placements(text), replaced, warnings)
