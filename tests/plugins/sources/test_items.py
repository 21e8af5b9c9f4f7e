import pytest

from exports import items_in
from nearkin import InputError


def test_titles_numbers_lists_and_codes_get_their_types(saved):
    path = saved(
        "movieId,Title,genres,year,zip,tags\n"
        "2,\"Up, Up\",Drama|Kids,1999,00501,\"['a', 'b c']\"\n"
        "10,1984,Drama,n/a,12345,[]\n"
        "2,Again,,,,\n"
        ",Nameless,,,,\n"
    )
    assert items_in(path) == {
        "10": {"title": "1984", "genres": ["Drama"], "year": None, "zip": "12345", "tags": []},
        "2": {
            "title": "Up, Up",
            "genres": ["Drama", "Kids"],
            "year": 1999,
            "zip": "00501",
            "tags": ["a", "b c"],
        },
    }


def test_without_a_header_the_id_and_the_title_come_first(saved):
    path = saved("1::Up, Up (1999)::Drama|Kids\n2::Down: Again (2001)::Drama|War\n")
    assert items_in(path)["2"] == {"title": "Down: Again (2001)", "column3": ["Drama", "War"]}


def test_recbole_items_are_read(saved):
    path = saved("item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tUp Up\tDrama Kids\n")
    assert items_in(path) == {"1": {"title": "Up Up", "class": ["Drama", "Kids"]}}


def test_json_items_keep_their_lists(saved):
    path = saved(
        '{"asin": "B1", "title": "Mug", "price": 4.5, "tags": ["a", "b"], "size": {"cm": 9}}\n'
        '{"asin": "B2", "title": null, "tags": []}\n'
    )
    assert items_in(path) == {
        "B1": {"title": "Mug", "price": 4.5, "tags": ["a", "b"], "size.cm": 9},
        "B2": {"title": None, "price": None, "tags": [], "size.cm": None},
    }


def test_the_options_of_the_log_do_not_disturb_the_items(saved):
    path = saved("id,name,artist\n1,Air,Bach\n")
    expected = {"1": {"title": "Air", "artist": "Bach"}}
    assert items_in(path, item=2, separator=";", header=False, format="adjacency") == expected


def test_the_id_and_the_title_can_be_named():
    data = {"kind": ["Tea"], "volume": [7]}
    with pytest.raises(InputError, match="--items-id"):
        items_in(data)
    assert items_in(data, item="volume") == {"7": {"kind": "Tea"}}
    assert items_in(data, items_id=2, items_title="kind") == {"7": {"title": "Tea", "kind": "Tea"}}
