import csv
import re

import pytest

import nearkin
from logs import planted, write_csv
from nearkin.cli.app import main
from nearkin.data.effects import Effect
from nearkin.data.updates import Event, ItemChange
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from servers import publish, trained
from updates import contents


@pytest.fixture
def run(tmp_path, capsys):
    publish(tmp_path, trained())

    def run(*arguments, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main([*map(str, arguments), "--store", str(tmp_path)])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def listed(printed):
    return [line.split()[1] for line in printed.splitlines()[1:]]


def test_recorded_events_and_hidden_items_show_in_the_next_list(run):
    first, second, *_ = listed(run("recommend", "u1"))
    run("record", "u1", first)
    run("upsert", second, "--hide")
    assert not {first, second} & set(listed(run("recommend", "u1")))
    run("upsert", second, "--show")
    assert second in listed(run("recommend", "u1"))


def test_everyone_means_new_users_too_and_no_deleted_ones(run, tmp_path):
    run("record", "newcomer", "i1", "i7")
    run("delete-user", "u1")
    run("recommend", "--all", "-k", 1, "--output", tmp_path / "lists.csv")
    users = {
        row["user"] for row in csv.DictReader((tmp_path / "lists.csv").read_text().split("\n"))
    }
    assert users == {"newcomer", *(f"u{number}" for number in range(300) if number != 1)}


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        (["--filter", "price=3..5"], {3, 4, 5}),
        (["--filter", "price=..7", "--filter", "shelf!=s0|s1|s2"], {3, 4, 5}),
        (["--filter-any", "price=119..", "--filter-any", "tags=new"], {119, 8}),
        (["--filter", "shelf=7"], {8}),
        (["--only", "i1", "--only", "i2", "--exclude", "i2"], {1}),
    ],
)
def test_conditions_are_typed_by_their_attribute(run, flags, numbers):
    run("upsert", "i8", "--set", "tags=new|sale", "--set", "shelf=7")
    printed = run("recommend", "u1", "--include-seen", *flags)
    assert set(listed(printed)) == {f"i{number}" for number in numbers}


def test_a_session_gets_a_capped_list_with_reasons(run):
    printed = run("recommend", "--history", "i1", "--explain", "--cap", "shelf=1")
    assert sorted(int(item[1:]) % 6 for item in listed(printed)) == list(range(6))
    assert "because of i1" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["recommend", "u1", "--filter", "cheap"], "not a condition"),
        (["recommend", "u1", "--filter", "price<30"], "Write the range 'price=..30'"),
        (["recommend", "u1", "--boost", "price >= 30:2"], "Write the range 'price=30..'"),
        (["recommend", "u1", "--filter", "colour=red"], "colour"),
        (["recommend", "u1", "--cap", "shelf"], "--cap"),
        (["record", "u1", "i1", "--weight", "nan"], "weight"),
        (["record", "u1", "i1", "--model", "other"], "no model other"),
        (["record", "u1", "i1", "--events", "mysql://host/shop"], "postgresql://"),
        (["prune", "--keep", 1, "--events-older-than", "30"], "such as 30m"),
        (["upsert", "i1", "--set", "price=cheap"], "must be a number"),
    ],
)
def test_a_mistake_is_named(run, arguments, words):
    assert words in run(*arguments, status=2)


def retrain(run, tmp_path):
    log = write_csv(planted(), tmp_path / "log.csv")
    run("train", log, "--method", "spectral", "--set", "dim=8", "--force", "--threads", 1)


def test_a_lost_log_is_refused_until_a_new_one_is_adopted(run, tmp_path):
    run("record", "u1", "i1", "i2", "i3")
    retrain(run, tmp_path)
    for file in tmp_path.glob("events.sqlite*"):
        file.unlink()
    for command in ["recommend", "u2"], ["record", "u2", "i1"], ["train", tmp_path / "log.csv"]:
        assert "events.sqlite is missing or empty" in run(*command, status=1)
    run("adopt-log")
    best = listed(run("recommend", "u2"))[0]
    run("record", "u2", best)
    assert best not in listed(run("recommend", "u2"))


