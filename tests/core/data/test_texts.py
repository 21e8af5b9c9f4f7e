"""Words, the numbers that texts stand for, and rows of weighted terms."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from nearkin import Catalog, Vocabulary
from nearkin.data.quantities import quantities
from nearkin.data.texts import Texts
from nearkin.data.words import words, words_and_parts


@pytest.mark.parametrize(
    "pair",
    [
        "ARGAN Oils|argan oil",
        "Crème brûlée|creme brulee",
        "berries|berry",
        "brushes|brush",
        "glasses|glass",
        "knives|knife",
        "L'Oréal®|loreal",
        "Straße|STRASSE",
        "Ｗｉｄｅ|wide",
        "МАСЛО|масло",
        "שָׁלוֹם|שלום",
        "Cr&egrave;me &amp; nuts&notes|creme nut note",
    ],
)
def test_case_accents_and_plurals_make_no_other_word(pair):
    one, other = pair.split("|")
    assert words(one) == words(other) != ()


def test_other_words_stay_apart_and_scripts_without_spaces_have_some():
    assert len(set(words("hat hate cap cape plan plane gas ga"))) == 8
    assert set(words("緑茶")) < set(words("有機緑茶セット"))
    assert not set(words("茶緑")) < set(words("有機緑茶セット"))
    assert len(words("हिन्दी किताब")) == 2


def test_both_sides_of_an_elision_or_a_number_are_words_too():
    found = set(words_and_parts("L’Oréal huile d'argan SPF30 4oz B12 men's"))
    assert found == set(words("loreal l oreal huile dargan d argan spf30 spf 30 4oz 4 oz b12 men"))


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def test_amounts_dates_and_truths_stand_for_numbers():
    expected = {
        "15.00 USD": 15,
        "$1,299.50": 1299.5,
        "1.299,50 €": 1299.5,
        "EUR 7,5": 7.5,
        "R$ 20": 20,
        "¥12,000": 12000,
        "-3": -3,
        "TRUE": 1,
        "no": 0,
        "2024-02-29": moment(2024, 2, 29),
        "2024-02-29 10:30:15.000000Z": moment(2024, 2, 29, 10, 30, 15),
        "2024-02-29T10:30-05:30": moment(2024, 2, 29, 16),
    }
    expected |= dict.fromkeys(["00501", "1,299", "ABC 12", "$", "", None], np.nan)
    expected |= dict.fromkeys(["2024-13-45", "2024-02-30", "2024-02-29 25:61"], np.nan)
    np.testing.assert_array_equal(quantities(pa.array(expected)), list(expected.values()))


def test_the_rows_are_those_of_plain_tf_idf():
    rng, pool = np.random.default_rng(0), np.array([f"w{number}x" for number in range(12)])
    has = rng.random((40, 12)) < 0.3
    ids = Vocabulary.encode([f"i{number:02}" for number in range(40)])[0]
    catalog = Catalog(ids, pa.table({"title": [" ".join(pool[own]) for own in has]}))
    trained, unsold = Vocabulary(ids.ids[:30]), Vocabulary(ids.ids[30:])
    rows = Texts.of(catalog, trained, unsold).take(np.arange(40)).toarray()
    plain = has * np.log(31 / has[:30].sum(axis=0))
    plain /= np.linalg.norm(plain, axis=1, keepdims=True) + 1e-30
    np.testing.assert_allclose(rows @ rows.T, plain @ plain.T, atol=1e-5)
