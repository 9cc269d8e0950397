"""The store's record of the seeds that were looked at, and what a sweep prints at its end."""

import shlex

import pytest
from pytest import approx
from scipy.stats import ttest_1samp

from trialtree.store.store import Store

METHOD = """\
import os
from trialtree import Config

class Settings(Config):
    part: bool = True

def run(config: Settings, seed: int):
    if seed == 5 and os.path.exists("broken"):
        raise ValueError("out of memory")
    return {{"score": seed + config.part * {leads}[(seed - 1) % {count}]}}
"""
FILE = """\
trainable: method:run
ablate: {part: false}
seeds: [1, 2, 3]
claims: {It helps: {better: full}}
"""
UNCLEAR, CLEAR = [1, 3, 5, 3.2, 2.9, 3.1, 3, 2.8], [3, 3.5, 4, 1, 5, -0.5]


@pytest.fixture
def study(run):
    def write(leads):
        (run.folder / "method.py").write_text(METHOD.format(leads=leads, count=len(leads)))

    (run.folder / "s.yaml").write_text(FILE)
    return write


def listing(seeds):
    return ["sweep", "s.yaml", "--set", f"seeds={list(range(1, seeds + 1))}"]


def judged(run):
    """Return the verdict, its evidence and the p-value of the difference."""
    tables = {table["kind"]: table for table in run("report", "s", "--json").json["tables"]}
    row = dict(zip(tables["differences"]["columns"], *tables["differences"]["rows"], strict=True))
    return *tables["claims"]["rows"][0][1:], row["p"]


def test_seeds_that_are_listed_after_a_look_get_a_stricter_test(run, study):
    study(UNCLEAR)
    run(*listing(3))
    assert judged(run)[::2] == ("inconclusive", approx(ttest_1samp(UNCLEAR[:3], 0).pvalue))
    assert "5 seeds, allowing for 1 earlier look" in run(*listing(5)).out
    before = judged(run)
    assert before[0] == "inconclusive" and ttest_1samp(UNCLEAR[:5], 0).pvalue < 0.01
    run(*listing(5))
    assert judged(run) == before
    assert [
        len(look.trials) for look in Store(run.folder / ".trialtree/store").sweeps()[0].looks
    ] == [6, 4]


def test_an_edit_that_changes_no_score_is_no_fresh_start(run, study):
    study(UNCLEAR)
    run(*listing(3))
    study([*UNCLEAR, 0])
    assert "allowing for 1 earlier look" in run(*listing(5)).out


def test_two_seeds_or_a_failed_command_use_up_no_look(run, study):
    study(UNCLEAR)
    run(*listing(2))
    (run.folder / "broken").touch()
    run(*listing(5), status=1)
    (run.folder / "broken").unlink()
    run(*listing(5))
    assert judged(run)[::2] == ("supported", approx(ttest_1samp(UNCLEAR[:5], 0).pvalue))


def test_a_verdict_stands_through_a_failure_more_seeds_and_rounds(run, study):
    study(CLEAR)
    run(*listing(3))
    (run.folder / "broken").touch()
    assert "incomplete: 2 failed" in run(*listing(6), status=1).out
    assert judged(run)[0] == "supported"
    (run.folder / "broken").unlink()
    run("sweep", "s.yaml", "--set", "seeds={min: 6, max: 12}")
    assert judged(run)[::2] == ("supported", approx(ttest_1samp(CLEAR[:3], 0).pvalue))


def test_the_one_advised_command_decides_the_claim_within_its_cost(run, study):
    study(UNCLEAR)
    first = run("sweep", "s.yaml", "--set", "seeds=[9, 2, 3]")
    assert len(first.out.split("\n")) < 18 and "interval" not in first.out
    assert not {"profiles", "Price", "GPU-hours"} & set(first.err.replace(",", " ").split())
    [line] = [line for line in first.err.split("\n") if "trialtree " in line]
    most = int(line.partition("at most ")[2].split()[0])
    more = run(*shlex.split(line.partition("trialtree ")[2]), "--json").json
    assert 6 < len(more["trials"]) <= 6 + most and more["plan"]["trials"]["stored"] == 6
    assert judged(run)[0] == "supported"


def test_a_claim_counts_the_earlier_versions_that_could_test_it(run, study):
    for leads, seeds in [(UNCLEAR, 3), ([1, 2], 2), (CLEAR, 3)]:
        study(leads)
        printed = run(*listing(seeds)).out
    assert "1 earlier version of the sweep tested it too" in printed
    assert "hold for this test set" in printed
    assert judged(run)[::2] == ("supported", approx(ttest_1samp(CLEAR[:3], 0).pvalue))
