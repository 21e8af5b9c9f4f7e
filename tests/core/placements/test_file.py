"""A file of placements is taken whole or not at all, and each mistake has its place."""

import tomllib
from datetime import UTC, datetime

import pytest

from nearkin.errors import ConflictError, NotFoundError
from nearkin.placements.checks import examine
from nearkin.placements.editing import with_placement
from nearkin.placements.mistakes import PlacementsError
from nearkin.placements.placements import parse_placements
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf
from nearkin.store.placements import read_placements, set_placements
from nearkin.store.store import Store
from servers import publish, trained

HOME = "[placements.home]\n"
RULE = "[[placements.home.rules]]\n"
RULE_0 = "placements.home.rules[0]"


def found(text):
    return examine(text, trained().recommender)


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        ("k = ", "", "not valid TOML"),
        ("[placement.home]", "placement", "Did you mean placements?"),
        ("placements = 3", "placements", "must be a table"),
        ("[placements]\nhome = 3", "placements.home", "must be a table"),
        ('[placements."my home"]', 'placements."my home"', "letters, digits"),
        (HOME + "filtre = []", "placements.home.filtre", "Did you mean filter?"),
        (HOME + 'shelf = "trendy"', "placements.home.shelf", "Did you mean trending?"),
        (HOME + 'shelf = "together"', "placements.home.shelf", "Train with --basket"),
        (HOME + 'fallback = ["best"]', "placements.home.fallback", "no shelf 'best'"),
        (HOME + "k = 0", "placements.home.k", "from 1 to 1,000"),
        (HOME + "k = true", "placements.home.k", "cannot be true"),
        (HOME + 'filter = ["cheap"]', "placements.home.filter", "a condition such as"),
        (HOME + 'filter = ["price<30"]', "placements.home.filter", "the range 'price=..30'"),
        (HOME + "k = [1, true]", "placements.home.k", "cannot be the list of 1, true."),
        (HOME + "k = 2026-01-31", "placements.home.k", "cannot be 2026-01-31."),
        (HOME + 'filter = ["prize=..5"]', "placements.home.filter", "Did you mean price?"),
        (HOME + 'filter = ["price=low"]', "placements.home.filter", "holds numbers"),
        (HOME + 'cap = "shelf"', "placements.home.cap", '"brand=3"'),
        (HOME + 'cap = "shelf=0"', "placements.home.cap", "1 or more"),
        (HOME + 'cap = "brand=2"', "placements.home.cap", "No item has the attribute brand"),
        (HOME + 'attributes = ["title"]', "placements.home.attributes", "attribute title"),
        (HOME + "diversity = 2", "placements.home.diversity", "from 0 to 1"),
        (HOME + 'include_seen = "no"', "placements.home.include_seen", "true or false"),
        ("[placements.home.rules]\npin = 1", "placements.home.rules", "[[placements.NAME.rules]]"),
        (RULE, RULE_0, "one of pin, promote and boost"),
        (RULE + 'pin = "i1"\nboost = "price=..5"', RULE_0, "a rule of each"),
        (RULE + 'bury = "price=..5"', RULE_0 + ".bury", "factor below 1"),
        (RULE + 'pin = "i1"', RULE_0 + ".position", "missing"),
        (RULE + 'pin = "i1"\nposition = 0', RULE_0 + ".position", "1 is the first"),
        (RULE + 'pin = "i1"\nposition = 1.5', RULE_0 + ".position", "whole number"),
        (RULE + 'pin = "i1"\nposition = 1\nshare = 1', RULE_0 + ".share", "no such key"),
        (RULE + 'promote = "shelf=s1"\nshare = 25', RULE_0 + ".share", "0.25 for a quarter"),
        (RULE + 'promote = "shelf=s1"\nshare = nan', RULE_0 + ".share", "above 0"),
        (RULE + 'promote = "brand=A"\nshare = 0.5', RULE_0 + ".promote", "attribute brand"),
        (RULE + 'boost = "shelf=s1"\nfactor = 0', RULE_0 + ".factor", "above 0"),
        (RULE + "boost = []\nfactor = 2", RULE_0 + ".boost", "a condition"),
        (RULE + 'pin = "i1"\nposition = 1\nfrom = "soon"', RULE_0 + ".from", "2026-11-27"),
        (RULE + 'pin = "i1"\nposition = 1\nfrom = 08:00:00', RULE_0 + ".from", "2026-11-27"),
        (RULE + 'pin = "i1"\nposition = 1\nwhen = "DE"', RULE_0 + ".when", "country ="),
        (
            RULE + 'pin = "i1"\nposition = 1\nfrom = 2126-12-01\nuntil = 2126-11-01',
            RULE_0 + ".until",
            "end before it starts",
        ),
        (
            2 * (RULE + 'promote = "shelf=s1"\nshare = 0.6\n'),
            "placements.home.rules[1].share",
            "add up to 1.2",
        ),
        ('[search]\nsynonyms = ["sofa", "couch"]', "search.synonyms", "a list of groups"),
    ],
)
def test_a_mistake_has_its_place_and_its_remedy(text, path, words):
    [mistake] = found(text).mistakes
    assert mistake.path == path
    assert words in mistake.message


def test_all_mistakes_are_named_at_once():
    text = HOME + 'k = 0\ncap = "brand=1"\n' + RULE + RULE + 'boost = "colour=red"\nfactor = 2'
    assert {mistake.place[2:] for mistake in found(text).mistakes} == {
        ("k",),
        ("cap",),
        ("rules", 0),
        ("rules", 1, "boost"),
    }


