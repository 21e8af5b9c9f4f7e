"""What a type of event does, whether it is in a file or recorded."""

import json
from pathlib import Path

import pytest

import nearkin

STOCK = ["lamp", "rug", "vase", "desk", "stool"]
SHOP = [
    (f"c{n}", item, kind)
    for n in range(len(STOCK))
    for item in STOCK[: n + 1]
    for kind in ("view", "view", "add_to_cart", "purchase", "view", "purchase")
]


def write(rows, quantity=None):
    lines = [f"{','.join(row)},{1_700_000_000 + 5000 * n}" for n, row in enumerate(rows)]
    header = "user,item,event,quantity,time" if quantity else "user,item,event,time"
    Path("shop.csv").write_text("\n".join([header, *lines]))


@pytest.fixture
def train(run):
    def train(*flags):
        out = run("train", "shop.csv", "--method", "popular", "--force", "--json", *flags)
        return json.loads(out)["data"]["events"]

    return train


def listed(user, **request):
    return set(nearkin.load("nearkin-store").recommend(user, **request).items)


def history(user):
    return set(nearkin.load("nearkin-store").recommender.history(user))


def test_impressions_and_removals_make_no_item_the_users_own(run, train):
    write(SHOP)
    trained = train("--goal", "purchase")
    run("record", "c0", "rug", "vase", "--type", "impression")
    run("record", "c0", "desk", "--type", "remove_from_cart")
    assert listed("c0", shelf="again") == history("c0") == {"lamp"}
    assert listed("c0") == {"rug", "vase", "desk", "stool"}
    assert train("--goal", "purchase") == trained


def test_impressions_do_not_move_trending_where_the_data_has_no_types(run, train):
    write([row for row in SHOP if row[2] == "purchase"])
    train("--event", "none")
    before = nearkin.load("nearkin-store").recommend(shelf="trending")
    for n in range(5):
        run("record", f"passer{n}", "stool", "--type", "Product Impression")
    after = nearkin.load("nearkin-store").recommend(shelf="trending")
    assert (after.items, after.scores) == (before.items, before.scores)


# The events of one user on one item, and the likes that they leave.
STORIES = [
    (["purchase", "view", "refund"], ["view"]),
    (["add_to_cart", "purchase", "view", "Return"], ["add_to_cart", "view"]),
    (["add_to_cart", "purchase", "RemoveFromCart"], ["purchase"]),
    (["purchase", "remove_from_cart"], ["purchase"]),
    (["purchase", "purchase", "refund"], ["purchase"]),
    (["refund", "purchase"], ["purchase"]),
    (["add_to_cart", "remove_from_cart"], []),
    (["view", "thumbs_down"], []),
    (["impression"], []),
]


@pytest.mark.parametrize("in_file", [0, 1, 9], ids=["recorded", "first in the file", "in the file"])
def test_a_return_takes_back_only_its_own_kind_of_event(run, train, in_file):
    def check():
        for n, (_, left) in enumerate(STORIES):
            assert history(f"s{n}") == ({"rug"} if left else set()), n
            assert listed(f"s{n}", shelf="again") == ({"rug"} if "purchase" in left else set()), n

    stories = [[(f"s{n}", "rug", kind) for kind in kinds] for n, (kinds, _) in enumerate(STORIES)]
    write(SHOP + [row for story in stories for row in story[:in_file]])
    train("--goal", "purchase")
    for story in stories:
        for user, item, kind in story[in_file:]:
            run("record", user, item, "--type", kind)
    check()
    assert train("--goal", "purchase") == len(SHOP) + sum(len(left) for _, left in STORIES)
    check()


def test_a_removal_leaves_the_purchase_of_a_log_without_types(run, train):
    write([("ida", "lamp", ""), ("ida", "rug", ""), ("max", "rug", "")])
    train()
    run("record", "ida", "lamp", "--type", "remove_from_cart")
    run("record", "ida", "rug", "--type", "refund")
    assert history("ida") == {"lamp"}
    assert train() == 2
    assert history("ida") == {"lamp"}


def test_a_removal_finds_a_trained_addition_in_a_log_without_repeats(run, train):
    write([("ida", "lamp", "purchase"), ("ida", "rug", "cart"), ("max", "rug", "purchase")])
    train()
    run("record", "ida", "lamp", "rug", "--type", "remove_from_cart")
    assert history("ida") == {"lamp"}


def test_a_negative_quantity_takes_back_the_purchase_and_not_a_later_view(train):
    own = [("ida", "rug", "purchase", "1"), ("ida", "rug", "view", "1")]
    write([*((*row, "1") for row in SHOP), *own, ("ida", "rug", "purchase", "-1")], quantity=True)
    train("--goal", "purchase")
    assert history("ida") == {"rug"}
    assert listed("ida", shelf="again") == set()


def test_a_type_that_training_lacks_counts_once_a_flag_names_it(run, train):
    write(SHOP)
    trained = train()
    assert "1 of them" in run("record", "c0", "rug", "--type", "hover")
    assert history("c0") == {"lamp"}
    assert train() == trained
    assert train("--event-effect", "Hover=like") == trained + 1
    assert "of them" not in run("record", "c0", "vase", "--type", "HOVER")
    assert history("c0") == {"lamp", "rug", "vase"}


def test_a_type_that_only_a_flag_names_is_not_the_goal(run, train):
    write([row for row in SHOP if row[2] == "purchase"])
    train("--goal", "purchase", "--event-effect", "view=like")
    run("record", "c0", "rug", "--type", "view")
    assert history("c0") == {"lamp", "rug"}
    assert listed("c0", shelf="again") == {"lamp"}


def test_seen_keeps_an_item_out_of_that_users_lists_and_teaches_nothing(run, train):
    write([*SHOP, ("c0", "rug", "opened")])
    assert train("--event-effect", "opened=seen") == len(SHOP)
    run("record", "c0", "vase", "--type", "Opened")
    assert listed("c0") == {"desk", "stool"}
    assert history("c0") == {"lamp"}
    assert listed("c0", include_seen=True) == set(STOCK)


def test_flags_override_what_a_well_known_name_does(run):
    write([("ida", "rug", kind) for kind in ("view", "impression", "purchase", "refund")])

    def types(**options):
        return nearkin.read("shop.csv", **options).type.to_pylist()

    assert types() == ["view", "purchase"]
    assert types(event_effect={"impression": "like", "view": "ignore"}) == [
        "impression",
        "purchase",
    ]
    assert types(event_weight={"impression": 0.1}) == ["impression"]
    assert types(goal="refund") == ["view", "purchase", "refund"]
    skipped = json.loads(run("inspect", "shop.csv", "--json"))["skipped"]
    assert skipped == {"return or removal": 1, "ignored type": 1}


def test_case_does_not_tell_types_apart(run, train):
    write([("ida", "rug", "Stream"), ("max", "rug", "STREAM"), ("max", "lamp", "stream")])
    assert nearkin.read("shop.csv", event_weight={"sTream": 2}).weight.sum() == 6
    train("--goal", "Stream")
    run("record", "ida", "lamp", "--type", "StreaM")
    assert history("ida") == {"rug", "lamp"}
    twice = "--event-weight", "stream=1", "--event-weight", "Stream=2"
    assert "two values" in run("inspect", "shop.csv", *twice, status=2)


def test_effects_can_be_named_for_the_recorded_events_of_a_log_without_types(run, train):
    write(SHOP)
    train("--event", "none", "--event-effect", "opened=seen")
    run("record", "c0", "rug", "--type", "opened")
    assert listed("c0") == {"vase", "desk", "stool"}
    assert history("c0") == {"lamp"}
