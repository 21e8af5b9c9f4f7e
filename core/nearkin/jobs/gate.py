"""The gate: decides whether a new version may replace the live one, which answers requests.

Retraining runs unattended, so a broken export or a bad fit must not reach users. The gate compares
the new version's validation metrics with baselines, and its metrics and data with the live
version's. A version with any objection is stored, but does not go live unless that is forced.

A "lead" is a metric's margin over a baseline. The "refit" is the last fit, on all the data, after
validation. A "caller's list" is one that a client sends to be reranked.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from nearkin.data.list_quality import ListQuality
from nearkin.jobs.data_checks import lost_attributes, manifest_sizes, missing_share, sizes
from nearkin.jobs.live_version import LiveVersion
from nearkin.manifest import Manifest, Quality
from nearkin.model import Model
from nearkin.options import Configurable, option

# Choices from callers' lists count as many if they are this share of the events or more. That is at
# least half of the share that is held out.
_MANY_CHOICES = 0.05
_MOVED_PER_GROWTH = 5  # 1% more events may change 5% of the top 10


@dataclass(frozen=True)
class Gate(Configurable):
    """Each check gives its objections in words, with the setting that would let them pass."""

    name = "gate"
    beat_popularity: bool = option(True, "Whether a version must beat the most popular items.")
    max_fall: float = option(
        3.0, "How far its lead over a baseline may fall, in standard errors.", minimum=0
    )
    max_shrink: float = option(
        0.2,
        "By what share its events, users, items or tables may shrink.",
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
    keep_attributes: bool = option(True, "Whether it must have the live version's attributes.")
    beat_caller: bool = option(
        True, "Whether its order of a caller's list must be no worse than the caller's own."
    )

    def objections(
        self, new: Model, live: LiveVersion, moved: float | None = None
    ) -> tuple[str, ...]:
        """The reasons not to promote `new`. `moved` is the share of the top 10 that changed."""
        found = [
            *self._no_better_than_baselines(new, live.manifest),
            *self._worse_refit(new.manifest.metrics),
            *self._worse_than_caller(new.manifest.reranking),
        ]
        if live.manifest is None:
            found.append(
                f"It cannot be compared with version {live.version}, whose manifest is damaged. "
                "Check its counts of events, users and items yourself."
            )
            return tuple(found)
        found += self._lost_lists(new.manifest.reranking, live.manifest.reranking)
        found += self._lead_over_caller_fell(new.manifest.reranking, live.manifest.reranking)
        found += self._lead_over_popularity_fell(new.manifest.metrics, live.manifest.metrics)
        if live.model is None:
            found += self._shrinkage(sizes(new), manifest_sizes(live.manifest))
            return tuple(found)
        found += self._shrinkage(sizes(new), sizes(live.model, without=live.deleted))
        found += self._lost_attributes(new, live.model)
        missing = missing_share(new.trained.graph, live.model.trained.graph, live.deleted)
        turnover = list(self._turnover(missing))
        found += turnover or self._unexplained_move(new, live.model, moved or 0)
        return tuple(found)

    def _no_better_than_baselines(self, new: Model, live: Manifest | None) -> Iterator[str]:
        quality = new.manifest.metrics
        if not self.beat_popularity or quality is None:
            return
        if _is_for_lists(new.manifest) and not _has_lead_to_lose(live):
            return
        ndcg = 100 * quality.model["ndcg@20"]
        if quality.lead <= quality.lead_error and not new.trained.is_popularity:
            popular = 100 * quality.popularity["ndcg@20"]
            yield (
                f"It is no better than recommending the most popular items: NDCG@20 is {ndcg:.2f} "
                f"against {popular:.2f} (gate.beat_popularity)."
            )
        elif new.trained.ranker and quality.most_bought and quality.loses_to_most_bought:
            most_bought = 100 * quality.most_bought.figures["ndcg@20"]
            yield (
                f"It is worse than offering each user what they have bought most: NDCG@20 is "
                f"{ndcg:.2f} against {most_bought:.2f} (gate.beat_popularity)."
            )

    def _worse_than_caller(self, quality: ListQuality | None) -> Iterator[str]:
        if self.beat_caller and quality is not None and quality.loses_to_caller:
            yield (
                "Its order of the latest shown lists is worse than the caller's own order: MRR is "
                f"{100 * quality.mrr:.2f} against {100 * quality.callers_mrr:.2f} "
                "(gate.beat_caller)."
            )

    def _lost_lists(self, new: ListQuality | None, live: ListQuality | None) -> Iterator[str]:
        """Object if the reranker's lists are gone, unless they were logged ones, which expire."""
        if self.beat_caller and new is None and live is not None and not live.logged:
            yield (
                "It has too few shown lists to learn from, and the live version had "
                f"{live.lists:,}. Check --shown (gate.beat_caller)."
            )

    def _worse_refit(self, quality: Quality | None) -> Iterator[str]:
        if quality and quality.refit and quality.refit_fell(self.max_fall):
            refit = quality.refit
            yield (
                "Its fit to all the data is worse than the one that was validated: for the same "
                f"users, NDCG@20 is {100 * refit.refitted:.2f} against {100 * refit.validated:.2f} "
                "(gate.max_fall)."
            )

    def _lead_over_caller_fell(
        self, new: ListQuality | None, live: ListQuality | None
    ) -> Iterator[str]:
        if new is None or live is None:
            return
        if bool(new.logged) != bool(live.logged):
            return  # one was measured on logged lists, and the other on the data's
        noise = self.max_fall * math.hypot(new.lead_error, live.lead_error)
        if live.lead - new.lead > noise:
            yield (
                f"Its lead over the caller's order fell from {100 * live.lead:.2f} to "
                f"{100 * new.lead:.2f} points of MRR. Noise explains {100 * noise:.2f}. Check that "
                "the lists still have their values (gate.max_fall)."
            )

    def _unexplained_move(self, new: Model, live: Model, moved: float) -> Iterator[str]:
        """Object if the refit moved the lists far more than the new data explains.

        Tuning moves lists too, legitimately, but then the validated fit has moved with them.
        """
        new_refit = new.manifest.metrics.refit if new.manifest.metrics else None
        live_refit = live.manifest.metrics.refit if live.manifest.metrics else None
        if new_refit is None or live_refit is None or new.manifest.method != live.manifest.method:
            return
        growth = abs(new.manifest.data.events / live.manifest.data.events - 1)
        beyond_usual_refit = new_refit.moved - live_refit.moved
        beyond_new_data = moved - _MOVED_PER_GROWTH * growth
        if min(beyond_usual_refit, beyond_new_data) > self.max_moved:
            yield (
                f"Its lists moved far more than its data did: {moved:.0%} of the top 10, for "
                f"{growth:.1%} of the events, and its validated fit did not (gate.max_moved)."
            )

    def _lead_over_popularity_fell(
        self, new: Quality | None, live: Quality | None
    ) -> Iterator[str]:
        """Object if the lead over popularity fell by more than noise explains.

        The live version has seen the new held-out data, so each is judged by its own lead.
        """
        if live is None:
            return
        if new is None:
            yield "Its data is too little to measure its quality on, unlike the live version's."
            return
        if new.replayed and (not live.replayed or live.protocol != new.protocol):
            return  # the live one was measured by an earlier release, in another way
        noise = self.max_fall * math.hypot(new.lead_error, live.lead_error)
        if live.lead - new.lead > noise:
            change = ""
            if new.split != live.split:
                change = f", and its split is {new.split}, not {live.split}"
            yield (
                f"Its lead over popularity fell from {100 * live.lead:.2f} to {100 * new.lead:.2f} "
                f"points of NDCG@20{change}. Noise explains {100 * noise:.2f} (gate.max_fall)."
            )

    def _shrinkage(self, after: dict[str, int], before: dict[str, int]) -> Iterator[str]:
        shrunk = [
            f"{name} from {before[name]:,} to {size:,}"
            for name, size in after.items()
            if size < (1 - self.max_shrink) * before.get(name, 0)
        ]
        if shrunk:
            yield (
                f"Its data shrank by over {self.max_shrink:.0%}: {', '.join(shrunk)}. "
                "The export may have been cut short (gate.max_shrink)."
            )

    def _lost_attributes(self, new: Model, live: Model) -> Iterator[str]:
        if not self.keep_attributes:
            return
        for subject, table, live_table in (
            ("item", new.trained.catalog, live.trained.catalog),
            ("user", new.trained.user_table, live.trained.user_table),
        ):
            lost = list(lost_attributes(table, live_table, subject))
            if lost:
                yield (
                    f"It has lost attributes that the live version has: {', '.join(lost)}. "
                    f"Filters on them would fail or find too little. Check --{subject}s "
                    "(gate.keep_attributes)."
                )

    def _turnover(self, missing: float) -> Iterator[str]:
        if missing > self.max_turnover:
            yield (
                f"Its data lacks {missing:.0%} of the live version's user-item pairs. Columns may "
                "have shifted, or ids changed their form (gate.max_turnover)."
            )


def _is_for_lists(new: Manifest) -> bool:
    """Whether many events are choices from a caller's lists, and the reranker does well on those.

    A method cannot foresee what a caller will list, so popularity may well match it on them.
    """
    quality = new.reranking
    if quality is None:
        return False
    return quality.beats_caller and quality.lists >= _MANY_CHOICES * new.data.events


def _has_lead_to_lose(live: Manifest | None) -> bool:
    quality = live.metrics if live else None
    return quality is not None and quality.beats_popularity
