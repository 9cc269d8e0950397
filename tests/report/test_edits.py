"""The rules of `compare`, on simulated series of 100 edits."""

import math

import pytest

from benchmarks.edits import if_it_rose, referee, simulate
from trialtree.report.stats import edits


@pytest.mark.slow
def test_few_better_verdicts_are_false_and_most_gains_are_found():
    tally = simulate(referee, gain=2, share=0.1, series=50)
    assert tally.false_share <= 0.05 < 0.3 < simulate(if_it_rose, 2, 0.1, 50).false_share
    assert tally.found / tally.gains >= 0.7 and tally.runs / tally.edits <= 4


@pytest.mark.slow
def test_a_series_in_which_no_edit_helps_rarely_has_a_better_verdict():
    assert simulate(referee, gain=0, share=0, series=100).false_share <= 0.05


def test_the_levels_of_a_series_without_gains_add_up_to_the_error_rate():
    assert 0.049 < sum(edits.level(n, 0) for n in range(10_000)) <= 0.05


def test_equal_differences_need_all_seeds():
    old = [float(seed) for seed in range(12)]
    verdicts = [edits.confirm(old[:n], [v + 1 for v in old[:n]], 0.002) for n in (3, 8, 12)]
    assert [found.verdict for found in verdicts] == [None, None, "better"]


def test_a_diverged_run_is_worse():
    assert edits.screen(math.nan, {1: 1, 2: 2, 3: 3}, []).verdict == "worse"
    assert edits.confirm([1, 2, 3], [9, 9, math.nan], 0.002).verdict == "worse"
