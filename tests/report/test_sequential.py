"""Seeded simulations of the verdicts' error rates and power, however seeds are added."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy.special import stdtr
from scipy.stats import ttest_1samp

from benchmarks.seeds import CLAIMS, MIX, fixed_seeds, saving, simulate
from benchmarks.verdicts import HABITS, collapsing, ever, normal, verdicts
from trialtree.report.stats import boundary, collapses, sequential
from trialtree.report.stats.sequential import Looks
from trialtree.sweep_file.seeds_spec import MAX_SEEDS, Rounds


def at_most_five_percent(sweeps):
    return 0.05 + 2 * math.sqrt(0.05 * 0.95 / sweeps)


@pytest.mark.parametrize(("most", "level"), [(4, 0.05), (12, 0.025), (40, 0.005)])
def test_the_boundary_has_its_level_although_repeating_a_t_test_does_not(most, level):
    looks, sweeps = Rounds(max=most).sizes, 60_000
    noise = np.random.default_rng(0).normal(size=(sweeps, most))
    p = [ttest_1samp(noise[:, :n], 0, axis=1, alternative="greater").pvalue for n in looks]
    smallest = np.min([own / (n / most) ** 2 for n, own in zip(looks, p, strict=True)], axis=0)
    error = 3 * math.sqrt(level / sweeps)
    assert np.mean(smallest < boundary.nominal_level(level, looks)) == approx(level, abs=error)
    assert np.mean(np.min(p, axis=0) < level) > 1.4 * level


def test_the_open_boundary_holds_if_every_number_of_seeds_is_a_look():
    noise, n = np.random.default_rng(0).normal(size=(20_000, MAX_SEEDS)), np.arange(3, 201)
    mean, spread = (each[:, 2:] for each in collapses.running_mean_and_spread(noise))
    t = abs(mean) / spread * np.sqrt(n)
    p = stdtr(n - 1, -t, where=t > 2, out=np.ones_like(t))
    smallest = (p / [boundary.open_share(each) for each in n]).min(axis=1)
    for level in (0.02, 0.005, 0.001):
        rate = np.mean(smallest < boundary.open_nominal_level(level)) / 2
        assert 0.6 * level < rate < level + 2 * math.sqrt(level / 40_000)


@pytest.mark.slow
@pytest.mark.parametrize("commands", HABITS.values(), ids=HABITS)
def test_adding_seeds_keeps_wrong_verdicts_at_five_in_a_hundred(commands):
    found = verdicts(normal(20_000), commands)
    at_first = ever(verdicts(normal(20_000), commands[:1]), 1, -1)
    assert 0.03 < ever(found, 1, -1) <= 0.05
    assert 0 < ever(found, 1, -1) - at_first <= 0.002


@pytest.mark.slow
@pytest.mark.parametrize("commands", HABITS.values(), ids=HABITS)
@pytest.mark.parametrize(
    ("lead", "is_equality", "wrong"), [(1, False, -1), (2, True, 1), (0.1, True, -1)]
)
def test_so_it_does_for_a_lead_that_equals_the_margin(commands, lead, is_equality, wrong):
    found = verdicts(normal(2000, lead), commands, is_equality, margin=lead)
    assert 0 < ever(found, wrong) <= at_most_five_percent(2000)


@pytest.mark.slow
@pytest.mark.parametrize("commands", HABITS.values(), ids=HABITS)
def test_further_seeds_decide_claims_and_reopen_none(commands):
    found = np.array(list(verdicts(normal(2000, 1.5), commands).values()))
    assert (np.diff(found, axis=0) >= 0).all()
    assert found[-1].mean() > ever(verdicts(normal(2000, 1.5), commands[:1]), 1) + 0.05


@pytest.mark.parametrize("seeds", [3, 5, 12])
def test_one_look_at_listed_seeds_is_the_ordinary_t_test(seeds):
    leads = normal(20_000, 3.5 / math.sqrt(seeds))[:, :seeds]
    theirs = ttest_1samp(leads, 0, axis=1, alternative="greater").pvalue
    np.testing.assert_allclose(sequential.p_above(leads, 0, Looks((seeds,))), theirs, rtol=1e-6)
    assert ever(verdicts(leads, [seeds]), 1) > np.mean(theirs < 0.025) - 0.016


def test_repeated_intervals_hold_at_every_look():
    looks, missed = Looks(Rounds(max=6).sizes, (9, 12)), 0
    for sample in normal(400, 2).tolist():
        tests = [sequential.t_test(sample[:n], looks) for n in looks.within(12)]
        missed += not all(test.low < 2 < test.high for test in tests)
    assert 0.01 < missed / 400 <= at_most_five_percent(400)


@pytest.mark.slow
@pytest.mark.parametrize(("most", "false", "power"), [(12, 0.26, 0.78), (20, 0.18, 0.95)])
def test_early_rounds_allow_for_seeds_that_collapse(monkeypatch, most, false, power):
    rounds = [Rounds(max=most)]
    assert ever(verdicts(collapsing(4000), rounds), 1) < false
    assert ever(verdicts(normal(4000, 1), rounds), 1) > power
    monkeypatch.setattr(sequential, "EARLY_LEAD", 0)
    assert ever(verdicts(collapsing(4000), rounds), 1) > 0.29


def test_a_verdict_falls_if_later_seeds_collapse():
    found = verdicts(collapsing(4000), [5, 20])
    assert np.mean(found[20] == 1) < 0.6 * np.mean(found[5] == 1)


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "orders"), [({"max": 6}, 3), ([1, 2, 3], 4)])
def test_orders_that_share_a_seed_do_not_inflate_the_error_rate(seeds, orders):
    rates = simulate({"other": 0}, {"It": {"better": "full"}}, seeds, 300, orders, 0.9).rates
    assert 0 < 1 - rates["It", "inconclusive"] / 300 <= at_most_five_percent(300)


@pytest.mark.slow
def test_rounds_need_fewer_trials_than_listed_seeds_of_the_same_power():
    power, trials, fixed = saving(most=30, sweeps=100)
    assert power > 0.95 and trials < 0.95 * fixed


@pytest.mark.slow
def test_the_benchmarks_fixed_design_has_the_power_that_it_assumes():
    seeds = math.ceil(fixed_seeds(0.7))
    found = simulate(MIX, CLAIMS, list(range(1, seeds + 1)), 400).rates["small", "supported"]
    assert found / 400 == approx(0.73, abs=0.06)
