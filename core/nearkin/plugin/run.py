"""`Run`, the context that a method's fit is given, and its progress and checkpoint types.

A method's `fit(graph, run)` takes its random numbers, threads, validation data and warm start from
here. A refit is the last fit of a job, on all the data, after validation.

A "rank" is one process of a distributed training.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import StoreError
from nearkin.files import replacing
from nearkin.machine import usable_cores
from nearkin.plugin.earlier_fit import EarlierFit
from nearkin.plugin.validation import Validation
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.embedding import WarmStart


class Progress(Protocol):
    """Says how far a stage has come, with figures such as `loss=0.3`. A total of 0 is unknown."""

    def __call__(self, stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None: ...


def quiet(stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None:
    """The progress that shows nothing."""


@dataclass(frozen=True)
class Checkpoint:
    """Arrays that outlive a killed job. The same job, on the same data, finds them again."""

    path: Path

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        try:
            with replacing(self.path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
        except OSError as error:
            raise StoreError(
                f"Cannot write a checkpoint to {self.path.parent}: {error.strerror or error}. "
                "Free some space, and run the job again."
            ) from error

    def load(self) -> dict[str, NDArray[Any]] | None:
        if not self.path.exists():
            return None
        with np.load(self.path) as arrays:
            return dict(arrays)


@dataclass(frozen=True)
class Run:
    """What a fit may use besides the graph. New fields always come with a default."""

    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    threads: int = field(default_factory=usable_cores)
    device: str = "cpu"
    progress: Progress = quiet
    validation: Validation | None = None  # None once the options are known, or on too little data
    warm: WarmStart | None = None  # from the live version; only in a refit
    checkpoint: Checkpoint | None = None
    ranks: Ranks = ALONE  # more than one only for a method that declares a `spread`
    for_ranker: bool = False  # whether a ranker is to be fitted on top of the result
    earlier: EarlierFit | None = None  # the live version's; only in a refit, and only on rank 0
    _: KW_ONLY
    is_lean: bool = False  # tune briefly: a ranker follows, and a full fit if that does not help
