"""A stored model's mutable state: its versions, the live one, experiments and placements.

The state is one immutable value, which a `Storage` replaces in one step.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from cattrs.preconf.json import make_converter

from nearkin.manifest import now
from nearkin.store.experiment import Experiment
from nearkin.store.promotions import Promotion, way_back
from nearkin.store.version import require_known_format

FORMAT = 1
_JSON = make_converter(detailed_validation=False)


@dataclass(frozen=True)
class ModelState:
    """A model's state. A new field with a default needs no more code to be stored or backed up."""

    versions: Mapping[int, str] = field(default_factory=dict)  # number -> name in the storage
    live: int | None = None
    promotions: tuple[Promotion, ...] = ()  # oldest first
    event_log: str | None = None  # the log's id; "" before there is one, None if never recorded
    log_claim: str = ""  # a token that the log also holds while it belongs to this store
    experiments: tuple[Experiment, ...] = ()  # oldest first
    last_number: int = 0  # the highest version number at the last erasure, so none is reused
    erasure: str = ""  # the id of the latest erasure of deleted users; older checkpoints are void
    placements: str = ""  # their TOML, as it was written
    damage: str = ""  # why the live version cannot be told

    @property
    def newest(self) -> int:
        return max(self.versions, default=0)

    @property
    def live_name(self) -> str:
        """The storage's name for the live version, if there is one."""
        return self.versions.get(self.live or 0, "")

    @property
    def previous(self) -> int | None:
        """The version that a rollback would return to."""
        others = self.versions.keys() - {self.live}
        return next((n for n in way_back(self.promotions) if n in others), None)

    @property
    def experiment(self) -> Experiment | None:
        """The running experiment, if any."""
        if self.experiments and self.experiments[-1].stopped is None:
            return self.experiments[-1]
        return None

    def with_version(self, name: str) -> Self:
        """A copy with the storage's version `name` under the next number."""
        log = self.event_log
        if log is None and not self.versions:  # a new model is known to have had no log
            log = ""
        number = max(self.newest, self.last_number) + 1
        return replace(self, versions={**self.versions, number: name}, event_log=log)

    def with_live(self, version: int, *, rollback: bool = False, sources: str = "") -> Self:
        if version == self.live:
            return self
        promotion = Promotion(version, self.live, now(), rollback, sources)
        state = replace(self, live=version, promotions=(*self.promotions, promotion), damage="")
        running = self.experiment
        if rollback and running is not None and self.live in running.versions:
            # As an arm, the version that is rolled back would go on answering.
            state = state.with_experiment(running.ended().releasing({self.live}))
        experiments = tuple(experiment.releasing({version}) for experiment in state.experiments)
        return replace(state, experiments=experiments)

    def with_experiment(self, changed: Experiment) -> Self:
        """A copy in which `changed` replaces the experiment with the same id."""
        experiments = (changed if one.id == changed.id else one for one in self.experiments)
        return replace(self, experiments=tuple(experiments))

    def spared(self) -> dict[int, str]:
        """The versions that no prune may remove, and why: "Version 3 is spared, as ..."."""
        reasons = {}
        for experiment in self.experiments:
            for version in experiment.unchosen:
                reasons[version] = (
                    f"nobody has chosen the winner of the experiment {experiment.name} "
                    f"(`nearkin experiment stop {experiment.name} --keep ARM` does)"
                )
        if self.experiment is not None:
            for version in self.experiment.versions:
                reasons[version] = f"it is an arm of the running experiment {self.experiment.name}"
        if self.live is not None:
            reasons[self.live] = "it is live"
        return reasons

    def pruned(self, keep: int) -> Self:
        """A copy with only the newest `keep` versions, the rollback target and spared versions.

        The newest version always stays, so no number is used twice.
        """
        kept = {*sorted(self.versions)[-max(keep, 1) :], self.previous, *self.spared()}
        return replace(self, versions={n: name for n, name in self.versions.items() if n in kept})

    def to_json(self, *left_out: str) -> dict[str, Any]:
        fields: dict[str, Any] = _JSON.unstructure(self)
        for name in ("damage", *left_out):
            del fields[name]
        return {"format": FORMAT} | fields

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], title: str) -> Self:
        require_known_format(title, stored["format"], FORMAT)
        return _JSON.structure(stored, cls)