def test_pruning_erases_only_old_events_that_the_live_version_has(run, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.events.pruning._ROWS_AT_ONCE", 2)
    with open_log(Store(tmp_path).model()) as log:
        log.record([Event("old", f"i{n}", time=None if n % 4 else 1e9) for n in range(20)])
        log.record([Event("old", "i30", time=1e9, effect=Effect.DISLIKE)])
        log.upsert([ItemChange("i3", hidden=True)])
        log.delete_user("u2")
        retrain(run, tmp_path)
        log.record([Event("late", "i1", time=1e9)])
        before, lists = contents(log), run("recommend", "old", "late", "u2")
        printed = run("prune", "--keep", 1, "--events-older-than", "30d")
        assert re.findall(r"vents.*: (\d+)", printed) == ["5", "1"]
        kept = [e for e in before.events if e.time > 1e9 or e.user == "late" or e.effect]
        assert contents(log) == before._replace(events=kept)
    assert run("recommend", "old", "late", "u2") == lists


def test_pruning_keeps_the_types_that_the_model_reads_as_dislikes(run, tmp_path):
    header, *rows = write_csv(planted(), data := tmp_path / "log.csv").read_text().split()
    data.write_text("\n".join([f"{header},event", *(f"{row},buy" for row in rows), "u0,i1,1,no"]))
    with open_log(Store(tmp_path).model()) as log:
        log.record(
            [Event("u1", "i2", type="buy", time=1e9), Event("u1", "i3", type="no", time=1e9)]
        )
        run("train", data, "--method", "popular", "--event-effect", "no=dislike", "--force")
        run("prune", "--keep", 1, "--events-older-than", "30d")
        assert [event.type for event in contents(log).events] == ["no"]


def test_python_loads_a_model_as_the_commands_do(run, tmp_path, monkeypatch):
    best = nearkin.load(tmp_path).recommend("u1").items[0]
    url = f"sqlite:///{tmp_path}/elsewhere.sqlite"
    run("upsert", best, "--hide", "--events", url)
    run("delete-user", "u2", "--events", url)
    named = nearkin.load(tmp_path, events=url)
    monkeypatch.setenv("NEARKIN_EVENTS", url)
    for model in named, nearkin.load(tmp_path):
        assert best not in model.recommend("u1").items
        assert model.recommend("u2").source == "popular"
    monkeypatch.delenv("NEARKIN_EVENTS")
    nearkin.save(named, tmp_path / "other")
    assert nearkin.load(tmp_path / "other").manifest.method == "spectral"


@pytest.mark.parametrize("undo", [{"effect": Effect.UNDO}, {"type": "cancel"}])
def test_pruning_leaves_an_undo_the_event_that_it_took_back(run, tmp_path, undo):
    header, *rows = write_csv(planted(), data := tmp_path / "log.csv").read_text().split()
    data.write_text("\n".join([f"{header},event", *(f"{row},buy" for row in rows)]))
    user, item, *_ = rows[0].split(",")
    train = "train", data, "--method=popular", "--event-effect", "cancel=undo", "--force", "--json"
    with open_log(Store(tmp_path).model()) as log:
        log.record([Event(user, item, type="buy", time=when) for when in (1e9, 1.1e9)])
        log.record([Event(user, item, time=1.2e9, **undo)])
    run(*train)
    assert item not in nearkin.load(tmp_path).recommend(user, 200).items
    run("prune", "--keep", 1, "--events-older-than", "30d")
    run(*train)
    assert item not in nearkin.load(tmp_path).recommend(user, 200).items


def test_a_recorded_event_may_have_a_context(run, tmp_path):
    run("record", "u1", "i1", "--context", "device=phone", "--context", "country=DE")
    with open_log(Store(tmp_path).model()) as log:
        assert contents(log).events[-1].context == {"device": "phone", "country": "DE"}


def test_the_training_report_counts_without_a_deleted_user(run, tmp_path, capsys):
    export = write_csv(planted(), tmp_path / "log.csv")
    run("delete-user", "u1")
    with pytest.raises(SystemExit):
        main(["train", str(export), "--method=popular", "--store", str(tmp_path)])
    notes = capsys.readouterr().err
    assert re.search(r"Read [\d,]+ events of 300 users", notes)
    assert re.search(r"Trained on [\d,]+ events of 299 users", notes)
