"""Tests of the rule by which a sweep stops early."""

import pytest

from trialtree.commands.failures import fail_alike
from trialtree.core.trial import Trial
from trialtree.store.records import TrialRecord

TYPO, NAN, RANGE = "NameError: modle", "FloatingPointError: diverged", "ValueError: too large"


@pytest.mark.parametrize(
    ("variants", "errors", "is_search", "stops"),
    [
        ("abcd", [TYPO] * 3, False, True),
        ("abcd", [TYPO] * 2, False, False),
        ("abcd", [TYPO, TYPO, RANGE], False, False),
        ("abcd", [TYPO, TYPO, TYPO, None], False, False),
        ("aaabbb", [TYPO] * 3, False, False),
        ("aaabbb", [TYPO] * 4, False, True),
        ("abcd", [NAN] * 3, False, False),
        ("abcd", [RANGE] * 3, False, True),
        ("abcd", [RANGE] * 3, True, False),
        ("abcd", [TYPO] * 3, True, True),
    ],
)
def test_a_sweep_stops_only_if_the_rest_would_fail_too(variants, errors, is_search, stops):
    trials = {
        str(seed): Trial(str(seed), "", {"variant": variant, "seed": seed}, {}, None, {})
        for seed, variant in enumerate(variants)
    }
    records = {str(i): TrialRecord({}, {}, {}, error=error) for i, error in enumerate(errors)}
    assert fail_alike(trials, records, is_search=is_search) == stops
