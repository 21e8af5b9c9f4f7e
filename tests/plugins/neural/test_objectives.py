import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from nearkin_plugins.neural.objectives import Bpr, Margin, Softmax
from nearkin_plugins.neural.sampling import Batch
from nearkin_plugins.neural.scores import Scores, unit_length
from networks import assert_same_with_gradients, noise, tiny_links

INPUTS = noise(9, 3), noise(7, 3), noise(7)
SCORES, DENSE = Scores(*INPUTS), INPUTS[0] @ INPUTS[1].T + INPUTS[2]
USER, ITEM = tiny_links().nonzero()
MANY = Batch(np.tile(USER, 5000), np.tile(ITEM, 5000))


def loss_of(objective, scores, batch):
    shape, rng = (len(scores.queries), len(scores.keys)), np.random.default_rng(0)
    return objective(scores, *next(objective.with_rivals([batch], shape, rng)))


def test_the_softmax_sets_each_pair_against_the_whole_row():
    loss = loss_of(Softmax(np.ones(7), 0.5), SCORES, Batch(USER, ITEM))
    odds, totals = DENSE[USER, ITEM].exp(), DENSE.exp().sum(dim=1)
    spread = totals[np.unique(USER)].log().var(correction=0)
    plain = -(odds / (odds + totals[USER])).log().mean() + 0.5 * spread
    assert_same_with_gradients(loss, plain, INPUTS)


def test_sampled_negatives_stand_for_the_items_not_drawn():
    level = Scores(torch.zeros(9, 1), torch.zeros(100, 1), torch.zeros(100))
    loss = loss_of(Softmax(np.full(100, 0.25)), level, Batch(USER, ITEM))
    assert loss.item() == pytest.approx(np.log(101))


def test_each_share_of_the_users_has_negatives_of_its_own():
    softmax = Softmax(np.full(7, 0.5), sharers=3)
    batch = Batch(USER, ITEM)
    [(_, rivals)] = softmax.with_rivals([batch], (9, 7), np.random.default_rng(0))
    sets = np.split(rivals.item, np.cumsum(rivals.sizes)[:-1])
    assert len({tuple(items) for items in sets}) > 1
    totals = {}
    for users, items in zip(np.array_split(rivals.user, len(sets)), sets, strict=True):
        assert len(users) <= 3
        totals |= {user: DENSE[user, items].exp().sum() / 0.5 for user in users}
    odds = DENSE[USER, ITEM].exp()
    plain = -(odds / (odds + torch.stack([totals[user] for user in USER]))).log().mean()
    assert_same_with_gradients(softmax(SCORES, batch, rivals), plain, INPUTS)


def test_rows_are_scaled_to_one_length():
    vectors = noise(9, 3)
    plain = 2.5 * vectors / vectors.norm(dim=1, keepdim=True)
    assert_same_with_gradients(unit_length(vectors, 2.5), plain, [vectors])


def test_bpr_averages_to_its_formula():
    plain = -logsigmoid(DENSE[USER, ITEM, None] - DENSE[USER]).mean()
    assert loss_of(Bpr(), SCORES, MANY).item() == pytest.approx(plain.item(), 0.02)


def test_the_margin_loss_replaces_the_user_or_the_item():
    other_items, other_users = (
        (0.3 + negatives - DENSE[USER, ITEM, None]).relu().mean().item()
        for negatives in (DENSE[USER], DENSE.T[ITEM])
    )
    loss = loss_of(Margin(0.3), SCORES, MANY).item()
    assert other_items != pytest.approx(other_users, 0.1)
    assert loss == pytest.approx((other_items + other_users) / 2, 0.02)
