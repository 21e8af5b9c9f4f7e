"""Builds two vector indexes that validation does not need, just before a version is stored.

One holds the users' taste profiles, for finding an item's audience and similar users. The other
holds the items' vectors (keys) at unit length, their "directions", for finding the items most like
a vector that a request gives.
"""

from dataclasses import replace

import numpy as np

from nearkin.data.terms import unit
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Index
from nearkin.plugin.run import Progress, Run
from nearkin.trained.model import TrainedModel
from nearkin.trained.vector_index import VectorIndex
from nearkin.training.fitting import limited
from nearkin.training.indexing import QUICK_SCAN, build_similar
from nearkin.training.recipe import Recipe


def with_search_indexes(
    model: TrainedModel, registry: Registry, threads: int | None, progress: Progress
) -> TrainedModel:
    recipe = Recipe(threads=threads)
    choices = recipe.indexes(registry)
    run = recipe.run(progress)
    with limited(threads):
        progress("indexing the users")
        users = _user_index(model, choices, run)
        directions = _direction_index(model, run)
    return replace(model, stored_tastes=model.tastes, user_index=users, directions=directions)


def _user_index(model: TrainedModel, choices: list[Index], run: Run) -> VectorIndex:
    """Exact (the last choice) for few users, else approximate, to bound a search's work."""
    profiles = model.tastes.users.vectors()
    index = choices[-1] if profiles.size < QUICK_SCAN else choices[0]
    return VectorIndex(index, index.build(profiles, run))


def _direction_index(model: TrainedModel, run: Run) -> VectorIndex | None:
    """An index of the unit keys, of the same type as the model's other item indexes."""
    index = (model.similar or model.index).index
    keys = model.score.match.keys[:]
    if index.exact:
        return VectorIndex(index, index.build(unit(keys), run))
    return build_similar(keys, np.ones(len(keys), np.float32), [index], run)
