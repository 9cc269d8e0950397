"""`sweep --code` and `compare`, as the real commands in real git repositories."""

import json
import subprocess
import sys
import textwrap

import pytest

from tests.harness import InlineSession, plan_of
from tests.steps.scripts import Scripts
from trialtree.commands.compare import measure
from trialtree.errors import InputError
from trialtree.execution.trial_source import TrialSource
from trialtree.reuse import revision
from trialtree.store.gc import survey
from trialtree.store.store import Store
from trialtree.sweep_file.schema import SweepFile

TRAIN = """
import random
noise = random.Random(int(words[0]) + 0).gauss(0, 1)
score(valid_acc=50 + noise + float(Path(words[1], "base").read_text()), test_acc=12345 + noise)
"""
STEPS = """
steps:
  pretrain: python pretrain.py {seed} {out}
  train: python train.py {seed} {pretrain} {out}
seeds: [1, 2, 3]
"""
AUTHOR = ["-c", "user.name=t", "-c", "user.email=t@localhost"]


class Repository(Scripts):
    def commit(self):
        for words in (["init", "-q"], ["add", "-A"], [*AUTHOR, "commit", "-qm", "edit"]):
            revision.git(self.path, *words)
        return revision.git(self.path, "rev-parse", "HEAD").strip()

    def at(self, name="HEAD", sweep="s.yaml"):
        """Run the sweep of a revision in this process, and return its record and what ran."""
        with self._inside(), InlineSession(self.home) as session:
            with revision.at(revision.Revision.named(name, self.path)):
                plan = plan_of(sweep, self.home)
            state = session.run(plan, TrialSource(plan.trials))
        return state.records[plan.trials[0].id], len(state.executed)

    def run(self, *words, status=0):
        command = [sys.executable, "-m", "trialtree", *words, "--home", str(self.home), "--json"]
        done = subprocess.run(command, cwd=self.path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        self.printed = done.stdout + done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr

    def compare(self, *words, status=0):
        return self.run("compare", "s.yaml", "--debug", *words, status=status)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "project", tmp_path / "home")


@pytest.mark.slow
def test_steps_get_the_files_of_the_revision_and_the_data_of_the_working_tree(repo):
    code = """
    import gone.deep
    listed = len(os.listdir("parts"))
    score(v=gone.deep.X + listed + int(open("../beside").read()) + int(open("../data").read()) + 0)
    """
    repo.write("folder: sub\ncommand: python t.py {out}", **{"sub/t": code})
    for name, text in {"sub/gone/deep.py": "X = 1", "beside": "20", "sub/parts/a": ""}.items():
        repo.put(name, text)
    repo.put(".gitignore", "data")
    repo.put("data", "300")
    first = repo.commit()
    assert repo.sweep().metrics == {"v": 322}
    revision.git(repo.path, "rm", "-qr", "sub/gone")
    repo.edit("sub/t.py", "+ 0)", "+ 5000)")
    for name in ("beside", "sub/parts/b", "s.yaml"):
        repo.put(name, "7")
    repo.commit()
    record, executed = repo.at(first)
    assert (record.metrics, executed) == ({"v": 322}, 0)
    repo.put("data", "400")
    record, executed = repo.at(first)
    assert (record.metrics, executed, record.provenance["commit"]) == ({"v": 422}, 1, first)
    assert not revision.git(repo.path, "status", "--porcelain")


@pytest.mark.slow
def test_a_step_that_reads_the_working_tree_by_its_absolute_path_is_refused(repo):
    repo.write("command: python t.py {out}", t=f"score(v=int(open('{repo.path}/k').read()))")
    repo.put("k", "1")
    repo.commit()
    repo.put("k", "2")
    assert repo.sweep().metrics == {"v": 2}
    assert "was read from the working tree" in repo.at()[0].error


def test_a_trainable_gets_the_modules_of_the_revision(project, repo):
    project.write("import a, pkg.b\n@stage\ndef go(seed): return a.X + pkg.b.X", a_py="X = 1")
    project.put("pkg/b.py", "X = 10")
    repo.commit()
    assert project.sweep().values == [11]
    project.put("a.py", "X = 2")
    revision.git(repo.path, "rm", "-qr", "pkg")
    record, executed = repo.at()
    assert (record.metrics, executed) == ({"value": 11}, 0)


def test_a_trainable_never_mixes_a_revision_with_edited_files(project, repo):
    project.write("@stage\ndef go(seed): return int(open('k.txt').read())", k_txt="1")
    repo.commit()
    project.put("k.txt", "2")
    assert project.sweep().values == [2]
    assert "k.txt was read from the working tree" in repo.at()[0].error
    prepare = "def prepare(self, setup): return open('k.txt').read()"
    project.edit("t.py", "pass", prepare)
    repo.commit()
    project.put("k.txt", "3")
    with pytest.raises(InputError, match=r"k\.txt was read from the working tree"):
        repo.at()


def test_an_unknown_revision_is_refused(repo):
    repo.write("command: python t.py").commit()
    with pytest.raises(InputError, match="has no revision '--all'"):
        repo.at("--all")
    revision.git(repo.path, "mv", "s.yaml", "new.yaml")
    with pytest.raises(InputError, match=r"commit \w+ has no new\.yaml"):
        repo.at(sweep="new.yaml")