@pytest.mark.parametrize("apart", ["until = 2126-01-01T00:00:00Z", 'when = { country = "FR" }'])
def test_shares_that_never_apply_together_may_add_up_to_more(apart):
    promote = RULE + 'promote = "shelf=s1"\nshare = 0.6\n'
    other = "from = 2126-01-01" if "until" in apart else 'when = { country = "DE" }'
    assert not found(f"{promote}{apart}\n{promote}{other}").mistakes


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        (RULE + 'pin = "sku-17"\nposition = 1', RULE_0 + ".pin", "'sku-17'"),
        (RULE + 'pin = "i1"\nposition = 11', RULE_0 + ".position", "later page"),
        (
            HOME + 'filter = "price=5.."\n' + RULE + 'pin = "i1"\nposition = 1',
            RULE_0 + ".pin",
            "filter",
        ),
        (RULE + 'promote = "shelf=S1"\nshare = 0.5', RULE_0 + ".promote", "No item on offer"),
        (RULE + 'boost = "gone=1"\nfactor = 2\nuntil = 2020-01-01', RULE_0 + ".until", "has ended"),
        (HOME + 'shelf = "together"\nfallback = "for-you"', "placements.home.shelf", "--basket"),
    ],
)
def test_what_has_no_effect_for_now_is_named_and_let_pass(text, path, words):
    findings = found(text)
    assert not findings.mistakes
    [warning] = findings.warnings
    assert warning.path == path
    assert words in warning.message


@pytest.mark.parametrize(
    ("dates", "first", "after"),
    [
        ("from = 2026-11-27\nuntil = 2026-11-30", "2026-11-27T00:00", "2026-12-01T00:00"),
        (
            "from = 2026-11-27T08:00:00+01:00\nuntil = 2026-11-27T20:00:00",
            "2026-11-27T07:00",
            "2026-11-27T20:00",
        ),
    ],
)
def test_a_rule_runs_between_its_dates(dates, first, after):
    home = parse_placements(f'{RULE}pin = "i1"\nposition = 1\n{dates}').named("home")
    start, end = (datetime.fromisoformat(t).replace(tzinfo=UTC).timestamp() for t in (first, after))
    assert [len(home.at(time).rules) for time in (start - 1, start, end - 1, end)] == [0, 1, 1, 0]


def test_a_request_gets_the_settings_that_it_lacks():
    placements = parse_placements(HOME + 'shelf = "new"\nk = 3\ncap = "a=2"\nattributes = ["b"]')
    plain = placements.applied(Request(), "home")
    assert (plain.shelf, plain.k, plain.cap, plain.attributes) == (Shelf.NEW, 3, ("a", 2), ("b",))
    own = Request(shelf=Shelf.AGAIN, cap=("c", 1), attributes=["d"])
    own = placements.applied(own, "home", k=10)
    assert (own.shelf, own.k, own.cap, own.attributes) == (Shelf.AGAIN, 10, ("c", 1), ("b", "d"))
    with pytest.raises(NotFoundError, match=r"Did you mean home\?"):
        placements.applied(Request(), "hom")


@pytest.fixture
def stored(tmp_path):
    publish(tmp_path, trained())
    return Store(tmp_path).model()


def test_refused_placements_leave_the_old_ones(stored):
    set_placements(stored, HOME, trained().recommender)
    with pytest.raises(PlacementsError, match=r"placements\.cart\.k"):
        set_placements(
            stored, "[placements.other]\n[placements.cart]\nk = 0", trained().recommender
        )
    assert read_placements(stored).text == HOME


def test_a_change_does_not_overwrite_one_that_its_author_has_not_seen(stored):
    def save(text):
        set_placements(stored, text, trained().recommender, expected_revision=read_by_both)

    read_by_both = read_placements(stored).revision
    save(HOME + "k = 3")
    save(HOME + "k = 3")  # as when the answer got lost
    with pytest.raises(ConflictError, match="Read them again"):
        save(HOME + "k = 4")
    assert read_placements(stored).named("home").k == 3


WRITTEN = """# Ask Ann before you change these.
[placements.home]
k = 12  # three rows

[placements.cart]
k = 3

[[placements.home.rules]]
pin = "i1"
position = 1
"""


@pytest.mark.parametrize(
    "text",
    [
        "",
        WRITTEN,
        "placements.home.k = 12\nplacements.cart.k = 3\n",
        "placements = { home = { k = 12 } }\n",
    ],
)
@pytest.mark.parametrize("name", ["home", "cart", "other"])
@pytest.mark.parametrize(
    "table",
    [
        None,
        {},
        {"k": 12, "cap": "shelf=2"},
        {"rules": [{"pin": "i2", "position": 3, "when": {"country": "DE"}}], "k": 5},
    ],
)
def test_one_placement_is_edited_and_the_others_stay(text, name, table):
    expected = tomllib.loads(text).get("placements", {}) | {name: table}
    if table is None:
        del expected[name]
    assert tomllib.loads(with_placement(text, name, table)).get("placements", {}) == expected


@pytest.mark.parametrize("positions", [[], [1], [2, 3]])
def test_an_edit_keeps_the_comments(positions):
    rules = [{"pin": "i1", "position": position} for position in positions]
    edited = with_placement(WRITTEN, "home", {"k": 12, "cap": "shelf=2", "rules": rules})
    assert "# Ask Ann" in edited
    assert "k = 12  # three rows" in edited
