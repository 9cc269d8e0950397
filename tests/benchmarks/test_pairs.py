"""The benchmarks run, and give a ratio only where both sides compute the same result."""

import json
from unittest.mock import Mock

import pytest
import torch

from benchmarks import dmea, paths, plain_gpt2
from benchmarks.__main__ import PAIRS, SWEEPS, main
from benchmarks.agreement import Comparison, same_text
from trainables.lifelong import losses

pytestmark = pytest.mark.slow


def run(capsys, key):
    status = main(["--json", "--tiny", "--batches", "1", "--rounds", "1", "--only", key])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("key", [key for key in PAIRS if key not in SWEEPS])
def test_both_sides_of_a_pair_agree(capsys, key):
    status, report = run(capsys, key)
    pair = report["pairs"][key]
    assert status == 0 and pair["agreement"]["error"] < 1e-4
    seconds = pair["baseline"]["round_seconds"] / pair["ours"]["round_seconds"]
    assert report["ratios"] == {key: pytest.approx(seconds)}
    assert pair["ours"]["peak_gib"] > 0.1 < pair["baseline"]["peak_gib"]
    assert 0 < pair["ours"]["gflop_per_round"] < pair["baseline"]["gflop_per_round"]


def test_a_sweep_and_its_baseline_in_ray_tune_give_the_same_scores(capsys):
    """The baseline's workers import `benchmarks`, which only the command's own path leads to."""
    status, report = run(capsys, "small_sweep")
    assert status == 0 and report["pairs"]["small_sweep"]["agreement"]["trials"] == 12


def test_a_different_gradient_gets_no_ratio(capsys, monkeypatch):
    monkeypatch.setattr(plain_gpt2, "ANS_WEIGHT", 1)
    status, report = run(capsys, "dmea_train")
    assert (status, report["ratios"]) == (1, {"dmea_train": None})


def test_a_pair_that_fails_loses_no_other_result(capsys, monkeypatch):
    costs = [{"round_seconds": seconds, "peak_gib": 1} for seconds in (1, 2)]
    monkeypatch.setitem(PAIRS, "sweep", lambda _: 1 / 0)
    monkeypatch.setitem(PAIRS, "search", lambda _: Comparison(*costs, {"error": 0}))
    assert main(["--json", "--tiny", "--only", "sweep", "search"]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ratios"] == {"sweep": None, "search": 2}
    assert "ZeroDivisionError" in printed.err


def test_a_different_text_gets_no_ratio(capsys, monkeypatch):
    monkeypatch.setattr(dmea.decoding, "_choose", lambda logits, *_: logits.argmin(-1))
    status, report = run(capsys, "generate")
    assert (status, report["ratios"]) == (1, {"generate": None})


def test_the_comparison_of_paths_takes_each_path_once_per_round(capsys, monkeypatch):
    packed = Mock(wraps=losses.folded_loss)
    monkeypatch.setattr(losses, "folded_loss", packed)
    paths.main(["--tiny", "--batches", "1", "--rounds", "1"])
    assert list(json.loads(capsys.readouterr().out)["paths"]) == list(paths.WORK)
    assert packed.call_count == 2  # The fast halves of the two comparisons that train.


def test_texts_may_diverge_only_at_a_tie():
    def compared(ours):
        logits = torch.tensor([1.0, 4.0, 4.0, 2.0])
        return same_text([[3], [3]], [[1, 1], ours], [[1, 1]] * 2, 0, lambda _: logits)

    assert compared([1, 1]) == {"error": 0, "same_rows": 1}
    assert compared([2, 3]) == {"error": 0, "same_rows": 0.5}
    assert compared([1, 3])["error"] == 0.5
    assert compared([1])["error"] == 0.75


def test_a_bad_option_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--rounds", "0"])
    assert "at least 1" in capsys.readouterr().err
