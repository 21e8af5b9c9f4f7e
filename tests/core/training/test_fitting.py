from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from logs import log_of
from nearkin import Cost, Embedder, Embedding, FoldIn, InputError, Neighbours, PluginError
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import Recipe

LOG = log_of(("a", "x"), ("a", "y"), ("b", "z"))
QUERIES, KEYS = np.ones((2, 4)), np.ones((3, 4))


@dataclass(frozen=True)
class Stranger(Embedder):
    name = "stranger"
    result: object = None
    memory: float = 0

    def fit(self, graph, run):
        return self.result

    def cost(self, graph):
        return Cost(1, self.memory, "Lower the option depth.")


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (Embedding(QUERIES * np.nan, KEYS), "queries with NaN"),
        (Embedding(QUERIES, KEYS[:2]), r"keys of shape \(2, 4\), where \(3, 4\)"),
        (Embedding(QUERIES, KEYS, bias=np.ones(2)), "bias of shape"),
        (
            Embedding(QUERIES, KEYS, neighbours=Neighbours(sparse.eye_array(2))),
            "neighbours of shape",
        ),
        (Embedding(QUERIES, KEYS, fold_in=(FoldIn(KEYS[:, :3]),)), "fold-in"),
        (Embedding(QUERIES, KEYS, options={"depth": 1}), "not one of its options"),
        (KEYS, "not an Embedding"),
    ],
)
def test_a_wrong_result_names_its_plugin_and_nothing_is_stored(tmp_path, result, words):
    stored = Store(tmp_path).model()
    with pytest.raises(PluginError, match=f"method stranger returned .*{words}"):
        run_job(Job(LOG, recipe=Recipe(Stranger(result))), stored, Registry())
    assert stored.versions() == []


def test_a_fit_that_cannot_get_its_memory_is_refused_with_the_remedy(tmp_path):
    job = Job(LOG, recipe=Recipe(Stranger(memory=2**50)))
    with pytest.raises(InputError, match=r"GiB .* Lower the option depth"):
        run_job(job, Store(tmp_path).model(), Registry())
