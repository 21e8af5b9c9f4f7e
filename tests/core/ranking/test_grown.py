"""New items that are too many to make a key for each."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin.data.updates import Event, ItemChange
from updates import Following

UNSOLD = 700


def title(rng):
    return " ".join(f"w{number}x" for number in rng.integers(40, size=4))


@pytest.fixture(params=["dot", "mlp"])
def current(request, tmp_path):
    """Some of the new items were upserted, some have users, and three are not shown."""
    rng, names = np.random.default_rng(0), [f"i{number}" for number in range(120 + UNSOLD)]
    items = pd.DataFrame({"item": names, "title": [title(rng) for _ in names]})
    live = Following(nearkin.train(planted(), Svd(scorer=request.param), items=items), tmp_path)
    changed = "i5", "i200", "later", "latest"
    live.log.upsert([ItemChange("blank"), ItemChange("i201", {"title": None})])
    live.log.upsert([ItemChange(item, {"title": title(rng)}) for item in changed])
    live.log.upsert([ItemChange("i300", hidden=True)])
    live.log.record([Event(f"u{n}", item) for n in range(5) for item in ("i400", "later", "bare")])
    return live.recommender.current


def by_keys(current, queries):
    rows = np.arange(120, len(current.items))
    return rows, current.score.match.pairs(queries, np.tile(rows, (len(queries), 1)))


def test_they_score_as_their_keys_would(current):
    queries = current.servable.queries(np.arange(3))
    rows, scores = by_keys(current, queries)
    assert current.score.match.against(queries, rows) == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("count", [40, UNSOLD // 2])
def test_the_best_are_so_by_the_standard_scores_of_match_and_words(current, count):
    queries, items = current.servable.queries(np.arange(3)), current.items
    words = items.texts.take(np.arange(3)).toarray().T
    rows, scores = by_keys(current, queries)
    alike = (items.texts.take(rows) @ words).T
    total = scores / scores.std(axis=1)[:, None] + 0.7 * alike / alike.std(axis=1)[:, None]
    total[:, np.isin(rows, items.rows(["i300", "bare", "blank"]))] = -np.inf
    best = current.score.match.best_new(queries, words, items.shown, count)
    theirs = np.take_along_axis(total, rows.searchsorted(best), axis=1)
    assert np.sort(theirs) == pytest.approx(np.sort(total)[:, -count:], abs=1e-4)
