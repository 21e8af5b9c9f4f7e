"""The index and its kernels, against bm25s, RapidFuzz and plain loops."""

import bm25s
import numpy as np
import pyarrow as pa
import pytest
from rapidfuzz.distance import OSA

from nearkin import Catalog, Vocabulary
from nearkin.kernels.search import ALL_WORDS, NAME_BIT, NAMED, best_matches
from nearkin.text.index import SearchIndex, StoredIndex
from nearkin.text.lexicon import Lexicon
from nearkin.text.matching import Matcher
from nearkin.text.parsing import parse
from nearkin.text.reader import IndexReader
from nearkin.text.tokens import token

NO_PRIORS = np.empty(0, np.float32)


@pytest.mark.parametrize(
    ("text", "words", "other_forms"),
    [
        ("Wi-Fi", "wi fi", "wifi"),
        ("18V", "18 v", "18v"),
        ("1-1/2in.", "1 1/2 in", "11 2in"),
        ("3.5", "3.5", ""),
        ("1,000", "1000", ""),
        ("Men’s", "mens", ""),
        ("d'argan", "d argan", "dargan"),
        ("C#/F♯", "c# f#", ""),
        ("緑茶葉", "緑茶 茶葉", "緑 茶 葉"),
    ],
)
def test_a_token_has_words_and_other_forms(text, words, other_forms):
    assert token(text) == (tuple(words.split()), tuple(other_forms.split()))


def test_scores_are_those_of_bm25s():
    rng = np.random.default_rng(0)
    pool = ["lamp", "desk", "oak", "red", "mug", "rug", "tall", "wool"]
    chances = 0.6 ** np.arange(8) / (0.6 ** np.arange(8)).sum()
    titles = [rng.choice(pool, rng.integers(3, 9), p=chances).tolist() for _ in range(60)]
    ids = Vocabulary.encode([f"i{number:02}" for number in range(60)])[0]
    stored = StoredIndex.fit(Catalog(ids, pa.table({"title": map(" ".join, titles)})), ids.ids)
    everything = np.ones(60, bool)
    reader = IndexReader.of(SearchIndex.of(stored), everything)
    parsed = parse(reader, "oak rug")._replace(pairs=[])
    items, scores = Matcher.of(reader, parsed).best(
        everything, 60, NO_PRIORS, np.arange(60), any_word=True
    )

    peer = bm25s.BM25(k1=stored.bm25.k1, b=stored.bm25.b)
    peer.index(titles, show_progress=False)
    expected = peer.get_scores(["oak", "rug"])
    assert sorted(items) == expected.nonzero()[0].tolist()
    relevance = scores % 1
    shares = expected[items] / expected.max()
    np.testing.assert_allclose(relevance / relevance.max(), shares, rtol=0.01)


@pytest.mark.parametrize("count", [1, 50, 10**6])
@pytest.mark.parametrize("leading", [3, 5])
def test_the_kernel_gives_the_best_of_a_plain_sum(count, leading):
    rng = np.random.default_rng(count)
    size = 10_000
    bits = np.array([NAME_BIT, 1, 1, 2, 4, 8])
    factors = np.float32([0, 2, 1, 1, 1, 0.5]) / 4096
    shares = np.array([0.001, 0.01, 0.01, 0.9, 0.1, 0.01])[:, None]
    dense = (rng.random((6, size)) < shares) * rng.integers(1, 4, (6, size))
    clauses, items = dense.nonzero()
    starts = clauses.searchsorted(np.arange(7))
    eligible, present = rng.random((2, size)) < 0.9
    priors = rng.choice(np.float32([1, 2]), size // 2)
    ties = rng.permutation(size)
    postings = items.astype(np.int32), dense[clauses, items].astype(np.uint8)
    ranges = np.array([starts[:-1], starts[1:]])
    found, scores = best_matches(
        *postings, ranges, bits, factors, leading, 7, 7, eligible, present, priors, ties, count
    )

    gains = dense * factors[:, None]
    expected = np.maximum(gains[1], gains[2]) + gains[3:].sum(axis=0)
    expected[: len(priors)] *= priors
    has_all = dense[1:3].any(axis=0) & dense[3:5].all(axis=0)
    expected += np.where(dense[0], NAMED, ALL_WORDS * has_all)
    brought = (dense[:leading].any(axis=0) & eligible & present).nonzero()[0]
    best = brought[np.lexsort((ties[brought], -expected[brought]))][:count]
    assert sorted(found) == sorted(best)
    np.testing.assert_allclose(scores, expected[found])


@pytest.mark.parametrize("most_edits", [1, 2])
def test_the_lexicon_misses_no_near_word(most_edits):
    rng = np.random.default_rng(0)
    words = {"".join(rng.choice([*"abcsé"], rng.integers(3, 8))) for _ in range(1500)}
    lexicon = Lexicon.empty().changed(dict.fromkeys(words, 1))
    for typed in sorted(words)[::50]:
        edits = {word: OSA.distance(typed, word) for word in words}
        near = {word: count for word, count in edits.items() if count <= most_edits}
        assert lexicon.near(typed, most_edits) == near
