import json

import pytest

from nearkin.cli.app import main

LOG = "visitor,sku,event,\x1b[2J\na,x,view,\na,x,buy,\n,y,view,\n"


def inspect(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["inspect", *map(str, arguments)])
    return ended.value.code, *capsys.readouterr()


def test_inspect_prints_json_and_takes_the_reading_flags(saved, capsys):
    flags = "--event-weight", "view=1", "--event-weight", "buy=4", "--json"
    status, out, _ = inspect(capsys, saved(LOG), *flags)
    expected = {"rows": 3, "used": 2, "users": 1, "items": 1, "pairs": 1, "weight": 5}
    expected |= {"first": None, "last": None, "skipped": {"no user": 1}}
    expected |= {"columns": {"user": "visitor", "item": "sku", "event": "event"}}
    assert status == 0
    assert {key: json.loads(out)[key] for key in expected} == expected


def test_inspect_reports_in_plain_text(saved, capsys):
    _, out, _ = inspect(capsys, saved(LOG))
    words = " ".join(out.split())
    assert r"user visitor item sku event event not used \x1b[2J" in words
    assert "skipped: no user 1" in words
    assert "Warning: All types of event count alike" in words


@pytest.mark.parametrize(
    ("row", "flags", "warning"),
    [
        ("u{0},i{0},2024-03-08", [], "All events have the same time"),
        ("u{0},i{0},09:{0}:00", ["--time-format", "%H:%M:%S"], "The times have no dates"),
        ('u{0},"=""0{0}""",2024-03-{0}', [], 'id ="010" is a spreadsheet'),
    ],
)
def test_inspect_warns_of_times_and_ids_that_an_export_spoiled(saved, capsys, row, flags, warning):
    rows = "\n".join(row.format(number) for number in range(10, 32))
    assert warning in inspect(capsys, saved(f"user,item,time\n{rows}\n"), *flags)[1]


def test_a_refusal_ends_with_status_2(saved, capsys):
    status, out, error = inspect(capsys, saved(LOG), "--user", "who")
    assert (status, out) == (2, "")
    assert "no column who" in error
