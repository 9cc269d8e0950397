"""Tests of revisiting a sweep after its code was edited or deleted, or its libraries changed."""

import shutil
from dataclasses import replace

import pytest
import yaml

from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

METHOD = """\
import yaml

from lab.parts.offset import OFFSET
from trialtree import Blob, Config, Function, Prepared, log_artifact, stage


class Settings(Config):
    factor: int = 1
    bonus: Function | None = None

    def prepare(self, setup):
        text = (setup.data_dir / "base.txt").read_text()
        return Prepared(int(text), sources={"base": text})


@stage
def common(base: int) -> int:
    return yaml.safe_load(str(base)) + OFFSET


@stage
def fit(start: int, factor: int, bonus: Function | None, seed: int) -> int:
    return start + factor * seed + (bonus() if bonus else 0)


def run(config: Settings, seed: int, base: int):
    for task, lines in {"a": "x\\ny\\n", "b": "x" * seed + "\\n\\n"}.items():
        log_artifact(f"predictions/test/{task}.txt", lines)
        log_artifact(f"examples/test/{task}.json", [{"answers": ["x"], "weight": 3}] * 2)
    return {"test/score": fit(common(base), config.factor, config.bonus, seed)}
"""
FILES = {
    "code/lab/__init__.py": "from lab import unrelated",
    "code/lab/unrelated.py": "",
    "code/lab/method.py": METHOD,
    "code/lab/parts/offset.py": "OFFSET = 10  # not committed",
    "code/extra.py": "def bonus(): return 1000",
    "code/study.yaml": "trainable: lab.method:run\nseeds: [1, 2]\nresources: {gpus: 0}\n"
    "variants: {one: {}, two: {factor: 2, bonus: 'extra:bonus'}}",
    "data/base.txt": "100",
    "measures.py": "def exact(predictions, references):\n"
    "    return 50 * sum(p in r for p, r in zip(predictions, references))\n"
    "def weight(predictions, references, examples): return examples[0]['weight']\n"
    "def words(predictions, references): return 'good'\n"
    "def broken(predictions): return 0\n",
}
OLD = {("one", 1): 111, ("one", 2): 112, ("two", 1): 1112, ("two", 2): 1114}
THIRD = {("one", 3): 113, ("two", 3): 1116}
ADD = ("--set", "seeds=[1, 2, 3]")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIALTREE_DATA_DIR", str(tmp_path / "data"))
    return tmp_path


@pytest.fixture
def ran(run, lab):
    run("sweep", "code/study.yaml")
    return lab


def stored(name="study"):
    return StoredSweep.find(Store(".trialtree/store"), name)


def scores(name="study"):
    records = stored(name).records.values()
    return {(r.axes["variant"], r.axes["seed"]): r.metrics.get("test/score") for r in records}


def test_a_seed_can_be_added_after_the_code_is_deleted(run, ran):
    shutil.rmtree(ran / "code")
    assert run("plan", "study@last", *ADD, "--json").json["sweep"] == "study"
    done = run("sweep", "study@last", *ADD, "--json")
    assert done.json["executed_by_stage"] == {"lab.method:fit": 2}
    assert "112.00 ± 1.00 |" in done.err and "n=3 seeds" in done.err
    assert "Warning" not in done.err and done.json["notes"] == []
    assert scores() == OLD | THIRD
    assert run("sweep", "study@1", "--json").json["stages"]["executed"] == 0
    assert [v["seeds"] for v in run("versions", "study", "--json").json["versions"]] == [[1, 2, 3]]


def test_the_old_version_can_be_extended_after_a_run_with_new_code(run, ran):
    (ran / "code/lab/parts/offset.py").write_text("OFFSET = 20")
    run("sweep", "code/study.yaml")
    newer = {key: value + 10 for key, value in OLD.items()}
    assert scores() == scores("study@2") == newer
    run("gc", "--yes")
    done = run("sweep", "study@1", *ADD, "--only", "seed=3", "--json")
    assert done.json["executed_by_stage"] == {"lab.method:fit": 2}
    assert scores() == scores("study@1") == OLD | THIRD
    assert scores("study@2") == newer
    assert "Choose from: 1, 2, last" in run("sweep", "study@3", status=2).err
    run("gc", "--results", "study", "--yes")
    assert not any(path.is_file() for path in ran.glob(".trialtree/store/[bv]*/*/*"))


