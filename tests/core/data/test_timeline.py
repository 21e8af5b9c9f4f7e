"""No handful of events moves the log's clock."""

from functools import cache

import numpy as np
import pytest

import nearkin
from logs import START, log_of, planted, rows_of
from methods import Svd
from nearkin.data.timeline import on_timeline, stray_times
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion

DAY, YEAR = 86_400, 365 * 86_400
ROWS = rows_of(planted(timed=True))
STRAYS = {
    "a click on last year's export": [START + YEAR],
    "a mistyped year": [START + 200 * YEAR],
    "milliseconds": [1000 * START],
    "an unset time": [0],
    "a few of each": [0, 1, START + YEAR, START + 2 * YEAR, START + 2 * YEAR + 60],
}
each_stray = pytest.mark.parametrize("strays", STRAYS.values(), ids=STRAYS)


def with_strays(times, rows=ROWS):
    return log_of(*rows, *(("tester", f"i{n}", 1, time) for n, time in enumerate(times)))


def test_an_ordinary_log_keeps_its_times():
    times = np.array([row[3] for row in ROWS])
    assert np.array_equal(on_timeline(times), times)
    assert stray_times(times) is None
    monthly = START + np.repeat(np.arange(12), 50) * 30.0 * DAY
    assert np.array_equal(on_timeline(monthly), monthly)


@each_stray
def test_strays_keep_their_order_and_move_neither_end(strays):
    times = with_strays(strays).time
    moved = on_timeline(times)
    assert np.array_equal(np.argsort(moved, kind="stable"), np.argsort(times, kind="stable"))
    assert np.array_equal(moved[: len(ROWS)], times[: len(ROWS)])
    assert START - DAY < moved.min() < moved.max() < START + 91 * DAY
    assert stray_times(times).startswith(f"{len(strays)} of the events")


@cache
def clean():
    return nearkin.train(log_of(*ROWS), "spectral", threads=1, trend=1, history_days=20, dim=8)


@each_stray
def test_strays_leave_the_lists_nearly_as_they_were(strays):
    options = dict(clean().manifest.options)
    model = nearkin.train(with_strays(strays), "spectral", threads=1, **options)
    lists = ([set(m.recommend(f"u{n}").items) for m in (model, clean())] for n in range(100))
    assert np.mean([len(new & old) / 10 for new, old in lists]) > 0.93
    assert "dated far outside the rest" in model.manifest.warnings[0]


@each_stray
def test_windows_and_decay_count_from_the_true_end(strays):
    registry = nearkin.plugin.registry.Registry()
    window = registry.transforms["window"].configure({"days": 30})
    decay = registry.transforms["decay"].configure({})
    log, strayed = log_of(*ROWS), with_strays(strays)
    assert len(window.apply(strayed)) == pytest.approx(len(window.apply(log)), abs=15)
    assert np.allclose(decay.apply(strayed).weight[: len(log)], decay.apply(log).weight, rtol=0.02)


def test_an_unset_time_does_not_make_a_moving_window_look_lost():
    later = [(*row[:3], row[3] + 90 * DAY) for row in rows_of(planted(timed=True, seed=1))]
    window = [row for row in ROWS + later if 70 * DAY <= row[3] - START < 160 * DAY]
    new, live = (nearkin.train(log, Svd()) for log in (with_strays([0], window), log_of(*ROWS)))
    assert Gate(max_fall=100).objections(new, LiveVersion(1, live.manifest, live)) == ()
