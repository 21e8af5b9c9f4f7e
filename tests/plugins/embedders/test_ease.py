import numpy as np
import pytest

import nearkin
from logs import log_of, planted
from nearkin import Graph, Run
from nearkin.training.fitting import fit
from nearkin_plugins.embedders.ease import Ease


def random_graph(users, items):
    cells = np.argwhere(np.random.default_rng(0).random((users, items)) < 0.15)
    return Graph.of(log_of(*((f"u{user}", f"i{item}") for user, item in cells)))


@pytest.mark.parametrize("shape", [(90, 140), (140, 90)])
@pytest.mark.parametrize(("users", "items", "popularity"), [(0, 0, 0), (0.25, 0.15, -0.1)])
def test_scores_of_unseen_items_are_those_of_the_closed_form(shape, users, items, popularity):
    graph = random_graph(*shape)
    seen = graph.matrix.toarray().astype(float)
    degrees = seen.sum(axis=0)
    x = seen / seen.sum(axis=1, keepdims=True) ** users / degrees**items
    ridge = 2 * np.square(x).sum() / min(shape)
    inverse = np.linalg.inv(x.T @ x + ridge * np.eye(shape[1]))
    expected = seen / degrees**items @ (-inverse / inverse.diagonal())
    expected *= degrees ** (items + popularity)
    scores = fit(Ease(2, popularity, users, items), graph, Run()).scores(graph, np.arange(shape[0]))
    np.testing.assert_allclose(scores[seen == 0], expected[seen == 0], atol=1e-4)


def test_it_tunes_itself_and_gives_a_stranger_a_like_users_list_with_reasons():
    log = planted()
    model = nearkin.train(log, "ease", threads=1)
    quality = model.manifest.metrics
    assert quality.model["ndcg@20"] > 3 * quality.popularity["ndcg@20"]
    history = [log.items.ids[item].as_py() for item in set(log.item[log.user == 0])]
    own, folded = model.recommend(log.users.ids[0].as_py()), model.recommend(history=history)
    assert own.items == folded.items