def test_the_function_of_a_variant_excluded_by_only_is_stored_too(run, lab):
    run("sweep", "code/study.yaml", "--only", "variant=one")
    shutil.rmtree(lab / "code")
    run("sweep", "study@last")
    assert scores() == OLD


def test_trials_of_an_edited_function_remain_only_in_the_old_version(run, ran):
    (ran / "code/extra.py").write_text("def bonus(): return 2000")
    run("sweep", "code/study.yaml", "--only", "variant=one")
    assert {variant for variant, _ in scores()} == {"one"}
    assert scores("study@1") == OLD


def test_changed_libraries_are_reported_and_retrain_nothing(run, lab, monkeypatch):
    with monkeypatch.context() as then:
        (metadata := lab / "old/PyYAML-0.1.dist-info/METADATA").parent.mkdir(parents=True)
        metadata.write_text("Name: PyYAML\nVersion: 0.1")
        then.setenv("PYTHONPATH", str(lab / "old"))
        run("sweep", "code/study.yaml")
    sweep = stored()
    libraries = sweep.record.libraries | {"left-pad": "1.0"}
    sweep.store.put_sweep(replace(sweep.record, libraries=libraries))

    done = run("sweep", "study@last", *ADD, "--json")
    change = f"PyYAML {yaml.__version__} (was 0.1)"
    assert f"{change}, left-pad missing (was 1.0)" in done.err
    assert done.json["executed_by_stage"] == {"lab.method:common": 1, "lab.method:fit": 2}
    assert scores() == OLD | THIRD
    note = f"Trials added later (seed 3) ran the same code, but with {change}."
    assert stored().record.notes == [note]
    again = run("sweep", "study@last", "--json").json
    assert (again["stages"]["executed"], again["notes"]) == (0, [note])


def test_changed_data_is_refused(run, ran):
    (ran / "data/base.txt").write_text("200")
    assert "base has changed" in run("sweep", "study@last", *ADD, "--only=seed=3", status=2).err
    assert scores() == OLD


def test_the_source_is_written_out_and_is_the_same_sweep(run, ran):
    shutil.rmtree(ran / "code")
    run("source", "study", "--output", "old")
    for name, text in FILES.items():
        if name.startswith("code/") and name.endswith(".py"):
            assert (ran / "old" / name.removeprefix("code/")).read_text() == text
    assert f"PyYAML=={yaml.__version__}\n" in (ran / "old/requirements.txt").read_text()
    assert run("sweep", "old/study.yaml", "--json").json["stages"]["executed"] == 0
    assert "exists already" in run("source", "study", "--output", "data", status=2).err
    assert [path.name for path in (ran / "data").iterdir()] == ["base.txt"]


def test_rescoring_needs_only_the_store(run, ran):
    shutil.rmtree(ran / "code")
    shutil.rmtree(ran / "data")
    trials = run("rescore", "study", "--metric", "measures:exact", "--json").json["trials"]
    assert [trial["metrics"] for trial in trials[:2]] == [
        {"test/exact": 50, "test/exact/a": 50, "test/exact/b": 50},
        {"test/exact": 25, "test/exact/a": 50, "test/exact/b": 0},
    ]
    assert "37.50 ± 17.68" in run("rescore", "study", "--metric", "measures:exact").out
    assert all(list(r.metrics) == ["test/score"] for r in stored().records.values())

    run("rescore", "study", "--metric", "measures:exact", "--name", "new", "--save")
    run("rescore", "study", "--metric=measures:weight", "--name=new", "--task=a", "--save")
    first = next(iter(stored().records.values()))
    assert first.metrics == {"test/score": 111, "test/new": 3}


def test_a_bad_metric_is_explained_and_changes_no_score(run, ran):
    for options, cause in [
        (["--metric=measures:words"], "one finite number, but returned 'good' on test/a"),
        (["--metric=measures:broken"], "It is called as (predictions"),
        (["--metric=measures:absent"], "has no 'absent'"),
        (["--metric=measures.py"], "must have the form package.module:function"),
        (["--metric=measures:exact", "--task=c"], "Choose from: a, b"),
        (["--metric=measures:exact", "--name=score"], "a metric 'score' of their own"),
    ]:
        assert cause in run("rescore", "study", "--save", *options, status=2).err
    assert scores() == OLD
    assert "didn't call `keep_model`" in (
        run("generate", "study", "x", "--only=variant=one", "--only=seed=1", status=2).err
    )
