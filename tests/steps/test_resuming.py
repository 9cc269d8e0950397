"""A step that was cut off finds its own partial output, if it asks to and its inputs hold."""

from unittest import mock

import pytest

from tests.harness import CutOff
from trialtree.execution.stage_context import StageContext

pytestmark = pytest.mark.slow

CODE = """
saved = out / "checkpoint"
start = int(saved.read_text()) if saved.exists() else 0
if not start:
    print("step 1 loss 9")
    Path("beside").write_text("7")
    saved.write_text(Path("data").read_text())
while not os.getenv("PYTEST_GO"):  # No launcher's variable is an input.
    time.sleep(0.1)
print("step 2 loss 8")
score(start=start, beside=int(Path("beside").read_text()))
"""
SWEEP = r"""
command:
  run: python t.py {n} {out}
  metrics: 'step (?P<step>\d) loss (?P<loss>\d)'
  resume: true
config: {n: 1}
"""


@pytest.fixture
def cut_off(scripts, monkeypatch):
    scripts.write(SWEEP, t=CODE).put("data", "5")
    with mock.patch.object(StageContext, "_emit_saved", side_effect=CutOff), pytest.raises(CutOff):
        scripts.sweep()
    monkeypatch.setenv("PYTEST_GO", "1")
    return scripts


def test_a_step_resumes_with_its_files_and_curves_and_no_other_step_gets_them(cut_off):
    assert cut_off.sweep("config.n=2").metrics["start"] == 0
    resumed = cut_off.sweep()
    assert (resumed.metrics["start"], resumed.metrics["beside"]) == (5, 7)
    assert resumed.curve("loss") == [(1, 9), (2, 8)]
    assert not [path for path in cut_off.home.glob("store/checkpoints/**/*") if path.is_file()]


@pytest.mark.parametrize(
    "edit", [("data", "5", "6"), ("t.py", "loss 8", "loss 7"), ("s.yaml", "true", "false")]
)
def test_a_step_starts_afresh_after_an_edit(cut_off, edit):
    cut_off.edit(*edit)
    assert cut_off.sweep().metrics["start"] == 0
