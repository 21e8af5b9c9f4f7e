"""Each kernel against its formula in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearkin.kernels import histories
from nearkin.kernels.activity import pair_features
from nearkin.kernels.features import roots_and_shares
from nearkin.kernels.tables import (
    HALF_VALUES,
    eligible_entries,
    sum_by_item,
    table_features,
    table_row_sums,
)
from nearkin.kernels.texts import text_cosines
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
    assert_close(roots_and_shares(values), np.vstack([roots, shares]))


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
    sums = table_row_sums(links.indptr, links.indices, links.data, STARTS, rows, weights)
    assert_close(sums, group_sums(weights[:, None] * links.toarray()[rows]))


@any_length
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_eligible_entries(rng, events, share):
    links = table(rng)
    rows = rng.integers(ITEMS, size=events)
    weights = floats(rng, events)
    eligible = rng.random(ITEMS) < share
    dense = links.toarray()[rows] * eligible * weights[:, None]
    items, values = eligible_entries(
        links.indptr, links.indices, links.data, rows, weights, eligible
    )
    assert_array_equal(items, dense.nonzero()[1])
    assert_close(values, dense[dense.nonzero()])


@any_length
def test_sums_by_item_count_only_what_is_above_zero(rng, events):
    items = rng.integers(ITEMS, size=events)
    values = floats(rng, events)
    expected = np.bincount(items, np.maximum(values, 0), ITEMS)
    distinct, sums = sum_by_item(items, values, ITEMS)
    assert sorted(distinct) == expected.nonzero()[0].tolist()
    assert_close(sums, expected[distinct])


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
    assert_close(found, np.array(expected))


@any_length
def test_pair_features(rng, events):
    paired = rng.integers(ITEMS, size=(2, events, 6))
    shares = np.maximum(floats(rng, 2, events, 6), 0)
    views = floats(rng, 3, events)
    by_event = (shares[..., None] * (paired[..., None] == CANDIDATES)).sum(axis=2)
    assert_close(pair_features(paired, shares, views, COLUMNS, len(CANDIDATES)), views @ by_event)


@any_length
def test_text_cosines_are_never_below_zero(rng, events):
    history = table(rng, events, 12)
    texts = table(rng, 7, 12)
    arrays = [part for one in (history, texts) for part in (one.data, one.indices, one.indptr)]
    assert_close(text_cosines(*arrays, 12), np.maximum(texts.toarray() @ history.toarray().T, 0))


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
