"""New items that are too many to make a key for each."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin.data.updates import Event, ItemChange
from nearkin.scoring import cold_start
from updates import Following

UNSOLD = 700


def title(rng):
    return " ".join(f"w{number}x" for number in rng.integers(40, size=4))


@pytest.fixture(params=["dot", "mlp"])
def state(request, tmp_path, monkeypatch):
    """Some of the new items were upserted, some have users, and three are not shown."""
    monkeypatch.setattr(cold_start, "_MOST_KEPT", 100)
    rng, names = np.random.default_rng(0), [f"i{number}" for number in range(120 + UNSOLD)]
    items = pd.DataFrame({"item": names, "title": [title(rng) for _ in names]})
    live = Following(nearkin.train(planted(), Svd(scorer=request.param), items=items), tmp_path)
    changed = "i5", "i200", "later", "latest"
    live.log.upsert([ItemChange("blank"), ItemChange("i201", {"title": None})])
    live.log.upsert([ItemChange(item, {"title": title(rng)}) for item in changed])
    live.log.upsert([ItemChange("i300", hidden=True)])
    live.log.record([Event(f"u{n}", item) for n in range(5) for item in ("i400", "later", "bare")])
    return live.recommender.state


def by_keys(state, query):
    rows = np.arange(120, len(state.items))
    return rows, state.space.match.against_vectors(query[None], *state.space.match.vectors(rows))[0]


def test_they_score_as_their_keys_would(state):
    for query in state.model.queries(np.arange(3)):
        rows, scores = by_keys(state, query)
        assert state.space.match.against_new(query) == pytest.approx(scores, abs=1e-4)
        assert state.space.match.of_items(query, rows) == pytest.approx(scores, abs=1e-4)


def test_the_best_are_so_by_the_standard_scores_of_match_and_words(state):
    texts = state.items.texts
    for user, query in enumerate(state.model.queries(np.arange(3))):
        terms = texts.take(np.array([user])).toarray()[0]
        rows, scores = by_keys(state, query)
        alike = texts.take(rows) @ terms
        total = scores / scores.std() + 0.7 * alike / alike.std()
        found = state.space.match.against_new(query, terms)
        assert found / scores.std() == pytest.approx(total, abs=1e-3)
