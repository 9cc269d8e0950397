"""Records that a later version of trialtree wrote are left alone, and the user is told."""

import json
import warnings

import optuna
import pytest

from tests.end_to_end.terminal import Terminal
from tests.harness import inline
from tests.report.made import run_report, store_sweep
from trialtree import Blob, cli
from trialtree.errors import NewerRecordError
from trialtree.search import study_backup
from trialtree.store import checkpoints
from trialtree.store.records import StageRecord, TrialRecord, Workload
from trialtree.store.store import Store
from trialtree.store.timings import Timings

NEWER = "was written by a newer version of trialtree"
CHANGES = {
    "a new field": lambda record: record | {"not_yet_known": {}},
    "a renamed field": lambda record: {f"{key}_2": value for key, value in record.items()},
    "another shape": lambda record: [2, record],
}


def rewrite(store, folder, change):
    for entry in list(store.files.list(folder)):
        store.write(entry.name, change(json.loads(store.files.read(entry.name))["record"]))


def contents(store):
    return {path: path.read_bytes() for path in store.files.root.rglob("*") if path.is_file()}


def run(capsys, home, *arguments):
    with pytest.raises(SystemExit) as ended:
        cli.main([*arguments, "--home", str(home)])
    return ended.value.code, *capsys.readouterr()


@pytest.mark.filterwarnings(f"ignore:.*{NEWER}")
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("folder", ["sweeps", "versions", "trials", "stages"])
def test_gc_refuses_and_deletes_nothing(tmp_path, capsys, folder, change):
    store = store_sweep(tmp_path, {}, lambda **_: {"score": 1.0}).store
    store.commit_stage("key", StageRecord("m:f", None, {}, [], 1.0))
    store.put_blobs([Blob.stored(f"{'0' * 64}.safetensors", lambda: b"only they name it")])
    rewrite(store, folder, change)
    before = contents(store)
    status, _, error = run(capsys, tmp_path, "gc", "--yes", "--unfinished")
    assert status == 1 and NEWER in error and contents(store) == before


@pytest.mark.parametrize("folder", ["sweeps", "trials"])
def test_the_other_sweeps_stay_readable(tmp_path, capsys, folder):
    store = store_sweep(tmp_path, {}, lambda **_: {"score": 1.0}, name="newer").store
    rewrite(store, folder, CHANGES["a new field"])
    store_sweep(tmp_path, {}, lambda **_: {"score": 2.0}, name="ours")
    before = contents(store)
    with pytest.warns(match=NEWER):
        status, out, _ = run(capsys, tmp_path, "status", "--json")
    assert status == 0 and [sweep["sweep"] for sweep in json.loads(out)["sweeps"]] == ["ours"]
    with warnings.catch_warnings(action="ignore"):
        assert NEWER in run_report(capsys, tmp_path, "newer", status=1)
    assert contents(store) == before


def test_a_sweep_file_with_a_newer_key_is_not_blamed_on_the_user(tmp_path, capsys):
    store = store_sweep(tmp_path, {}, lambda **_: {"score": 1.0}).store
    rewrite(store, "sweeps", lambda record: record | {"spec": record["spec"] | {"later": 1}})
    assert NEWER in run_report(capsys, tmp_path, "made", status=1)


def test_a_newer_result_is_neither_recomputed_nor_replaced(toy, tmp_path):
    inline(toy, tmp_path, "seeds=[1]")
    rewrite(store := Store(tmp_path / "store"), "stages", CHANGES["a new field"])
    rewrite(store, "trials", CHANGES["a new field"])
    before = contents(store)
    with pytest.raises(NewerRecordError):
        inline(toy, tmp_path, "seeds=[1]")
    assert contents(store) == before


def test_the_next_version_passes_over_a_newer_one(tmp_path):
    store = Store(tmp_path)
    store.write("versions/name/3.json", {"later": True})
    assert (store.next_version("name"), store.next_version("other")) == (4, 1)


def test_newer_timings_only_cost_the_estimate(tmp_path):
    store = Store(tmp_path)
    store.write("timings/m.f.json", {"later": True})
    before, timings = contents(store), Timings(store)
    with pytest.warns(match=NEWER):
        timings.add({"key": StageRecord("m:f", None, {}, [], 1.0, load=Workload("kind", 1.0))})
        assert timings.of("m:f") == []
    assert contents(store) == before


@pytest.mark.slow
@pytest.mark.filterwarnings(f"ignore:.*{NEWER}")
@pytest.mark.parametrize("name", ["toy.yaml", "toy@last"])
def test_a_sweep_with_a_newer_key_is_not_overwritten(toy, tmp_path, name):
    terminal = Terminal(tmp_path, {})
    terminal("sweep", "toy.yaml", "--only=seed=1")
    store = Store(tmp_path / ".trialtree/store")
    rewrite(store, "sweeps", lambda record: record | {"spec": record["spec"] | {"later": 1}})
    [entry] = store.files.list("sweeps")
    before = store.files.read(entry.name)
    assert NEWER in terminal("sweep", name, status=1).err
    assert store.files.read(entry.name) == before


def test_no_write_replaces_a_newer_trial_study_or_checkpoint(tmp_path):
    store, study = Store(tmp_path), optuna.create_study(study_name="study")
    trial = TrialRecord({}, {}, {}, "finished")
    store.commit_trial("id", "version", trial)
    study_backup.save(store, study)
    rewrite(store, "trials", CHANGES["a new field"])
    rewrite(store, "studies", CHANGES["a new field"])
    store.write(f"checkpoints/{'0' * 64}/1/1-0.json", {"later": True})
    before = contents(store)
    with pytest.raises(NewerRecordError):
        store.commit_trial("id", "version", trial)
    with pytest.raises(NewerRecordError):
        study_backup.save(store, study)
    with pytest.raises(NewerRecordError):
        checkpoints.all_files(store)
    assert contents(store) == before
