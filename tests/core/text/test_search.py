"""What a query finds, and in which order."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import Equal, InputError
from nearkin.data.updates import Effect, Event, ItemChange
from nearkin.text import matching
from nearkin.text.synonyms import Synonyms
from updates import Following

GIFTS = {
    "20725": "LUNCH BAG RED RETROSPOT",
    "20727": "LUNCH BAG BLACK SKULL",
    "22352": "LUNCH BOX WITH CUTLERY",
    "22470": "HEART OF WICKER BASKET",
    "48138": "DOORMAT UNION FLAG",
    "22467": "DOOR HANGER MUM AND DADS ROOM",
    "84580": "TABLE MAT",
    "22086": "PAPER CHAIN KIT VINTAGE CHRISTMAS",
    "22910": "CHRISTMAS TREE DECORATION",
    "22197": "POPCORN HOLDER",
    "21212": "CAKE CASES PACK OF 72",
    "21213": "CAKE STAND 12 in. WHITE",
    "21214": "CAKE STAND 10 in. WHITE",
}
FILMS = {
    "1": "Up in the Air (2009)",
    "2": "Up (2009)",
    "3": "Knocked Up (2007)",
    "4": "Schindler's List (1993)",
    "5": "WALL·E (2008)",
    "6": "Łódź Ghetto (1988)",
    "7": "Wall Street (1987)",
    "8": "Aliens (1986)",
    "9": "Alien (1979)",
    "300": "Quiz Show (1994)",
    "1214": "300 (2007)",
    "11": "有機緑茶セット",
    "12": "Зелёный чай с жасмином",
    "13": "हिन्दी किताब",
    "14": "Learning C++",
    "15": "Learning C",
    "16": "L'Oréal huile d'argan SPF30",
}


def trained(titles, buyers=None, **columns):
    """Each item has one buyer, unless `buyers` gives it more."""
    counts = dict.fromkeys(titles, 1) | (buyers or {})
    log = [(f"u{number}", item) for item, count in counts.items() for number in range(count)]
    table = pd.DataFrame({"item": list(titles), "title": list(titles.values()), **columns})
    return nearkin.train(pd.DataFrame(log, columns=["user", "item"]), "popular", items=table)


@cache
def gifts():
    return trained(GIFTS, price=np.arange(len(GIFTS)) + 0.5)


@cache
def films():
    return trained(FILMS, buyers={"1": 60, "3": 50, "7": 40, "8": 30, "300": 20})


def found(model, query, **request):
    return model.recommend(query=query, **request).items


@pytest.mark.parametrize(
    ("query", "first", "corrected"),
    [
        ("lunch ba", "20725 20727", "lunch bag"),
        ("lunchbag", "20725 20727", "lunch bag"),
        ("chrismas", "22086 22910", "christmas"),
        ("Vintage chirstmass", "22086", "Vintage christmas"),
        ("door mat", "48138", ""),
        ("pop corn", "22197", "popcorn"),
        ("bags skulls", "20727", ""),
        ("12inch cake stand", "21213", ""),
    ],
)
def test_a_query_finds_what_was_meant(query, first, corrected):
    answer = gifts().recommend(query=query)
    assert sorted(answer.items[: len(first.split())]) == first.split()
    assert answer.corrected_query == corrected


@pytest.mark.parametrize("query", ["xylophone", "qwertzuiop", "?!", "73", "z", "\ud800", "a" * 256])
def test_a_query_that_resembles_nothing_finds_nothing(query):
    answer = gifts().recommend(query=query)
    assert (answer.items, answer.corrected_query) == ([], "")


@pytest.mark.parametrize(
    ("query", "corrected"),
    [
        ("watterbottle", "water bottle"),
        ("waterbottel", "water bottle"),
        ("blue yogamatt", "blue yoga mat"),
        ("yogabottel", ""),  # no title has these two side by side
        ("waterproof", ""),
    ],
)
def test_two_words_that_are_joined_and_misspelt_are_parted(query, corrected):
    model = trained({"a": "Steel water bottle", "b": "Blue yoga mat", "c": "Bread bin"})
    answer = model.recommend(query=query)
    assert answer.corrected_query == corrected
    assert answer.items == (found(model, corrected) if corrected else [])


def test_a_word_that_an_item_has_is_completed_only_as_a_prefix():
    assert found(gifts(), "door") == ["22467"]
    assert found(gifts(), "door", prefix=True) == ["22467", "48138"]
    assert set(found(gifts(), "lunch b", prefix=True)[:3]) == {"20725", "20727", "22352"}
    assert found(gifts(), "chrismas tr", prefix=True)[0] == "22910"


@pytest.mark.parametrize("query", ["tooth b", "tooth br", "tooth brus", "tooth brush"])
def test_a_word_that_is_typed_as_two_is_completed_as_one(query):
    model = trained({"a": "Soft toothbrush", "b": "Bread bin", "c": "Hair brush"})
    answer = model.recommend(query=query, prefix=True)
    assert (answer.items, answer.corrected_query) == (["a"], "toothbrush")


def test_a_short_word_does_not_swallow_the_start_of_the_next():
    model = trained({"a": "Steel abacus", "b": "Bread bin"})
    assert found(model, "a b", prefix=True) == ["b"]


@pytest.mark.parametrize(
    ("query", "corrected"),
    [("чайнк", "чайник"), ("kaffee muhle", "kaffeemühle"), ("groesse 5", "größe 5")],
)
def test_a_correction_is_spelled_as_in_the_title(query, corrected):
    titles = {"a": "Фильтр", "b": "Чайник", "c": "Alte Kaffeemühle", "d": "Ball, Größe 5"}
    model = trained(titles, fits=["чайник", None, None, None])
    assert model.recommend(query=query).corrected_query == corrected


def test_a_correction_is_spelled_as_in_an_upserted_title(tmp_path):
    live = Following(gifts(), tmp_path)
    live.log.upsert([ItemChange("n1", {"title": "Théière"})])
    assert live.recommend(query="theire").corrected_query == "théière"


@pytest.mark.parametrize("barcodes", [["0036000291452", "5"], [36000291452, 5]])
def test_a_barcode_is_found_with_or_without_its_leading_zeros(barcodes):
    model = trained({"a": "Tissues", "b": "Soap"}, ean=barcodes)
    for query in "36000291452", "036000291452", "0 036000 291452", "00036000291452":
        assert found(model, query) == ["a"]


def test_the_longest_query_is_answered():
    assert found(gifts(), " ".join(["bag", "ca", "x", "7"] * 23), prefix=True)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("up", "2"),
        ("alien", "9"),
        ("schindler’s list", "4"),
        ("wall-e", "5"),
        ("walle", "5"),
        ("lodz", "6"),
        ("#1214", "1214"),
        ("300", "1214"),
        ("緑茶", "11"),
        ("茶", "11"),
        ("зеленый ЧАЙ", "12"),
        ("жасмин", "12"),
        ("किताब", "13"),
        ("c++", "14"),
        ("c", "15"),
        ("loreal argan spf 30", "16"),
    ],
)
def test_a_title_an_id_and_any_script_beat_what_is_popular(query, first):
    assert found(films(), query)[0] == first


def test_items_with_all_the_words_come_first_and_then_those_with_fewer():
    titles = {"iron": "Flat iron", "oil": "Argan oil 100 ml", "soap": "Argan", "none": "Comb"}
    text = ["Its plates are coated with argan oil, for smooth hair", None, None, None]
    model = trained(titles, buyers={"iron": 50, "soap": 40}, text=text)
    assert found(model, "oil argan") == ["oil", "iron", "soap"]


def test_a_code_finds_its_item_however_it_is_written():
    titles = {"AB-17": "Mug", "AB-18": "Mug with 17 stars", "AB-19": "Plate"}
    model = trained(titles, sku=["M/RED-1", "M/RED-2", "P-1"], ean=[4006381333931, 5, 6])
    for query in "ab-17", "AB17", "m/red-1", "4006381333931":
        assert found(model, query)[0] == "AB-17"


def test_without_a_table_ids_are_found_and_names_are_titles():
    model = nearkin.train({"user": [*"abc"], "item": ["green tea", "i7", "i77"]}, "popular")
    assert (found(model, "teas"), found(model, "I7")) == (["green tea"], ["i7"])


def test_synonyms_find_each_others_items():
    synonyms = Synonyms.of([["xmas", "Christmas"], ["placemat", "table mat"], ["hamper", "basket"]])
    assert found(gifts(), "xmas tree", synonyms=synonyms) == ["22910", "22086"]
    assert found(gifts(), "placemats", synonyms=synonyms) == ["84580"]
    assert not gifts().recommend(query="hamper", synonyms=synonyms).corrected_query
    with pytest.raises(InputError, match="two or more entries"):
        Synonyms.of([["sofa", "?"]])


def test_filters_boosts_and_pages_apply():
    whole = found(gifts(), "lunch bag cake")
    assert len(whole) == 6
    pages = [found(gifts(), "lunch bag cake", k=2, offset=offset) for offset in (0, 2, 4)]
    assert [item for page in pages for item in page] == whole
    assert found(gifts(), "lunch", filter=Equal("price", 2.5)) == ["22352"]
    assert found(gifts(), "lunch", boosts=[(Equal("price", 2.5), 2)])[0] == "22352"


def test_what_the_user_has_is_found_unless_the_request_says_otherwise():
    assert found(gifts(), "popcorn", user="u0") == ["22197"]
    assert found(gifts(), "popcorn", user="u0", include_seen=False) == []


def test_two_users_get_the_lists_that_suit_them_after_an_exact_title():
    colours = "red", "pale blue", "green", "dark olive green", "black", "white"
    titles = {
        f"{kind}{number}": f"{colour} {kind} bag"
        for kind in ("golf", "nappy")
        for number, colour in enumerate(colours)
    }
    log = [
        (f"{item[:-1]} fan {number}", item)
        for item in titles
        for number in range(18)
        if number % 6 != int(item[-1])
    ]
    table = {"item": [*titles, "plain"], "title": [*titles.values(), "Bag"]}
    model = nearkin.train(pd.DataFrame(log, columns=["user", "item"]), "als", items=table, dim=2)
    for kind in "golf", "nappy":
        first, *others = found(model, "bag", user=f"{kind} fan 0", k=6)
        assert first == "plain"
        assert {item[:-1] for item in others} == {kind}


def test_what_sells_decides_among_items_that_match_alike(tmp_path):
    titles = {"a": "Red mug", "b": "Blue mug", "c": "Tall mug"}
    live = Following(trained(titles, buyers={"b": 9}), tmp_path)
    assert found(live, "mug")[0] == "b"
    live.log.upsert([ItemChange("d", {"title": "Star mug"})])
    live.log.record([Event(f"fan{number}", "d") for number in range(200)])
    live.log.record([Event("critic", "d", effect=Effect.DISLIKE)])
    assert found(live, "mug")[0] == "d"
    assert "d" not in found(live, "mug", user="critic")


def test_an_upsert_is_found_at_once_and_its_old_title_is_not(tmp_path):
    live = Following(gifts(), tmp_path)
    live.log.upsert(
        [ItemChange("22197", {"title": "Samovar"}), ItemChange("n1", {"title": "Yurt"})]
    )
    assert found(live, "samovr") == ["22197"]
    assert found(live, "yurt") == found(live, "N1") == ["n1"]
    assert found(live, "popcorn") == []
    live.log.upsert([ItemChange("22197", {"title": GIFTS["22197"]})])
    assert (found(live, "samovar"), found(live, "popcorn")) == ([], ["22197"])


def test_no_correction_gives_a_hidden_item_away(tmp_path):
    live = Following(gifts(), tmp_path)
    live.log.upsert([ItemChange("22197", hidden=True)])
    answer = live.recommend(query="popcor")
    assert (answer.items, answer.corrected_query) == ([], "")
    assert live.recommender.items.ids(live.recommender.find("popcor")) == ["22197"]


def test_lists_do_not_depend_on_how_the_upserts_were_read(tmp_path):
    rng = np.random.default_rng(0)
    words = ["lunch", "bag", "bags", "yurt", "kettle", "cake"]
    stepwise = Following(gifts(), tmp_path)
    for _ in range(30):
        title = " ".join(rng.choice(words, 2))
        item = str(rng.choice(["20725", "21212", "n1", "n2", "n3"]))
        stepwise.log.upsert([ItemChange(item, {"title": title})])
        stepwise.recommend(query="bag")
    at_once = Following(gifts(), tmp_path)
    for query in "lunch bag", "yrut ketle", "ba", "cake":
        assert stepwise.recommend(query=query) == at_once.recommend(query=query)


def test_common_words_still_fill_a_list_after_the_rare_ones(monkeypatch):
    monkeypatch.setattr(matching, "_FEWEST_COMMON", 2)
    whole = found(gifts(), "lunch popcorn")
    assert (whole[0], sorted(whole[1:])) == ("22197", ["20725", "20727", "22352"])
    assert found(gifts(), "lunch popcorn", exclude=["22197"]) == whole[1:]
