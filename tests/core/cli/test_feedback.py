"""Rows that are no likes, and ids as an export has them."""

from pathlib import Path

import pytest

from logs import planted, rows_of

ROWS = [f"{user},{item},5,{day},buy" for day, (user, item, _) in enumerate(rows_of(planted()))]


@pytest.fixture
def offered(run):
    """Trains with some more rows, in which kim has had i0, i6 and i12, and gives kim's list."""

    def offered(*rows, column="rating", flags=()):
        kim = [f"kim,i{number},5,9000,buy" for number in (0, 6, 12)]
        lines = [f"user,item,{column},step,event", *ROWS, *kim, *rows]
        Path("more.csv").write_text("\n".join(lines))
        run(
            "train",
            "more.csv",
            "--method",
            "als",
            "--set",
            "dim=8",
            "--order",
            "step",
            *flags,
            "--force",
        )
        return listed(run("recommend", "kim", "-k", 200))

    return offered


def listed(text):
    return [line.split()[1] for line in text.splitlines()[1:]]


def test_a_low_or_negative_rating_counts_as_seen(offered, run):
    items = offered("kim,i18,1,9001,buy", "kim,i24,-1,9001,buy", flags=["--min-weight", 4])
    assert len(items) == 115
    assert not {"i18", "i24"} & set(items)
    assert len(listed(run("recommend", "kim", "-k", 200, "--include-seen"))) == 120
    run("record", "kim", "i30", "--weight", 2)
    assert listed(run("recommend", "kim", "-k", 200)) == [i for i in items if i != "i30"]


def test_a_negative_quantity_takes_back_an_earlier_row_only(offered):
    items = offered("kim,i6,-5,9001,buy", "kim,i12,-5,10,buy", column="quantity")
    assert "i6" in items
    assert "i12" not in items


def test_types_can_be_dislikes_and_undos(offered, run):
    flags = "--event-effect", "hide=dislike", "--event-effect", "refund=undo"
    items = offered("kim,i18,1,9001,hide", "kim,i6,1,9001,refund", flags=flags)
    assert "i6" in items
    run("record", "kim", "i24", "--type", "hide")
    every = listed(run("recommend", "kim", "-k", 200, "--include-seen"))
    assert len(every) == 118
    assert not {"i18", "i24"} & set(every)
    assert "dislike, undo" in run("train", "more.csv", "--event-effect", "hide=hate", status=2)


def test_a_dislike_lowers_its_like_until_it_is_undone(offered, run):
    before = offered("kim,i1,5,9000,buy", "kim,i7,5,9000,buy", "kim,i13,5,9000,buy")

    def kin(items):
        return sum(int(item[1:]) % 6 == 1 for item in items[:10])

    disliked = next(item for item in before if int(item[1:]) % 6 == 1)
    run("record", "kim", disliked, "--effect", "dislike")
    after = listed(run("recommend", "kim", "-k", 200))
    assert kin(after) < kin([item for item in before if item != disliked])
    run("record", "kim", disliked, "--effect", "undo")
    assert listed(run("recommend", "kim", "-k", 200)) == before


def test_ids_are_cleaned_as_the_logs_were(run):
    rows = (f"{user[1:]}.0,{item[1:]}.0" for user, item, _ in rows_of(planted()))
    Path("floats.csv").write_text("\n".join(["user,item", *rows]))
    run("train", "floats.csv", "--method", "als", "--set", "dim=8")
    first, second, third, *_ = items = listed(run("recommend", "12"))
    assert listed(run("recommend", "12.0")) == listed(run("recommend", " 12 ")) == items
    assert listed(run("recommend", "12", "--exclude", f"{first}.0"))[:2] == [second, third]
    run("upsert", f"{first}.0", "--hide")
    run("record", "12.0", f"{second}.0")
    assert not {first, second} & set(listed(run("recommend", "12")))
    assert "erased: 1" in run("delete-user", "12.0")
    assert "unknown" in run("recommend", "12")
