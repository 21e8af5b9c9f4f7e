import json

import pytest

from logs import log_of, routes, write_csv
from nearkin import Graph
from nearkin.cli.app import main
from nearkin.evaluation.replay import Replay

GRAPH = Graph.of(log_of(("ann", "a", 1, 1), ("ann", "b", 1, 2), ("bob", "c", 1, 3)))
LATER = log_of(
    *[("ann", item, 1, time) for item, time in zip("cazc", (5, 6, 6, 9), strict=True)],
    *[("new", item, 1, time) for item, time in zip("zab", (4, 7, 8), strict=True)],
)


def cases(replay):
    """Each one's earlier held-out items, and its answers."""
    names = [*GRAPH.items, *replay.newcomers]
    return [
        tuple("".join(names[row] for row in rows) for rows in (replay.before(n).items, answers))
        for n, answers in enumerate(map(replay.answers, range(len(replay))))
    ]


def test_each_step_is_asked_with_all_that_came_before_it():
    replay = Replay.of(GRAPH, LATER, is_later=True)
    of_ann = [("", "c"), ("c", "az"), ("caz", "c")]
    assert cases(replay) == [*of_ann, ("", "z"), ("z", "a"), ("za", "b")]
    assert replay.positions().tolist() == [1, 2, 6, 0, 4, 5]


def test_repeats_and_users_without_a_trained_item_can_be_left_out():
    replay = Replay.of(GRAPH, LATER, is_later=True).without_repeats(goal=None)
    assert cases(replay.after_an_item(trained=True)) == [("", "c"), ("c", "z"), ("za", "b")]


def evaluated(capsys, *flags):
    with pytest.raises(SystemExit) as exit:
        main(["evaluate", *map(str, flags), "--json"])
    out, err = capsys.readouterr()
    return err if exit.value.code else {row["method"]: row for row in json.loads(out)["results"]}


def test_evaluate_replays_a_log_as_a_server_would_meet_it(tmp_path, capsys):
    log = write_csv(routes(), tmp_path / "log.csv")
    flags = log, "--method", "auto:budget=0", "--include-seen"
    at_once, replayed = evaluated(capsys, *flags), evaluated(capsys, *flags, "--replay")
    assert list(replayed) == ["popularity", "own most bought", "clicked lately", flags[2]]
    recalls = [rows[flags[2]]["metrics"]["recall@20"] for rows in (at_once, replayed)]
    assert recalls[1] > 1.5 * recalls[0]
    assert "--replay needs" in evaluated(capsys, log, "--replay", "--split", "random")
