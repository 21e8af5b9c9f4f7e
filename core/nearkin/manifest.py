"""A version's manifest: how it was trained, on what data, and how well it did in validation.

A version is the numbered result of one training. Its manifest is stored with it, and is what
`nearkin train` reports. The gate, the checks that a new version must pass to go live, compares it
with the live version's. A "lead" here is the model's NDCG@20 minus a baseline's.
"""

import hashlib
import json
import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Any

from nearkin.data.list_quality import ListQuality
from nearkin.data.updates import Watermark

# The version of the validation protocol, since metrics compare only within one. In this one,
# unknown users and new items count, and each prediction follows all the events before it.
PROTOCOL = 2
_SMALLEST_SHOWN_SHARE = 0.005  # `mattered` leaves out topics of less feature importance


def now() -> str:
    return iso_time(time.time())


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class DataFacts:
    """The data that a model was trained on, after any transforms."""

    origin: str
    fingerprint: str  # of the graph, so the order of the rows does not change it
    events: int
    users: int
    items: int
    pairs: int


@dataclass(frozen=True)
class Baseline:
    """A baseline's metrics on the held-out data, and how far the model is ahead of it."""

    figures: Mapping[str, float]
    lead: float  # the model's NDCG@20 minus the baseline's
    lead_error: float


@dataclass(frozen=True)
class Refit:
    """The final fit on all the data, compared with the validated fit on some held-out items."""

    validated: float  # NDCG@20
    refitted: float
    error: float  # the standard error of their difference
    moved: float  # the share of the top 10 that differs


@dataclass(frozen=True)
class Quality:
    """A model's metrics on held-out data, from 0 to 1, beside the popularity baseline's."""

    split: str  # "time", "last" or "random"
    users: int  # how many were evaluated
    model: Mapping[str, float]
    popularity: Mapping[str, float]
    lead: float  # of NDCG@20 over popularity's
    lead_error: float  # its standard error
    _: KW_ONLY
    replayed: bool = False  # whether each held-out step was a list of its own
    most_bought: Baseline | None = None  # each user's own, where they may be offered again
    clicked_lately: Baseline | None = None  # where the held-out events were replayed by time
    refit: Refit | None = None
    protocol: int = 1  # see `PROTOCOL`

    @property
    def beats_popularity(self) -> bool:
        """Whether the lead is significant: chance gives such a lead one time in a hundred."""
        return self.lead > 2.33 * self.lead_error  # the normal distribution's 99th percentile

    @property
    def loses_to_most_bought(self) -> bool:
        return self.most_bought is not None and self.most_bought.lead < -self.most_bought.lead_error

    def refit_fell(self, errors: float = 3.0) -> bool:
        """Whether the refit's NDCG fell by over `errors` standard errors, and by over a tenth."""
        refit = self.refit
        if refit is None:
            return False
        return refit.validated - refit.refitted > max(errors * refit.error, 0.1 * refit.validated)


@dataclass(frozen=True)
class Bought:
    """What extra training time (a raised budget) added to the usual methods and options.

    `tried` and `kept` hold the names of methods, and "a ranker".
    """

    tried: tuple[str, ...]
    kept: tuple[str, ...]  # empty if the usual plan stayed
    usual: float  # the usual plan's NDCG@20
    richer: float | None = None  # that of the costlier plan; None if there was nothing to try


@dataclass(frozen=True)
class Review:
    """How a version compared with the one that was live when it was trained."""

    against: int
    reasons: tuple[str, ...] = ()  # why the gate refuses it
    moved: float | None = None  # the share of users' top 10 that changed
    aligned: bool = False  # whether its exported vectors are in that version's space
    held_by: int | None = None  # a version of the same export and settings that was rolled back


@dataclass(frozen=True)
class Manifest:
    """What a model says about itself. `train --json` prints the same."""

    method: str
    options: Mapping[str, Any]  # as resolved
    seed: int
    created: str  # UTC, as 2024-03-08T09:30:00Z
    data: DataFacts
    metrics: Quality | None  # None where the data was too little to hold any out
    index: str
    index_recall: float  # of the exact top 10
    figures: Mapping[str, float] = field(default_factory=dict)  # the method's own
    warnings: tuple[str, ...] = ()
    watermark: int = 0  # the last entry of the event log that it was trained on
    event_log: str = ""  # which log that entry is in
    inputs: str = ""  # a digest of the job's data and settings
    review: Review | None = None  # None for a model's first version
    sources: str = ""  # as `inputs`, but without what the event log added
    searched: str = ""  # when its options and its ranker were found, as `created`
    follows_plan: bool = False  # whether it took its options and ranker from the live version
    search_reason: str = ""  # why it searched for them again, though a version was live
    reranking: ListQuality | None = None  # None until there were lists to learn from
    space: str = ""  # names its vector space; vectors of versions that share one can be mixed
    bought: Bought | None = None  # None unless it searched with a raised budget

    def __post_init__(self) -> None:
        """Give a version whose vectors are aligned with no other a vector space of its own."""
        if not self.space:
            against = self.review.against if self.review else None
            origin = [self.method, self.options, self.seed, self.data.fingerprint, against]
            text = json.dumps(origin, sort_keys=True, default=str)
            object.__setattr__(self, "space", hashlib.sha256(text.encode()).hexdigest()[:12])

    @property
    def objections(self) -> tuple[str, ...]:
        """The reasons for which the gate refused the version."""
        return self.review.reasons if self.review else ()

    @property
    def mattered(self) -> dict[str, float]:
        """The ranker's feature importance by topic, as shares, the largest first."""
        shares = self._figures_under("ranker.")
        return {topic: share for topic, share in shares.items() if share >= _SMALLEST_SHOWN_SHARE}

    @property
    def recalls(self) -> dict[str, float]:
        """The share of the held-out items that each retriever found, and that `all` did."""
        return self._figures_under("recall.")

    @property
    def mark(self) -> Watermark:
        """The position in the event log up to which the version was trained."""
        return Watermark(self.event_log, self.watermark)

    def _figures_under(self, prefix: str) -> dict[str, float]:
        """The figures whose names start with the prefix, without it, the largest first."""
        names = [name for name in self.figures if name.startswith(prefix)]
        names.sort(key=lambda name: -self.figures[name])
        return {name.removeprefix(prefix): self.figures[name] for name in names}
