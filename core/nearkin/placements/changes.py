"""Describes how one set of placements differs from another.

A placement is the stored settings and rules of one place on a page. `nearkin placements apply`
prints these sentences, to say what the new file has changed.
"""

from contextlib import suppress

from nearkin.placements.mistakes import PlacementsError
from nearkin.placements.placements import NO_PLACEMENTS, Placements


def changes(old: Placements, new: Placements) -> list[str]:
    """A sentence for each difference. Old placements that cannot be parsed count as none."""
    before = NO_PLACEMENTS.tables
    with suppress(PlacementsError):
        before = old.tables
    earlier = before.get("placements", {})
    later = new.tables.get("placements", {})
    found = []
    for name, table in later.items():
        if name not in earlier:
            found.append(f"{name} is new.")
        elif table != earlier[name]:
            found.append(f"{name} has changed.")
    found += [f"{name} is removed." for name in earlier if name not in later]
    if before.get("search", {}) != new.tables.get("search", {}):
        found.append("The synonyms have changed.")
    return found
