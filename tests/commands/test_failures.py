"""Tests of the rule by which a sweep stops early."""

import pytest

from trialtree.commands.failures import fail_alike
from trialtree.core.trial import Trial
from trialtree.errors import Failure
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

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


def test_a_stored_failure_keeps_its_parts_whatever_its_text_looks_like(tmp_path):
    text = 'stage fright\n  File "/a/b.py", line 3, in f\n    x\nValueError: no\nIt took 2 times.'
    record, store = TrialRecord({}, {}, {}), Store(tmp_path)
    record.fail(Failure(text, stage="fit", note="It ran out of memory 3 times."))
    store.commit_trial("a", "b", record)
    stored = store.trial("a", "b")
    assert stored.error == f"stage fit failed:\n{text}\nIt ran out of memory 3 times."
    cause = "ValueError: no It took 2 times. (/a/b.py:3)"
    assert stored.cause == f"stage fit failed: {cause} It ran out of memory 3 times."
    assert TrialRecord({}, {}, {}, error=text).cause == cause
