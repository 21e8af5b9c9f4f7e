"""Tells the console which of a model's versions answer requests, and what is wrong with them.

The store marks one version as live, but this worker process may still be loading it, or have failed
to. In an experiment (an A/B test), other versions answer a share of the users too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from nearkin.errors import NearkinError
from nearkin.store.experiment import LIVE, Experiment
from nearkin.store.listing import Listed, State, list_versions
from nearkin_server.serving.live_model import LiveModel

_TYPES_SHOWN = 5  # the commonest types of event that were recorded but not trained on


@dataclass(frozen=True)
class ModelStatus:
    """One model's versions, as the console shows them."""

    name: str
    versions: dict[int, Listed]  # newest first
    answering: Listed | None  # the live one, unless that has not loaded
    problem: str
    untrained: Sequence[tuple[str, int]] = ()  # types of recorded events, and how many each has
    experiment: Experiment | None = None  # whose arms share the requests
    who_answers: str = ""
    experiment_problem: str = ""  # why the store's running experiment gets no requests

    @property
    def in_service(self) -> list[Listed]:
        """The live version, and the others that answer as an experiment's arms."""
        arms = self.experiment.versions if self.experiment else set()
        listed = (one for one in self.versions.values() if one.version in arms)
        others = [one for one in listed if not self._answers(one)]
        return [self.answering, *others] if self.answering else others

    def share(self, version: int) -> float | None:
        """The percent of the users who get this version's own lists. None outside an experiment."""
        if self.experiment is None or self.answering is None:
            return None
        names = {str(version)}  # of its arms
        if version == self.answering.version:
            names.add(LIVE)
        return sum(arm.share for arm in self.experiment.arms if arm.name in names)

    @property
    def unloaded(self) -> Listed | None:
        """The version that the store calls live, if it is not the one that answers."""
        live = (listed for listed in self.versions.values() if listed.state is State.LIVE)
        return next((listed for listed in live if not self._answers(listed)), None)

    def label(self, listed: Listed) -> str:
        """The badge beside a version: its state, unless the store and this worker disagree."""
        if self._answers(listed):
            return "live" if listed.state is State.LIVE else "answering"
        if listed.state is State.LIVE:
            return "does not load" if self.problem else "loading"
        return listed.state

    def _answers(self, listed: Listed) -> bool:
        return self.answering is not None and self.answering.version == listed.version


def read_status(model: LiveModel) -> ModelStatus:
    """Read the model's versions from the store, and compare them with what this worker serves."""
    served = model.served
    problem = str(model.problem or "")
    versions = {}
    try:
        versions = {one.version: one for one in reversed(list(list_versions(model.stored)))}
    except NearkinError as error:  # one damaged model must not hide the others
        problem = str(error)
    if served is None:
        return ModelStatus(model.stored.name, versions, None, problem)
    answering = versions.get(served.version)
    if answering is None or answering.manifest is None:  # its files are gone or damaged
        manifest = served.manifest
        answering = Listed(served.version, State.UNREADABLE, manifest, manifest.objections)
    untrained = served.recommender.state.untrained_types().most_common(_TYPES_SHOWN)
    return ModelStatus(
        model.stored.name,
        versions,
        answering,
        problem,
        untrained,
        experiment=model.experiment,
        who_answers=model.who_answers(),
        experiment_problem=model.experiment_problem,
    )
