"""Decides whether a new version may replace the live one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.data.graph import Graph
from nearkin.manifest import Quality
from nearkin.model import Model
from nearkin.options import Configurable, option

_SAMPLED_PAIRS = 100_000


@dataclass(frozen=True)
class Gate(Configurable):
    """Each check gives its objections in words, with the setting that would let them pass."""

    name = "gate"
    beat_popularity: bool = option(True, "Whether a version must beat the most popular items.")
    max_fall: float = option(
        3.0, "How far its lead over popularity may fall, in standard errors.", minimum=0
    )
    max_shrink: float = option(
        0.2,
        "By what share its events, users, items or items table may shrink.",
        minimum=0,
        maximum=1,
    )
    max_turnover: float = option(
        0.5, "What share of the live version's pairs may be missing.", minimum=0, maximum=1
    )
    max_moved: float = option(
        0.2,
        "How much more of the top 10 the refit may change than it did for the live version.",
        minimum=0,
        maximum=1,
    )

    def objections(
        self, new: Model, live: Model | None, moved: float | None = None
    ) -> tuple[str, ...]:
        """`live` is None where the live version cannot be read. `moved` is of the top 10."""
        found = [*self._weakness(new), *self._bad_refit(new.manifest.metrics)]
        if live is not None:
            found += self._fall(new.manifest.metrics, live.manifest.metrics)
            found += self._shrinkage(new, live)
            turnover = [*self._turnover(new.servable.graph, live.servable.graph)]
            found += turnover or self._upheaval(new, live, moved or 0)
        return tuple(found)

    def _weakness(self, new: Model) -> Iterator[str]:
        if not self.beat_popularity or (quality := new.manifest.metrics) is None:
            return
        is_popularity = quality.model == quality.popularity and quality.lead_error == 0
        if quality.lead <= quality.lead_error and not is_popularity:
            ours, popular = (100 * row["ndcg@20"] for row in (quality.model, quality.popularity))
            yield (
                f"It is no better than recommending the most popular items: NDCG@20 is {ours:.2f} "
                f"against {popular:.2f} (gate.beat_popularity)."
            )
        elif new.servable.ranker and quality.most_bought and quality.loses_to_most_bought:
            rows = quality.model, quality.most_bought.figures
            ours, own = (100 * row["ndcg@20"] for row in rows)
            yield (
                f"It is worse than offering each user what they have bought most: NDCG@20 is "
                f"{ours:.2f} against {own:.2f} (gate.beat_popularity)."
            )

    def _bad_refit(self, quality: Quality | None) -> Iterator[str]:
        if quality and (refit := quality.refit) and quality.refit_fell(self.max_fall):
            yield (
                "Its fit to all the data is worse than the one that was validated: for the same "
                f"users, NDCG@20 is {100 * refit.refitted:.2f} against {100 * refit.validated:.2f} "
                "(gate.max_fall)."
            )

    def _upheaval(self, new: Model, live: Model, moved: float) -> Iterator[str]:
        """Tuning moves lists too, and honestly. Then the validated fit has moved with them."""
        both = new.manifest.metrics, live.manifest.metrics
        ours, theirs = (quality.refit if quality else None for quality in both)
        if ours is None or theirs is None or new.manifest.method != live.manifest.method:
            return
        grown = abs(new.manifest.data.events / live.manifest.data.events - 1)
        if min(ours.moved - theirs.moved, moved - 5 * grown) > self.max_moved:
            yield (
                f"Its lists moved far more than its data did: {moved:.0%} of the top 10, for "
                f"{grown:.1%} of the events, and its validated fit did not (gate.max_moved)."
            )

    def _fall(self, new: Quality | None, live: Quality | None) -> Iterator[str]:
        """The live version has seen the new held-out data, so each is judged by its own lead."""
        if live is None:
            return
        if new is None:
            yield "Its data is too little to measure its quality on, unlike the live version's."
            return
        if new.replayed and not live.replayed:
            return  # the live one was measured by an earlier release, in another way
        noise = self.max_fall * math.hypot(new.lead_error, live.lead_error)
        if live.lead - new.lead > noise:
            change = f", and its split is {new.split}, not {live.split}" * (new.split != live.split)
            yield (
                f"Its lead over popularity fell from {100 * live.lead:.2f} to {100 * new.lead:.2f} "
                f"points of NDCG@20{change}. Noise explains {100 * noise:.2f} (gate.max_fall)."
            )

    def _shrinkage(self, new: Model, live: Model) -> Iterator[str]:
        earlier = _sizes(live)
        sizes = {name: (earlier.get(name, 0), after) for name, after in _sizes(new).items()}
        shrunk = [
            f"{name} from {before:,} to {after:,}"
            for name, (before, after) in sizes.items()
            if after < (1 - self.max_shrink) * before
        ]
        if shrunk:
            yield (
                f"Its data shrank by over {self.max_shrink:.0%}: {', '.join(shrunk)}. "
                "The export may have been cut short (gate.max_shrink)."
            )

    def _turnover(self, new: Graph, live: Graph) -> Iterator[str]:
        if (missing := _missing_share(new, live)) > self.max_turnover:
            yield (
                f"Its data lacks {missing:.0%} of the live version's user-item pairs. Columns may "
                "have shifted, or ids changed their form (gate.max_turnover)."
            )


def _sizes(model: Model) -> dict[str, int]:
    """To give no items table is a choice, and not a broken export."""
    data, table = model.manifest.data, model.servable.catalog.items
    counts = {"events": data.events, "users": data.users, "items": data.items}
    if len(table):
        counts["rows of the items table"] = len(table)
        counts["sold items in that table"] = int(
            (table.rows(model.servable.graph.items) >= 0).sum()
        )
    return counts


def _missing_share(new: Graph, live: Graph) -> float:
    """The share of the live pairs that the new graph should have, and has not.

    Pairs older than all the new data have left a moving window, and are excused. If that is all
    of them, only their items are looked for.
    """
    due = np.arange(0, live.matrix.nnz, live.matrix.nnz // (100 * _SAMPLED_PAIRS) + 1)
    if new.times is not None and live.times is not None:
        due = due[live.times[due] >= new.times.min()]
    item_rows = new.items.rows(live.items)
    if not len(due):
        return float(np.average(item_rows < 0, weights=live.popularity))
    due = due[:: -(-len(due) // _SAMPLED_PAIRS)]
    users = new.users.rows(live.users)[np.searchsorted(live.matrix.indptr, due, "right") - 1]
    items = item_rows[live.matrix.indices[due]]
    kept = (users >= 0) & (items >= 0) & (new.matrix[users, items] > 0)
    return float(1 - kept.mean())