@pytest.mark.slow
def test_a_series_of_edits(repo):
    first = repo.write(STEPS, pretrain="(out / 'base').write_text('0')", train=TRAIN).commit()
    repo.edit("train.py", "import random", "import random  # For the noise.")
    found = repo.compare()
    assert (found["verdict"], found["cost"]["runs"]) == ("identical", 0)

    repo.run("sweep", "s.yaml", "--debug")
    repo.put("notes.md", "Nothing reads this.")
    revision.git(repo.path, "add", "notes.md")
    found = repo.compare()
    assert (found["verdict"], found["cost"]["stages"]) == ("identical", 0)

    repo.edit("train.py", "50 +", "20 +")
    found = repo.compare()
    assert (found["verdict"], found["effect"]) == ("worse", pytest.approx(-30))
    assert (found["cost"]["runs"], found["cost"]["stages"]) == (1, 1)

    repo.edit("train.py", "20 + noise", "55 + 1.01 * noise")
    stopped = repo.compare("--max-time", "0.001s", status=3)
    assert (stopped["verdict"], stopped["stopped_by"]) == ("undecided", "--max-time")
    found = repo.compare()
    assert found["verdict"] == "better" and found["interval"][0] < 5 < found["interval"][1]
    assert found["screening_seed"] not in found["fresh_seeds"]
    assert found["cost"]["stages"] == 1 + 3 * len(found["fresh_seeds"])
    repo.edit("train.py", "# For the noise.", "")
    again = repo.compare()
    assert (again["repeated"], again["try"], again["cost"]["runs"]) == (True, found["try"], 0)

    repo.commit()
    assert repo.run("sweep", "s.yaml", "--debug", "--code", first)["stages"]["executed"] == 0
    repo.edit("train.py", "int(words[0]) + 0).gauss(0, 1)", "7).gauss(30, 1)")
    repo.edit("train.py", "test_acc=", "seed=int(words[0]), test_acc=")
    lucky = repo.compare()
    assert lucky["verdict"] == "undecided" and "every seed" in lucky["reason"]
    assert not set(lucky["fresh_seeds"]) & set(found["fresh_seeds"])

    history = repo.run("compare", "s.yaml", "--history")
    assert [t["verdict"] for t in history["tries"]] == [
        "identical",
        "worse",
        "better",
        "undecided",
    ]
    assert "+score(valid_acc=55" in history["tries"][2]["diff"]
    assert all(t["mlflow_run_id"] for t in history["tries"])
    assert not any("1234" in str(t["score"])[:4] for t in history["tries"])
    with open(history["plot"], "rb") as plot:
        assert plot.read(4) == b"\x89PNG"

    revision.git(repo.path, "checkout", "train.py")
    final = repo.compare("--final")
    assert (final["verdict"], final["metric"], final["against"]) == ("no_gain", "test_acc", first)
    repo.edit("train.py", "12345", "12346")
    assert "has used the test data" in repo.compare("--final", status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("table: {metrics: [valid_f1]}", "changes the metric from valid_acc to valid_f1"),
        ("  metrics: 'acc (?P<valid_acc>.+)'", "changes how scores are read"),
    ],
)
def test_sides_that_are_scored_differently_are_refused(repo, added, message):
    sweep = "command:\n  run: python t.py {seed} {out}\n"
    repo.write(sweep, t="score(valid_acc=1, valid_f1=2)").commit()
    repo.put("s.yaml", sweep + added)
    assert message in repo.compare(status=2)


@pytest.mark.slow
def test_two_versions_of_a_trainable_are_compared_on_ray(project, repo):
    code = "import random\n@stage\ndef go(seed): return random.Random(seed).random() * 1"
    project.write(textwrap.dedent(code), s_yaml="trainable: t:run\ntable: {best: {value: lowest}}")
    repo.commit()
    project.edit("t.py", "* 1", "+ 100")
    found = repo.run("compare", "s.yaml", "--metric", "value")
    assert (found["verdict"], found["effect"]) == ("worse", pytest.approx(100))


@pytest.mark.slow
def test_an_edit_keeps_its_try_and_shows_no_secret(repo):
    repo.home = repo.path / ".trialtree"
    key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA1234567890abcdefghijklmnop\n"
    train = "print('test', 12345); score(val_acc=int(words[0]) + 9, test_acc=12345)"
    repo.write("command: python t.py {seed} {out}", t=train)
    repo.put("deploy", key + "-----END RSA PRIVATE KEY-----\n")
    repo.commit()
    repo.edit("t.py", "+ 9", "+ 8")
    repo.put("deploy", "")
    first = repo.compare()
    assert (first["verdict"], first["screening_seed"]) == ("no_gain", 2)
    assert "test 12345" not in repo.printed
    assert ".trialtree" not in revision.git(repo.path, "status", "--porcelain")
    store = Store(repo.home / "store")
    (entry,) = store.tries()
    assert "-----BEGIN" in entry.diff and "MIIE" not in entry.diff

    survey(store, results=["s"], unfinished=True).delete(store)
    assert not list(store.files.list("trials"))
    repo.put("s.yaml", "command: python t.py {seed} {out}\nseeds: [7, 8, 9]")
    revision.git(repo.path, *AUTHOR, "commit", "-qm", "seeds", "s.yaml")
    again = repo.compare()
    assert (again["repeated"], again["try"]) == (True, first["try"])


@pytest.mark.slow
def test_an_edit_that_git_cannot_see_is_not_called_identical(repo):
    repo.write("command: python -u t.py {seed} {out}").commit()
    repo.put("t.py", "import sys; print(sys.argv)")
    assert "Git does not track t.py" in repo.compare(status=2)


@pytest.mark.parametrize("names", [["accuracy"], ["accuracy", "pretrain/val_loss"]])
def test_the_default_metric_is_the_last_steps_on_validation_data(names):
    spec = SweepFile(steps={"pretrain": "python a.py", "train": "python b.py"})
    assert measure.chosen(spec, spec, [*names, "val_f1"], None) == ("val_f1", 1)
    assert measure.chosen(spec, spec, names, "accuracy") == ("accuracy", 1)
    with pytest.raises(InputError, match="--metric"):
        measure.chosen(spec, spec, names, None)
