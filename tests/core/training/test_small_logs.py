"""A small log has too few users to tell most settings apart, and tuning must not chase luck."""

import numpy as np
import pytest

import nearkin
from logs import log_of, planted, rows_of

USERS = [f"u{number}" for number in range(60)]


def top_fives(rows):
    model = nearkin.train(log_of(*rows), threads=1)
    return [set(model.recommend(user, 5).items) for user in USERS]


@pytest.mark.parametrize("timed", [False, True])
def test_one_more_row_changes_a_tenth_of_the_lists_at_most(timed):
    rows = rows_of(planted(len(USERS), 60, events=12, timed=timed))
    before = top_fives(rows)
    changed = []
    for user, item in np.random.default_rng(0).integers(60, size=(6, 2)):
        after = top_fives([*rows, (f"u{user}", f"i{item}", *rows[-1][2:])])
        changed += [len(old - new) / 5 for old, new in zip(before, after, strict=True)]
    assert np.mean(changed) <= 0.1


def test_one_of_twelve_random_logs_at_most_is_said_to_beat_popularity():
    def claims(seed):
        rng = np.random.default_rng(seed)
        rows = [(user, f"i{item}") for user in USERS for item in rng.choice(60, 12, replace=False)]
        return nearkin.train(log_of(*rows), threads=1).manifest.metrics.beats_popularity

    assert sum(map(claims, range(12))) <= 1
