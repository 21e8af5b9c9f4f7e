import numpy as np
import pytest

from nearkin.training.ranker.descent import Examples, Learner, Scaling

SCALING = Scaling(np.full(4, 3, "f"), np.full(4, 0.5, "f"), np.repeat([[-9], [15]], 4, 1))


def examples(lists, rng):
    """The wanted candidate is the one whose first two features have the largest product."""
    features = rng.normal(3, 2, (lists, 12, 4))
    wanted = ((features[:, :, 0] - 3) * (features[:, :, 1] - 3)).argmax(axis=1)
    return Examples(
        SCALING.codes(features), np.zeros((lists, 12), np.float32), np.eye(12, dtype="f")[wanted]
    )


def test_the_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    batch, shown = examples(6, rng), np.ones(4, bool)
    batch.offsets[:, -2:] = 0.7, -np.inf
    batch.targets[:, -1] = 0
    learner = Learner.of(SCALING, rng)
    learner.weights = [weights.astype(float) for weights in learner.weights]
    learner.biases = [rng.normal(0, 0.1, len(bias)) for bias in learner.biases]
    parameters = [*learner.weights, *learner.biases]
    for value, gradient in zip(parameters, learner.gradients(batch), strict=True):
        step = 1e-6 * rng.normal(size=value.shape)
        before = learner.losses(batch, shown).mean()
        value += step
        rise = learner.losses(batch, shown).mean() - before
        assert rise == pytest.approx((gradient * step).sum(), rel=0.01, abs=1e-10)


def test_it_learns_what_no_sum_of_the_features_can_say():
    rng = np.random.default_rng(0)
    studied, fresh = examples(2000, rng), examples(300, rng)
    learner = Learner.of(SCALING, rng)
    learner.descend(studied, 4, 1e-2, rng)
    logits = np.array([learner.network()(3 + codes.T / 256) for codes in fresh.codes])
    assert np.mean(logits.argmax(axis=1) == fresh.targets.argmax(axis=1)) > 0.75


def test_a_feature_far_beyond_all_examples_counts_as_their_most_extreme():
    rng = np.random.default_rng(0)
    sample = rng.normal(0, 0.01, (500, 4)).astype("f")
    network = Learner.of(Scaling.of(sample), rng).network()
    assert network(np.full((4, 1), 3, "f")) == network(sample.max(axis=0)[:, None])
