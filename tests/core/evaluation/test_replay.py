import json

import pytest

from logs import log_of, routes, write_csv
from nearkin import Graph
from nearkin.cli.app import main
from nearkin.plugin.replay import Replay

GRAPH = Graph.of(log_of(("ann", "a", 1, 1), ("ann", "b", 1, 2), ("bob", "c", 1, 3)))
LATER = log_of(
    *[("ann", item, 1, time) for item, time in zip("cazc", (5, 6, 6, 9), strict=True)],
    *[("new", item, 1, time) for item, time in zip("zab", (4, 7, 8), strict=True)],
)


def cases(replay):
    people, (answers, counts) = replay.people(GRAPH.histories), replay.answers()
    return [
        (
            "".join(
                GRAPH.items[row] for row in people.histories.items[people.histories.people == n]
            ),
            "".join(GRAPH.items[row] for row in answers[[n]].indices),
            counts[n],
        )
        for n in range(len(replay))
    ]


def test_each_step_is_asked_with_all_that_came_before_it():
    assert cases(Replay.of(GRAPH, LATER, False)) == [("ab", "c", 1), ("a", "b", 1)]


def test_repeats_are_wanted_where_allowed_and_unknown_items_are_misses():
    assert cases(Replay.of(GRAPH, LATER, True, "any")) == [
        ("ab", "c", 1),
        ("abc", "a", 2),
        ("abca", "c", 1),
        ("a", "b", 1),
    ]


def evaluated(capsys, *flags):
    with pytest.raises(SystemExit) as exit:
        main(["evaluate", *map(str, flags), "--json"])
    out, err = capsys.readouterr()
    return err if exit.value.code else {row["method"]: row for row in json.loads(out)["results"]}


def test_evaluate_replays_a_log_as_a_server_would_meet_it(tmp_path, capsys):
    log = write_csv(routes(), tmp_path / "log.csv")
    flags = log, "--method", "auto:budget=0", "--include-seen"
    at_once, replayed = evaluated(capsys, *flags), evaluated(capsys, *flags, "--replay")
    assert list(replayed) == ["popularity", "own most bought", flags[2]]
    recalls = [rows[flags[2]]["metrics"]["recall@20"] for rows in (at_once, replayed)]
    assert recalls[1] > 1.5 * recalls[0]
    assert "--replay needs" in evaluated(capsys, log, "--replay", "--split", "random")
