import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from nearkin.experiments.counting import Counts
from nearkin.experiments.report import report
from nearkin.experiments.statistics import CappedSums, Sample, compare, has_ratio_mismatch
from nearkin.store.experiment import Arm, Experiment

HALVES = Experiment.new("e", [Arm("live", 50), Arm("popular", 50)])


def counts(users, **by_type):
    return Counts(users, users, users_by_type=by_type)


def winners(seed, rates, users, experiment=HALVES, looks=30):
    """The arms that a trial ever names, as its users come in."""
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(users // looks, [arm.share / 100 for arm in experiment.arms], looks)
    names = [arm.name for arm in experiment.arms]
    named = set()
    for row in np.dstack([sizes, rng.binomial(sizes, rates)]).cumsum(axis=0).tolist():
        counted = {name: counts(n, buy=k) for name, (n, k) in zip(names, row, strict=True)}
        named.add(report(experiment, counted).winner)
    return named - {None}


def test_equal_arms_seldom_name_a_winner_however_often_one_looks():
    assert sum(bool(winners(seed, 0.05, 80_000)) for seed in range(1000)) <= 50


def test_a_lift_from_5_to_6_in_a_hundred_is_found_with_40_000_users_an_arm():
    found = [winners(seed, [0.05, 0.06], 80_000, looks=1) for seed in range(200)]
    assert found.count({"popular"}) >= 180


def test_with_a_goal_no_other_type_decides():
    counted = {
        "live": counts(5000, buy=250, refund=50),
        "popular": counts(5000, buy=250, refund=500),
    }
    assert report(HALVES, counted).winner == "popular"
    assert report(replace(HALVES, goal="buy"), counted).winner is None
    assert "Did you mean buy?" in report(replace(HALVES, goal="buys"), counted).warnings[-1]


def test_a_small_arm_that_has_not_met_a_rare_event_yet_does_not_lose():
    uneven = Experiment.new("e", [Arm("live", 99), Arm("2", 1)])
    assert sum(bool(winners(seed, 0.001, 200_000, uneven)) for seed in range(100)) <= 5


def test_the_interval_ends_where_a_mixture_of_likelihood_ratios_reaches_20():
    users, values = 4000, np.random.default_rng(0).normal(3, 2, 4000)
    arm, base = (Sample(users, v.sum(), v @ v) for v in (values + 0.01, values))
    found = compare(arm, base)
    for ratio in 1 + found.low, 1 + found.high:
        z = (arm.mean - ratio * base.mean) / math.sqrt(values.var() * (1 + ratio**2) / users)
        prior = stats.norm(scale=math.sqrt(users / 500)).pdf

        def weighed(shift, z=z, prior=prior):
            return math.exp(shift * z - shift**2 / 2) * prior(shift)

        assert integrate.quad(weighed, -20, 20)[0] == pytest.approx(20, rel=0.01)


def test_the_interval_holds_the_true_lift_of_skewed_values_at_every_look():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(200):
        values = rng.lognormal(3, 1.5, (2, 6000)) * (rng.random((2, 6000)) < 0.2) * [[1.3], [1]]
        sums, squares = values.cumsum(axis=1), (values**2).cumsum(axis=1)
        looks = [
            compare(*(Sample(n + 1, sums[arm, n], squares[arm, n]) for arm in (0, 1)))
            for n in range(199, 6000, 200)
        ]
        missed += any(one.low is not None and not one.low <= 0.3 <= one.high for one in looks)
    assert missed <= 10


@pytest.mark.parametrize(
    ("arm", "base", "verdict"),
    [
        (Sample(0), Sample(0), "too early to tell"),
        (Sample(99, 99, 99), Sample(99), "too early to tell"),
        (Sample(1000), Sample(1000), "too early to tell"),
        (Sample(1000, 300, 300), Sample(1000), "better"),
        (Sample(1000, -300, 300), Sample(1000), "worse"),
        (Sample(1000, sum([0.1] * 1000), 9.99), Sample(1000, 100.0, 9.99), "too early to tell"),
    ],
)
def test_a_base_of_nothing_and_values_that_never_vary_are_judged_soberly(arm, base, verdict):
    found = compare(arm, base)
    assert found.verdict == verdict
    assert (found.lift is None) == (base.total == 0)


def test_sizes_that_do_not_fit_their_shares_are_noticed_and_name_no_winner():
    fair = np.random.default_rng(0).multinomial(1000, [0.9, 0.1], (500, 30)).cumsum(axis=1)
    assert (
        sum(any(has_ratio_mismatch(sizes, [90, 10]) for sizes in trial) for trial in fair.tolist())
        <= 2
    )
    assert has_ratio_mismatch([40, 0], [50, 50])
    found = report(HALVES, {"live": counts(20_000, buy=3000), "popular": counts(18_000, buy=900)})
    assert found.winner is None
    assert "do not fit their shares" in found.warnings[0]


def test_a_winner_is_better_by_some_measure_and_worse_by_none():
    def conclusion(other):
        found = report(HALVES, {"live": counts(5000, view=2000, buy=500), "popular": other})
        return found.winner, found.summary

    assert conclusion(counts(5000, view=2010, buy=490)) == (None, "It is too early to tell.")
    assert conclusion(counts(5000, view=2000, buy=200)) == (
        "live",
        "The live version wins. "
        "Against the live version, the popular list is worse in users with buy.",
    )
    assert conclusion(counts(5000, view=2000, buy=900))[0] == "popular"
    assert conclusion(counts(5000, view=3000, buy=200))[0] is None
    clicked = Counts(
        5000, users_by_type={"view": 2000, "buy": 500}, on_shown=CappedSums(2000, 2000)
    )
    assert conclusion(clicked)[0] is None


def test_an_arm_loses_no_more_than_all():
    found = compare(Sample(204, 20, 20), Sample(196, 78, 78), risk=0.025)
    assert found.low == -1
    assert -1 < found.lift < found.high < 0


def test_types_that_one_user_made_up_widen_no_interval():
    def interval(**made_up):
        counted = {"live": counts(5000, buy=500), "popular": counts(5000, buy=700, **made_up)}
        figure = report(HALVES, counted).arms[1].figures[0]
        return figure.measure, figure.low, figure.high

    assert interval(**{f"x{number}": 1 for number in range(50)}) == interval()


def test_users_are_dealt_by_the_shares_and_anew_for_each_experiment():
    first, second = (Experiment.new("e", [Arm("live", 80), Arm("1", 20)]) for _ in range(2))
    users = [str(number) for number in range(20_000)]
    small = [user for user in users if first.arm_of(user).name == "1"]
    assert len(small) == pytest.approx(4000, abs=350)
    assert sum(second.arm_of(user).name == "1" for user in small) == pytest.approx(800, abs=200)
