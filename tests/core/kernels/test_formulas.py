"""Each kernel against its formula in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax

from nearkin.kernels import histories, merging, network, rules, texts, vectors
from nearkin.kernels.features import count_features, pair_features, to_roots_and_shares
from nearkin.kernels.selection import best_scored, leading_items
from nearkin.kernels.tables import HALF_VALUES, table_features, table_row_sums
from nearkin.kernels.vectors import row_products, weighted_row_sums

ITEMS = 30
CANDIDATES = np.array([29, 0, 7, 3, 12, 20, 8])
COLUMNS = np.full(ITEMS, -1, np.int16)
COLUMNS[CANDIDATES] = np.arange(len(CANDIDATES))
STARTS = np.array([0, 4, 4, 9])  # three groups, of which one is empty

any_length = pytest.mark.parametrize("events", [0, 1, 40])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def table(rng, rows=ITEMS, columns=ITEMS):
    """With entries of both signs, and with an empty row."""
    dense = floats(rng, rows, columns) * (rng.random((rows, columns)) < 0.3)
    dense[1:2] = 0
    return sparse.csr_array(dense)


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def group_sums(rows):
    return np.array([part.sum(axis=0) for part in np.split(rows, STARTS[1:-1])])


def test_roots_keep_their_sign_and_shares_are_of_the_largest(rng):
    values = np.vstack([floats(rng, 3, 7), np.zeros((1, 7), np.float32)])
    roots = np.sign(values) * np.sqrt(np.abs(values))
    shares = values / np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-20)
    stacked = np.vstack([values, values, values])
    to_roots_and_shares(stacked, len(values))
    assert_close(stacked, np.vstack([roots, shares, values]))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("width", [1, 17, 20])
def test_products_and_sums_of_rows_read_only_the_first_columns(rng, dtype, width):
    matrix = (20 * floats(rng, ITEMS, 20)).astype(dtype)
    rows = rng.integers(ITEMS, size=STARTS[-1])
    vector = floats(rng, width)
    weights = floats(rng, len(rows))
    picked = matrix[rows, :width]
    assert_close(row_products(matrix, rows, vector), picked @ vector)
    sums = weighted_row_sums(matrix, width, STARTS, rows, weights)
    assert_close(sums, group_sums(weights[:, None] * picked))


def test_a_product_does_not_depend_on_the_rows_beside_it(rng):
    matrix = floats(rng, ITEMS, 67)
    vector = floats(rng, 67)
    alone = [row_products(matrix, np.array([row]), vector)[0] for row in range(ITEMS)]
    assert_array_equal(row_products(matrix, np.arange(ITEMS), vector), alone)


def test_sums_of_a_tables_rows(rng):
    links = table(rng)
    rows = rng.integers(ITEMS, size=STARTS[-1])
    weights = floats(rng, len(rows))
    sums = table_row_sums(links.indptr, links.indices, links.data, ITEMS, STARTS, rows, weights)
    assert_close(sums, group_sums(weights[:, None] * links.toarray()[rows]))


@any_length
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_sums_of_rows_are_of_the_eligible_items(rng, events, share):
    links = abs(table(rng))
    rows = rng.integers(-1, ITEMS, size=events)
    weights = rng.choice(np.float32([1e-4, 0.1, 0.7]), events)
    eligible = rng.random(ITEMS) < share
    counts = (rows >= 0) & (weights > merging.NEGLIGIBLE)
    expected = (weights * counts) @ links.toarray()[rows] * eligible
    totals = np.zeros(ITEMS, np.float32)
    arrays = links.indptr, links.indices, links.data
    items, sums = merging.sum_of_rows(*arrays, rows, weights, eligible, totals)
    assert sorted(items) == expected.nonzero()[0].tolist()
    assert_close(sums, expected[items])
    assert not totals.any()


@any_length
def test_sums_by_item_count_only_what_is_eligible_and_above_zero(rng, events):
    items = rng.integers(ITEMS, size=events)
    values = floats(rng, events)
    eligible = rng.random(ITEMS) < 0.7
    expected = np.bincount(items, np.maximum(values, 0), ITEMS) * eligible
    totals = np.zeros(ITEMS, np.float32)
    distinct, sums = merging.sum_by_item(items, values, eligible, totals)
    assert sorted(distinct) == expected.nonzero()[0].tolist()
    assert_close(sums, expected[distinct])
    assert not totals.any()


def test_votes_are_scaled_by_the_best(rng):
    scores = rng.random(9, np.float32)
    assert_close(merging.scaled_to(scores, 3.0), 3 * scores / scores.max())


@pytest.mark.parametrize("size", [0, 1, 13, 1000])
@pytest.mark.parametrize("count", [0, 1, 50, 1 << 40])
@pytest.mark.parametrize("values", [None, [0], [-np.inf, 0, 1e-30, 1, 1e30]])
def test_the_best_come_in_the_order_of_a_sort(rng, size, count, values):
    items = rng.permutation(2000)[:size]
    ties = rng.permutation(2000)
    scores = floats(rng, size) if values is None else rng.choice(np.float32(values), size)
    order = np.lexsort((ties[items], -scores))[:count]
    best_items, best_scores = best_scored(items, scores, ties, count)
    assert_array_equal(best_items, items[order])
    assert_array_equal(best_scores, scores[order])


@pytest.mark.parametrize("size", [0, 13, 5000])
@pytest.mark.parametrize("count", [1, 50, 9000])
@pytest.mark.parametrize("share", [0.02, 1])
@pytest.mark.parametrize("floor", [-np.inf, 1.5])
def test_the_leading_items_hold_the_best_and_few_others(rng, size, count, share, floor):
    scores = floats(rng, size)
    eligible = rng.random(size) < share
    allowed = np.flatnonzero(eligible & (scores > floor))
    in_order = allowed[np.argsort(-scores[allowed])].tolist()
    found = leading_items(scores, eligible, count, floor).tolist()
    assert min(count, len(allowed)) <= len(found) <= count + 8
    assert sorted(found) == sorted(in_order[: len(found)])


@any_length
def test_table_features_skip_the_events_without_a_row(rng, events):
    links = table(rng)
    halves = floats(rng, links.nnz, 2).astype(np.float16)
    history = rng.integers(-1, ITEMS, size=events)
    views = floats(rng, 3, events)
    expected = []
    for values in halves.astype(np.float32).T:
        dense = sparse.csr_array((values, links.indices, links.indptr), links.shape).toarray()
        expected.append((views * (history >= 0)) @ dense[history][:, CANDIDATES])
    stored = links.indptr, links.indices, halves.view(np.uint16), HALF_VALUES
    found = table_features(*stored, history, views, COLUMNS, len(CANDIDATES))
    assert_close(found, np.concatenate(expected))


@any_length
def test_pair_features(rng, events):
    paired = rng.integers(ITEMS, size=(2, events, 6))
    shares = np.maximum(floats(rng, 2, events, 6), 0)
    views = np.abs(floats(rng, 3, events))
    by_event = (shares[..., None] * (paired[..., None] == CANDIDATES)).sum(axis=2)
    means = np.log(np.concatenate(views @ by_event) + 0.003)
    evidence = shares[:, -1:].sum(axis=(1, 2))[:, None].repeat(len(CANDIDATES), axis=1)
    found = pair_features(paired, shares, views, COLUMNS, len(CANDIDATES))
    assert_close(found, np.concatenate([means, evidence]))


@any_length
def test_count_features(rng, events):
    shares = rng.random((7, 6), np.float32)
    ages = 100 * rng.random((3, 6), np.float32)
    seconds_ago = np.sort(100 * rng.random(events))[::-1].copy()
    log_shares = np.log(shares + 1e-6)
    chances_to_see = (seconds_ago[:, None] + 5 < ages[2]).sum(axis=0)
    of_user = np.array([[np.log1p(5)], [log_shares[2, -1]], [np.log1p(ages[1, -1])]])
    rises = log_shares[:-2:2] - log_shares[2::2]
    rows = [log_shares, rises, np.log1p(ages), np.log1p(chances_to_see), of_user.repeat(6, axis=1)]
    assert_close(count_features(shares, ages, seconds_ago, 5.0), np.vstack(rows)[:, :-1])


def arrays_of(matrix):
    return matrix.data, matrix.indices, matrix.indptr


@any_length
def test_text_cosines_are_never_below_zero(rng, events):
    both = table(rng, events + 7, 12)
    expected = np.maximum(both.toarray()[:events] @ both.toarray()[events:].T, 0)
    assert_close(texts.text_cosines(*arrays_of(both), events, 12), expected)


def test_a_later_text_stands_before_the_stored_one(rng):
    stored = table(rng, 5, 12)
    later = table(rng, 3, 12)
    later_rows = np.array([-1, -1, 2, 1, -1, -1, 0])
    items = np.array([6, 0, 2, 3, 5, 9, -1, 4])
    found = texts.rows_of_layers(*arrays_of(stored), *arrays_of(later), later_rows, items)
    expected = np.zeros((8, 12), np.float32)
    expected[[1, 7]] = stored.toarray()[[0, 4]]
    expected[[0, 2, 3]] = later.toarray()[[0, 2, 1]]
    assert_array_equal(sparse.csr_array(found, expected.shape).toarray(), expected)


@any_length
def test_power_means(rng, events):
    cosines = rng.random((events, 7), np.float32)
    views = rng.random((4, events), np.float32)
    means = [(views @ cosines**power) ** (1 / power) for power in (1, 2, 6)]
    assert_close(texts.power_means(cosines, views), np.stack(means, axis=1).reshape(12, 7))


def test_scaled_rows_and_their_products_read_a_new_item_as_the_last(rng):
    codes = (20 * floats(rng, ITEMS, 20)).astype(np.int8)
    by_row = floats(rng, ITEMS)
    by_column = floats(rng, 17)
    vector = floats(rng, 17)
    rows = np.array([3, ITEMS + 5, 0, 3, 8])
    expected = (by_row[:, None] * codes[:, :17] * by_column).take(rows, axis=0, mode="clip")
    assert_close(vectors.scaled_rows(codes, rows, by_row, by_column), expected)
    products = vectors.scaled_row_products(codes, rows, by_row, by_column, vector)
    assert_close(products, expected @ vector)


def test_a_new_item_has_no_entry_to_add():
    sums = np.ones(3, np.float32)
    vectors.add_entries(sums, np.float32([10, 20]), np.array([1, 2, 0]))
    assert sums.tolist() == [21, 1, 11]


def test_unit_rows():
    assert_close(vectors.unit_rows(np.float32([[3, 4], [0, 0]])), np.array([[0.6, 0.8], [0, 0]]))


def test_the_steps_of_a_network(rng):
    values = floats(rng, 4, 9)
    limits = np.sort(floats(rng, 2, 4), axis=0)
    bias = floats(rng, 4)
    assert_close(network.clipped(values, limits), values.clip(*limits[:, :, None]))
    assert_close(network.softmax(values[0]), softmax(values[0]))
    expected = np.maximum(values + bias[:, None], 0)
    network.add_bias_and_rectify(values, bias)
    assert_close(values, expected)


def test_sharing_out_keeps_the_chance_that_the_items_have_together(rng):
    logits = floats(rng, 9)
    places = np.array([1, 4, 5])
    preferences = floats(rng, 3)
    expected = logits.copy()
    expected[places] = logsumexp(logits[places]) + np.log(softmax(preferences))
    network.share_out(logits, places, preferences)
    assert_close(logits, expected)


def test_a_boost_raises_a_score_of_any_sign():
    boosted = rules.boosted_scores(np.float32([2, -2, 0, 2]), np.array([4, 4, 4, 0.5]), 0.25)
    assert boosted.tolist() == [8, -0.5 + 0.75, 0.75, 1]


@pytest.mark.parametrize("size", [3, 70, 95])
def test_diverse_picks_are_those_of_maximal_marginal_relevance(rng, size):
    scores = np.sort(rng.random(size))[::-1].copy()
    directions = vectors.unit_rows(floats(rng, size, 5))
    cosines = directions @ directions.T
    picks = []
    for turn in range(min(50, size)):
        if turn % rules.PICKS == 0:
            pool = [place for place in range(size) if place not in picks][: rules.POOL]
            relevance = (scores - scores[pool].min()) / np.ptp(scores[pool])
        mix = 0.6 * relevance - 0.4 * cosines[:, picks].max(axis=1, initial=-1)
        picks.append(max(set(pool) - set(picks), key=mix.item))
    nearest = np.full(size, -1, np.float32)
    assert rules.diverse_picks(scores, directions, nearest, 0.4, 50).tolist() == picks


@pytest.mark.parametrize(
    ("steps", "seconds", "expected"),
    [([2, 1, 1, 0, 0], [90, 30, 30, 0, 0], (2, 30)), ([1, 0], [], (1, 0)), ([], [], (0, 0))],
)
def test_the_last_step_and_the_pause_before_it(steps, seconds, expected):
    assert histories.last_step(np.array(steps, np.int64), np.array(seconds, float)) == expected


def some_history(rng, events, has_times, type_count):
    """Steps ago, seconds ago, and types."""
    steps = np.sort(rng.integers(12, size=events))[::-1]
    steps = steps - steps[-1:]
    seconds = steps * 50_000.0 if has_times else np.empty(0)
    return steps, seconds, rng.integers(max(type_count, 1), size=events if type_count else 0)


@any_length
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("type_count", [0, 3])
def test_history_views(rng, events, has_times, type_count):
    steps, seconds, types = some_history(rng, events, has_times, type_count)
    slow = histories._SLOW_FADE**steps
    visit = slow / (1 + seconds / histories._VISIT) if has_times else steps == 1
    by_type = [slow * (types == one) for one in range(type_count)]
    views = np.array([np.ones(events), histories._FAST_FADE**steps, steps == 0, visit, *by_type])
    expected = views / np.maximum(views.sum(axis=1, keepdims=True), 1e-30)
    assert_close(histories.history_views(steps, seconds, types, type_count), expected)


@any_length
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("type_count", [0, 3])
def test_repeat_counts(rng, events, has_times, type_count):
    steps, seconds, types = some_history(rng, events, has_times, type_count)
    history = rng.choice([0, 3, 5, 29], events)
    weights = [fade**steps for fade in histories._REPEAT_FADES]
    if has_times:
        weights += [0.5 ** (seconds / half_life) for half_life in histories._REPEAT_HALF_LIVES]
    weights += [fading * (types == one) for one in range(type_count) for fading in weights[:2]]
    found = histories.repeat_counts(
        history, steps, seconds, has_times, types, type_count, COLUMNS, len(CANDIDATES)
    )
    assert_close(found, np.array(weights) @ (history[:, None] == CANDIDATES))
