"""The evaluation protocol: splits a log into train and test, and picks the test's answers.

`nearkin evaluate` uses it, through `training/compare.py`. The split that a training makes for its
own validation is in `training/holdout.py`. A "step" is all of one user's events at one moment, and
a replay predicts each test step from the events before it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin.data import splits
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.undoing import apply_undos
from nearkin.errors import InputError, suggest
from nearkin.evaluation.replay import Replay
from nearkin.plugin.validation import Validation

SPLITS = ("time", "random", "last")


@dataclass(frozen=True)
class Split:
    name: str
    train: Interactions
    test: Interactions


def split_log(log: Interactions, name: str | None, share: float, seed: int) -> Split:
    """Split by `name`, with `share` of the log as the test. "last" tests each user's last step.

    The default is "time" if the log has times, "last" if it has an order, and otherwise "random".
    """
    name = name or ("time" if log.time is not None else "last" if log.moments else "random")
    if name not in SPLITS:
        raise InputError(f"There is no split {name}. {suggest(name, SPLITS)}")
    if not 0 < share < 1:
        raise InputError(f"The test share must lie between 0 and 1; got {share}.")
    log = apply_undos(log)
    if name == "random":
        # Training validates with seed 0. The same seed here would leave it nothing to hold out.
        held = splits.by_hash(log, share, seed + 1)
    else:
        held = splits.by_time(log, share) if name == "time" else splits.last_step(log)
    if held.all() or not held.any():
        raise InputError(
            f"The {name} split leaves nothing to {'train' if held.any() else 'test'} on. "
            "Choose another with --split, or give more data."
        )
    return Split(name, log.select(~held), log.select(held))


def steps_to_test(graph: Graph, split: Split, include_seen: bool) -> Replay:
    """A replay of each test step that follows a known item. An unknown answer counts as a miss."""
    if split.name == "random" or not split.test.moments:
        raise InputError(
            "--replay needs a test that comes after the training data, in order. Name the column "
            "with --time, --order or --basket, and use --split time or last."
        )
    replay = Replay.of(graph, split.test, is_later=split.name == "time").of_offered_items()
    if not include_seen:
        replay = replay.without_repeats(split.test.weighting.goal_code)
    replay = replay.after_an_item(trained=True)
    if not len(replay):
        raise InputError(
            "No test step can be replayed: none follows an item that training has. Check that "
            "both use the same ids, or give --include-seen."
        )
    return replay


def new_pairs_to_test(graph: Graph, test: Interactions) -> Validation | None:
    """The cold-start test: pairs of a known user and an item that only the items table has."""
    user = graph.users.rows(test.users)[test.user]
    item = graph.unsold.rows(test.items)[test.item]
    kept = (user >= 0) & (item >= 0)
    if not kept.any():
        return None
    cells = user[kept], len(graph.items) + item[kept]
    shape = len(graph.users), len(graph.items) + len(graph.unsold)
    pairs = sparse.csr_array((kept[kept], cells), shape).astype(np.float32)
    return Validation(graph, pairs, np.unique(user[kept]))


def pairs_to_test(graph: Graph, test: Interactions, include_seen: bool) -> Validation:
    """The test pairs of known users and items. Training's own count only with `include_seen`."""
    include_seen |= test.weighting.offers_seen
    pairs = splits.relevant_pairs(graph, test, include_seen)
    users = np.flatnonzero(np.diff(pairs.indptr))
    if not len(users):
        raise InputError(
            "No test pair can be scored: each has a user or an item that training lacks, or is in "
            "training too. Check that both use the same ids, or give --include-seen."
        )
    return Validation(graph, pairs, users, include_seen)
