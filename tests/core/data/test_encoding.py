import numpy as np
import pyarrow as pa
import pytest

from nearkin import Graph, Interactions, Vocabulary
from nearkin.data.pair_sums import _sorted


@pytest.mark.parametrize(
    "odd", ["0", "007", "00", "0x7", "+7", "-0", " 7", "", "4294967295", "9" * 20]
)
def test_a_long_column_of_numbers_keeps_every_spelling(odd):
    ids = [str(number % 300) for number in range(2000)] + [odd]
    vocabulary, rows = Vocabulary.encode(pa.chunked_array([ids[:700], ids[700:]]))
    assert list(vocabulary) == sorted(set(ids))
    assert [vocabulary[row] for row in rows] == ids


@pytest.mark.parametrize("odd", [5, -5, 2**40])
def test_integers_are_sorted_as_text(odd):
    vocabulary, rows = Vocabulary.encode(pa.array([*range(2000), odd]))
    assert list(vocabulary) == sorted({*map(str, range(2000)), str(odd)})
    assert vocabulary[rows[-1]] == str(odd)


@pytest.mark.parametrize("events", [0, 1, 12, 500])
def test_a_graph_sums_each_pair_and_keeps_its_latest_time(events):
    rng = np.random.default_rng(events)
    user, item, weight, time = rng.integers(1, 9, (4, events))
    ids = Vocabulary.encode(list("0123456789"))[0]
    graph = Graph.of(Interactions(ids, ids, user, item, weight.astype(np.float32), time * 1.0))
    sums, latest = np.zeros((2, 10, 10))
    for u, i, w, t in zip(user, item, weight, time, strict=True):
        sums[u, i] += w
        latest[u, i] = max(latest[u, i], t)
    assert np.array_equal(graph.matrix.toarray(), sums)
    assert np.array_equal(graph.times, latest[sums > 0])
    assert graph.matrix.has_canonical_format


def test_pairs_too_large_for_one_key_are_sorted_too():
    rows, columns = np.random.default_rng(0).integers(1, 9, (2, 500), np.int32) << 27
    order, in_order = _sorted(rows, columns, (2**31, 2**31))
    assert np.array_equal(order, np.lexsort((columns, rows)))
    assert np.array_equal(in_order, columns[order])


@pytest.mark.parametrize("form", ["SKU-{}", "{}", "é{}-größe", "{0:.1}, a long tie, {0}"])
def test_a_long_key_is_sorted_as_any_other_column(form):
    ids = [form.format(str(n)) for n in np.random.default_rng(0).permutation(50_000)]
    ids += ids[:3]
    vocabulary, rows = Vocabulary.encode(pa.chunked_array([ids[:100], ids[100:]]))
    assert list(vocabulary) == sorted(set(ids))
    assert vocabulary.ids.take(rows).to_pylist() == ids
