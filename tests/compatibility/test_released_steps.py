"""Steps that commit c469047 stored are kept, and their scores are read by today's rules."""

import os
import sys

import pytest

import trialtree
from tests.end_to_end.terminal import Terminal
from tests.steps.scripts import Scripts

SWEEP = r"""
steps:
  train: {run: "python train.py {seed} {out}", metrics: 'loss (?P<loss>\S+)'}
  test: python test.py {train} {out}
seeds: [1, 2]
"""
TRAIN = """
print("loss 3", "acc 0.5", sep="\\r"), print("loss", words[0])
(out / "weights").write_text(words[0])
"""


@pytest.mark.slow
def test_steps_are_kept_with_their_scores_curves_and_output(unpacked, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    scripts = Scripts(tmp_path / "project", tmp_path / "home")
    scripts.write(
        SWEEP, train=TRAIN, test='score(f1=10 * int(Path(words[0], "weights").read_text()))'
    )
    unpacked("c469047").run("run_steps.py", cwd=scripts.path)
    run = Terminal(scripts.path, {"TRIALTREE_HOME": scripts.home})
    before = trialtree.results("s", home=scripts.home)[["f1", "train/loss"]]
    assert before.values.tolist() == [[10, 1], [20, 2]] and "trialtree keep" in scripts.plan()

    assert run("keep", "s.yaml", "--json").json["stages"] == 4
    again = scripts.sweep()
    assert again.executed == {}
    for seed, record in enumerate(again.records.values(), 1):
        assert record.metrics == {"f1": 10 * seed, "train/loss": seed}
        assert [point.value for point in record.points if point.name == "train/loss"] == [3, seed]
    assert "acc 0.5" in run("logs", "s", "--only=seed=1").out
    assert trialtree.results("s@1", home=scripts.home)[["f1", "train/loss"]].equals(before)
