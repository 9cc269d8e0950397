"""A researcher's own task and own steps, from files outside the project."""

import json
import math
import random
import subprocess
import sys

import pytest

from tests.harness import ROOT, plan_of, sweep
from trainables.lifelong.scaling import checked_scale
from trainables.lifelong.stages.initialise import initialise
from trainables.lifelong.stages.select import Kept, select
from trialtree import Blob, Function, InputError
from trialtree.store.store import Store

FILES = {
    "my_measure.py": """
def overlap(new, old):
    assert new.representations.shape == (32, 64) and new.basis.shape[0] == 64
    return len(new.word_counts.keys() & old.word_counts.keys()) + 0.5
""",
    "my_steps.py": """
def reuse(selected, similarity, new):
    return dict.fromkeys(selected.values(), 9.0) | {new: -9.0}

def constant(ratio, completed_epochs):
    return 0.5 + completed_epochs
""",
    "my_metric.py": """
def first_word(predictions, references):
    hits = [p.split()[:1] == r[0].split()[:1] for p, r in zip(predictions, references)]
    return 1000 + 100 * sum(hits) / len(hits)
""",
    "mine.yaml": """
trainable: trainables.lifelong:run
config:
  tasks:
    pets:
      {train: pets.csv, input: pet, target: says, instruction: 'a ?', metric: my_metric:first_word}
  order: [res, pets]
  by_task: {pets: {epochs: 2}}
  model: tiny
  data: {train_rows: 48, eval_rows: 8, max_tokens: 32}
  reduction_factor: 4
  new_tokens: matched
  batch_size: 8
  expansion_epochs: 1
  epochs: 3
  lr: 1.0e-2
  n: 32
variants:
  acm: {method: acm}
  mine:
    {similarity: my_measure:overlap, initialization: my_steps:reuse, scaling: my_steps:constant}
resources: {gpus: 0}
""",
}


@pytest.fixture(autouse=True)
def fresh_imports(monkeypatch):
    """Unload the user's modules after each test, because all tests use the same file names."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


def write(folder):
    generator, sounds = random.Random(0), {"cat": "miaow", "dog": "woof", "cow": "moo"}
    pets = [generator.choice(list(sounds)) for _ in range(80)]
    rows = [f"{pet} number {i},{sounds[pet]}\n" for i, pet in enumerate(pets)]
    (folder / "pets.csv").write_text("pet,says\n" + "".join(rows))
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder / "mine.yaml"


RERUN = """
import json, sys
from tests.harness import inline
ran = inline(sys.argv[1], sys.argv[2])
print(json.dumps({n.split()[0]: [r.error, ran.executed(n)] for n, r in ran.records.items()}))
"""


@pytest.mark.slow
def test_an_own_similarity_on_an_own_task_against_acm_and_what_editing_it_reruns(
    warm_home, tmp_path
):
    file, home = write(tmp_path), warm_home()
    first = sweep(file, home)
    assert all(1000 <= trial["metrics"]["test/pets"] <= 1100 for trial in first["trials"])

    def curves():
        plan = plan_of(file, home)
        records = [Store(home / "store").trial(t.id, t.version) for t in plan.trials]
        return [{(p.name, p.step): p.value for p in r.points} if r else None for r in records]

    _, mine = curves()
    assert mine["similarity/pets/res", 0] == 0.5 and mine["reuse", 2] == 1
    etas = {step: value for (name, step), value in mine.items() if name.endswith("eta/res")}
    assert etas == {0: 0.5, 1: 1.5}

    def rerun_after(name, old, new):
        (tmp_path / name).write_text(FILES[name].replace(old, new))
        command = [sys.executable, "-c", RERUN, file, home]
        output = subprocess.check_output(command, cwd=ROOT, text=True)
        return json.loads(output.splitlines()[-1])

    edited = rerun_after("my_measure.py", "+ 0.5", "+ 0.25")
    assert edited == {"acm": [None, []], "mine": [None, ["2-pets/select"]]}
    assert curves()[1]["similarity/pets/res", 0] == 0.25
    for error, labels in rerun_after("my_metric.py", "1000", "20000").values():
        assert error is None and {label.split("/", 2)[2] for label in labels} == {"pets/score"}


@pytest.mark.slow
def test_a_trial_version_depends_only_on_the_functions_that_the_trial_uses(tmp_path):
    file = write(tmp_path)
    before = [trial.version for trial in plan_of(file, tmp_path).trials]
    (tmp_path / "my_measure.py").write_text(FILES["my_measure.py"].replace("0.5", "0.25"))
    after = [trial.version for trial in plan_of(file, tmp_path).trials]
    assert before[0] == after[0] and before[1] != after[1]


def test_over_long_examples_are_counted_before_training(tmp_path):
    file = write(tmp_path)
    with (tmp_path / "pets.csv").open("a") as rows:
        rows.write("cat " * 40 + ",miaow\n" + "dog," + "woof " * 40 + "\n")
    (tmp_path / "valid.csv").write_text("pet,says\ncow a,moo\n")
    (tmp_path / "test.csv").write_text("pet,says\ncow b,moo\n" + "cow " * 27 + ",moo\n")
    splits = [f"config.tasks.pets.{split}={split}.csv" for split in ("valid", "test")]
    notes = plan_of(file, tmp_path, *splits, "config.data={max_tokens: 32}").notes
    assert (
        "pets: 2 of 82 training, 0 of 1 validation and 1 of 2 test examples are cut to fit "
        "max_tokens 32."
    ) in notes


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("config.order=[res, pet]", "unknown task 'pet'. Choose from: .*pets"),
        ("config.tasks.res={train: a.csv, metric: em}", "the name 'res' is taken"),
        ("config.tasks={a.b: {train: a.csv, metric: em}}", "the name 'a.b' must start"),
        ("config.tasks.pets.train=gone.csv", "gone.csv"),
    ],
)
def test_a_bad_own_task_is_refused_by_name(tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        plan_of(write(tmp_path), tmp_path, setting)


def nonsense(*arguments):
    return math.nan


def test_a_step_that_returns_nonsense_is_named():
    own, counts = Function(f"{__name__}:nonsense"), Blob({"a": 1})
    for call in (
        lambda: select(own, "new", {"new": Kept(), "old": Kept()}, 1),
        lambda: initialise("new", counts, {"old": counts}, {"old": ("old@0",)}, own),
        lambda: checked_scale(own, 1.0, 0),
    ):
        with pytest.raises(ValueError, match=":nonsense returned nan"):
            call()
