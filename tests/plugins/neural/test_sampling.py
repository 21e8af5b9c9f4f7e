from itertools import islice

import numpy as np
import pytest

from nearkin_plugins.neural import sampling
from networks import tiny_links

LINKS = tiny_links(30, 20)


@pytest.mark.parametrize("batches", [sampling.batches_of_pairs, sampling.batches_of_users])
@pytest.mark.parametrize("steps", [1, 4, 1000])
def test_an_epoch_has_every_pair_once_and_no_empty_batch(batches, steps):
    epoch = list(batches(LINKS, steps, np.random.default_rng(0)))
    pairs = [pair for batch in epoch for pair in zip(*batch, strict=True)]
    assert sorted(pairs) == sorted(zip(*LINKS.nonzero(), strict=True))
    assert all(len(batch.user) for batch in epoch)


def test_each_negative_is_drawn_at_its_chance():
    rng, chances = np.random.default_rng(0), sampling.negative_chances(np.arange(12.0) ** 3, 6)
    draws = np.concatenate(list(islice(sampling.draws(chances, rng), 3000)))
    np.testing.assert_allclose(np.bincount(draws) / 3000, chances, atol=0.03)


def test_a_small_catalogue_gets_the_full_softmax():
    chances = sampling.negative_chances(np.array([100.0, 1, 0]), 3)
    assert next(sampling.draws(chances, np.random.default_rng(0))).tolist() == [0, 1, 2]


def test_a_hub_is_sampled_evenly_and_other_rows_are_kept_whole():
    rows, rng = np.tile(np.arange(30), 1000), np.random.default_rng(0)
    samples = sampling.sample_rows(LINKS, rows, 4, rng).toarray().reshape(1000, 30, 20)
    ones = LINKS.toarray() > 0
    degrees = ones.sum(axis=1)
    assert samples.max() == 1
    assert (samples.sum(axis=2) == np.minimum(degrees, 4)).all()
    chances = ones * 4 / np.maximum(degrees, 4)[:, None]
    np.testing.assert_allclose(samples.mean(axis=0), chances, atol=0.06)
