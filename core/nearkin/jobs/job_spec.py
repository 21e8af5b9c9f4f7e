"""The description of a training job, as a command, a job file or a request gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nearkin.data.read_options import ReadOptions
from nearkin.jobs.gate import Gate
from nearkin.options import options_of
from nearkin.settings import JobSettings, RecipeSettings
from nearkin.training.recipe import Recipe


@dataclass(frozen=True)
class Job(JobSettings):
    """What to train on, and how. `data`, `items` and `users` are anything that a source reads."""

    data: object
    reading: ReadOptions = field(default_factory=ReadOptions)
    items: object | None = None
    recipe: Recipe = field(default_factory=Recipe)
    force: bool = False  # promote whatever the gate says
    gate: Gate = field(default_factory=Gate)
    events: str | None = None  # the event log's URL; None is the log in the store
    plugins: tuple[Path, ...] = ()  # files, for whoever makes this job's registry
    items_reading: ReadOptions | None = None  # for `items`, where `reading` is not meant for them
    users: object | None = None
    users_reading: ReadOptions | None = None  # the same, for `users`

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Apply each setting to the job or to its recipe, whichever declares it."""
        own = {name: settings[name] for name in options_of(JobSettings) if name in settings}
        rest = {name: settings[name] for name in options_of(RecipeSettings) if name in settings}
        return replace(self, recipe=replace(self.recipe, **rest), **own)
