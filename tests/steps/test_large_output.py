"""Large folders, long output and many checkpoints cost little, and change no result."""

import re

import pytest

from trialtree.core import redaction
from trialtree.reuse import supervision
from trialtree.steps.scoring.patterns import Patterns

pytestmark = pytest.mark.skipif(not supervision.is_available(), reason="needs the supervisor")

HANDOFF = """
steps:
  make: python make.py {out}
  use: python use.py {make}/model {how} {out}
config: {how: read}
"""
MAKE = "(out / 'model').write_text('12'); score(inode=(out / 'model').stat().st_ino)"
USE = """
import mmap
path, how = Path(words[0]), words[1]
inode, first = path.stat().st_ino, float(path.read_text())
if how == "move":
    path = path.rename(out / "model")
if how in ("append", "move"):
    with path.open("a") as file:
        file.write("3")
if how == "replace":
    path.write_text("123")
if how == "map":
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"9"
if how == "unseen":
    with open(f"/proc/self/fd/{os.open(path, os.O_RDONLY)}", "a") as file:
        file.write("3")
score(inode=inode, first=first, then=float(path.read_text()))
"""


@pytest.mark.slow
def test_later_steps_get_the_very_file_and_a_copy_when_they_write(scripts):
    scripts.write(HANDOFF, make=MAKE, use=USE)
    outcome = scripts.sweep("grid.how=[append, replace, map, move, read]")
    found = [record.metrics for record in outcome.records.values()]
    assert [(m["first"], m["then"]) for m in found] == [(12, n) for n in (123, 123, 92, 123, 12)]
    assert all(m["inode"] == m["make/inode"] for m in found)


@pytest.mark.slow
def test_a_write_that_the_supervisor_misses_fails_its_step_and_reaches_no_other(scripts):
    scripts.write(HANDOFF, make=MAKE, use=USE)
    unseen, read = scripts.sweep("grid.how=[unseen, read]").records.values()
    assert "model of an earlier step was changed" in unseen.error and read.metrics["first"] == 12


TRAINER = """
for step in range(1, 5):
    (folder := out / f"checkpoint-{step}").mkdir()
    (folder / "model.safetensors").write_text(f"{step}")
    (folder / "optimizer.pt").write_text(f"state {step}")
    state = {"best_model_checkpoint": str(out / "checkpoint-2"), "log_history": []}
    (folder / "trainer_state.json").write_text(json.dumps(state))
score(loss=1)
"""
READER = (
    "score(read=float(Path(words[0], f'checkpoint-{words[1]}/model.safetensors').read_text()))"
)


def test_gc_deletes_the_checkpoints_that_are_neither_last_nor_best_and_reruns_nothing(
    scripts, run
):
    steps = "steps: {train: 'python t.py {out}', use: 'python u.py {train} {n} {out}'}\n"
    scripts.write(steps + "grid: {n: [1]}", t=TRAINER, u=READER)
    run("sweep", "s.yaml")
    assert run("gc", "--yes", "--json").json["bytes"]["trainer_checkpoints"] == 2 + 3 * 7
    assert "Nothing to free" in run("gc").out
    assert run("sweep", "s.yaml", "--json").json["stages"]["executed"] == 0
    run("export", "s", "--output=../model")
    kept = (scripts.path.parent / "model/train").glob("*/[mo]*")
    assert sorted(path.read_text() for path in kept) == ["2", "4", "state 4"]

    outcome = scripts.sweep("grid.n=[2, 3]")
    best, deleted = outcome.records.values()
    assert outcome.executed == {"use": 1} and best.metrics["read"] == 2
    assert "checkpoint-3/model.safetensors, which gc has deleted" in deleted.error
    done = run("sweep", "s.yaml", "--set=grid.n=[3]", "--rerun=train", "--json")
    assert done.json["trials"][0]["metrics"]["read"] == 3


def test_gc_keeps_the_checkpoints_of_a_sweep_that_can_resume(scripts, run):
    steps = "steps: {train: 'python t.py {out}', use: 'python u.py {train} {n} {out}'}\n"
    scripts.write(steps + "grid: {n: [1, 9]}", t=TRAINER, u=READER)
    run("sweep", "s.yaml", status=1)
    assert not run("gc", "--json").json["bytes"]["trainer_checkpoints"]


@pytest.mark.parametrize(
    "pattern", ["losse?", "val|loss", "(?i)LOSS", r"lo\x73s", "(valid )?loss", "lossy{0,1}"]
)
def test_no_line_that_a_pattern_matches_is_skipped(pattern):
    text = f"{pattern} (?P<loss>\\d+)"
    assert re.search(text, "loss 3")
    assert [point.value for point in Patterns([text]).read("other\nloss 3\n")] == [3]


def test_output_is_masked_as_each_of_its_lines_would_be():
    secrets = ["api_key=a1b2c3d4e5f6g7", "at https://me:pass9word@host", "hf_" + "aB" * 17]
    secrets += ["r8_" + "a1B2" * 9, "AKIA" + "Q7" * 8]
    lines = [*(f"step {n} tokens {n * 7} train_samples_per_second" for n in range(50)), *secrets]
    expected = list(map(redaction.masked, lines))
    assert all("***" in line for line in expected[50:])
    assert redaction.masked_bytes("\r".join(lines).encode()).decode() == "\r".join(expected)
