"""The reranker's part of a training: gathers the lists to learn from, fits it, and judges it.

The reranker orders a list that a caller sends, such as search results. It learns from lists that a
user chose from: those in the training data, and those that the server has logged. It is kept only
if it beats the untrained order. `ranks` are the processes of a distributed training.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.data.interactions import Interactions
from nearkin.data.list_quality import ListQuality
from nearkin.data.reranking import ChosenList, Reranking
from nearkin.plugin.run import Run
from nearkin.ranks import Ranks
from nearkin.reranking.reranker import Reranker
from nearkin.trained.model import TrainedModel
from nearkin.training.reranker.file_lists import file_lists
from nearkin.training.reranker.fit import FEWEST_LISTS, fit_reranker

MOST_LISTS = 30_000  # only the latest are learned from
MOST_CANDIDATES = 2_000_000  # in all of those lists together


class Learned(NamedTuple):
    reranker: Reranker | None = None
    quality: ListQuality | None = None
    warnings: tuple[str, ...] = ()


def learn_reranker(
    log: Interactions,
    logged: Sequence[ChosenList],
    earlier: TrainedModel | None,
    run: Run,
    *,
    include_seen: bool,
) -> Learned:
    """Fit the reranker, on rank 0 only. `earlier` is the model fitted without held-out data."""
    lists = [*_lists_in_data(log, earlier, MOST_LISTS - len(logged), include_seen), *logged]
    if run.ranks.rank or not lists:
        return Learned()
    if len(lists) < FEWEST_LISTS:
        warning = (
            f"Lists with a choice: {len(lists)}. The reranker learns from {FEWEST_LISTS} or more, "
            "and until then starts from the caller's order."
        )
        return Learned(warnings=(warning,))
    run.progress(f"fitting the reranker to {len(lists):,} lists")
    reranker, quality = fit_reranker(lists, run.rng)
    return Learned(reranker if quality.beats_untrained else None, quality, _warnings(quality))


def _warnings(quality: ListQuality) -> tuple[str, ...]:
    warnings = []
    if quality.loses_to_caller:
        warnings.append(
            "The reranker is worse than the caller's own order on the latest lists. The lists may "
            "have changed their source, or their values their meaning."
        )
    if not quality.beats_untrained:
        warnings.append(
            "The reranker is not kept, as it is no better than the order without it: MRR "
            f"is {100 * quality.mrr:.2f} against {100 * quality.untrained_mrr:.2f}. More lists may "
            "help, or more values for each candidate."
        )
    return tuple(warnings)


def _lists_in_data(
    log: Interactions, earlier: TrainedModel | None, room: int, include_seen: bool
) -> list[ChosenList]:
    """The training data's shown lists from all ranks, oldest first, and at most `room`."""
    if log.shown is None:
        return []
    ranks = log.ranks
    lengths = np.asarray(log.shown.field(0).value_lengths().filter(log.shown.is_valid()))
    usual_length = ranks.total(int(lengths.sum())) / max(ranks.total(len(lengths)), 1)
    most = ranks.agreed(min(room, int(MOST_CANDIDATES / max(usual_length, 1)))) // ranks.size
    own = list(file_lists(log, earlier, most, include_seen=include_seen)) if most else []
    return own if ranks.size == 1 else _gathered(own, ranks)


def _gathered(own: list[ChosenList], ranks: Ranks) -> list[ChosenList]:
    """Gather all ranks' lists. They are sent as JSON, since each has many small arrays."""
    sent = [(one.time, one.user, int(one.chosen[0]), one.reranking.to_json()) for one in own]
    received = sorted(chain.from_iterable(ranks.gather(sent)))
    return [
        ChosenList.in_callers_order(Reranking.from_json(text), position, user, time)
        for time, user, position, text in received
    ]
