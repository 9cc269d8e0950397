"""Tests of `gc`, `status` and `doctor`, on stores that real sweeps wrote."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness import InlineSession, plan_of
from trialtree import Blob, Config, InputError, keep_model, log_artifact, stage
from trialtree.cli import main
from trialtree.core.redaction import without_password
from trialtree.environment.ports import free_port
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.manifest import Manifest
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep


class Chain(Config):
    last: int = 1


@stage
def grow(weights: Blob | None, by: int) -> Blob:
    import torch

    if by < 0:
        raise ValueError("can't shrink")
    return Blob({"w": (weights.load()["w"] if weights else torch.zeros(1000)) + by})


def run(config: Chain, seed: int):
    final = grow(grow(None, seed), config.last)
    keep_model("nowhere", {"weights": final})
    log_artifact("predictions.txt", f"{seed} {config.last}")
    return {"sum": final.load()["w"].sum().item()}


@pytest.fixture
def run_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def sweep(name, *settings, only=()):
        (tmp_path / f"{name}.yaml").write_text("trainable: tests.commands.test_maintenance:run")
        plan = plan_of(tmp_path / f"{name}.yaml", tmp_path, *settings, only=only)
        with InlineSession(tmp_path) as session:
            return session.run(
                plan, TrialSource(plan.trials), None, Manifest(plan, session.claims)
            )

    return sweep


@pytest.fixture
def cli(tmp_path, capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments), "--home", str(tmp_path), "--json"])
        out, err = capsys.readouterr()
        assert end.value.code == status, err
        return json.loads(out) if out else err

    return call


def weights(home):
    """Return the value that each stored tensor is filled with."""
    store = Store(home / "store")
    return sorted(store.blob(p.name).load()["w"][0].item() for p in home.rglob("*.safetensors"))


@pytest.mark.slow
def test_gc_shows_then_frees_what_no_result_needs(run_sweep, cli, tmp_path):
    run_sweep("a", "seeds=[10, 20]")
    shown = cli("gc")
    assert weights(tmp_path) == [10, 11, 20, 21] and not shown["deleted"]
    assert 8000 < shown["bytes"]["intermediate_weights"] < 24000  # With their records.
    assert cli("gc", "--yes") == shown | {"deleted": True}
    assert weights(tmp_path) == [11, 21] and not any(cli("gc")["bytes"].values())
    assert run_sweep("a", "seeds=[10, 20]").stages["executed"] == 0
    more = run_sweep("a", "seeds=[10]", "variants={default: {}, other: {last: 2}}")
    assert more.stages["executed"] == 2 and not Store(tmp_path / "store").damaged()


@pytest.mark.slow
def test_gc_deletes_models_and_results_only_if_named_and_not_shared(run_sweep, cli, tmp_path):
    run_sweep("a", "seeds=[10, 20]")
    run_sweep("b", "seeds=[20, 30]")
    assert "Choose from: a, b" in cli("gc", "--models", "c", "--yes", status=2)
    cli("gc", "--models", "a", "--yes")
    assert (
        weights(tmp_path) == [21, 31] and run_sweep("a", "seeds=[10, 20]").stages["executed"] == 0
    )
    cli("gc", "--results", "b", "--yes")
    store = Store(tmp_path / "store")
    assert weights(tmp_path) == [] and len(list(tmp_path.glob("store/trials/*/*"))) == 2
    with pytest.raises(InputError, match="no sweep 'b'"):
        StoredSweep.find(store, "b")
    kept = StoredSweep.find(store, "a").records.values()
    assert [store.blob(r.artifacts["predictions.txt"]).load() for r in kept] == ["10 1", "20 1"]


def test_what_a_failed_trial_would_resume_from_stays_unless_asked(run_sweep, cli, tmp_path):
    run_sweep("a", "seeds=[10]", "config.last=-1")
    assert cli("gc", "--yes")["kept_for_unfinished"] > 4000 and weights(tmp_path) == [10]
    cli("gc", "--yes", "--unfinished")
    assert weights(tmp_path) == []


@pytest.mark.slow
def test_status_adds_up_the_commands_of_one_sweep(run_sweep, cli):
    assert "no store in" in cli("status", status=2)
    variants = "variants={good: {}, bad: {last: -1}}"
    for variant in ("bad", "good"):
        run_sweep("a", variants, "seeds=[1, 2]", only=[f"variant={variant}"])
    [sweep] = cli("status", "a")["sweeps"]
    assert sweep["trials"] == {"finished": 2, "failed": 2, "pruned": 0, "left": 0, "total": 4}
    assert sweep["state"] == "failed" and "can't shrink" in sweep["failures"][0]["cause"]
    assert "Did you mean 'a'" in cli("status", "aa", status=2)


@pytest.mark.slow
def test_doctor_names_each_problem_and_its_fix(cli, tmp_path, monkeypatch):
    def states(*arguments, status):
        return {c["name"]: c for c in cli("doctor", *arguments, status=status)["checks"]}

    healthy = states("dmea_ablations", "--profile", "demo", status=0)
    assert {"devices", "storage", "tracking", "data", "models", "java", "sweep"} < set(healthy)
    assert healthy["tracking"]["state"] == healthy["sweep"]["state"] == "ok"
    assert (healthy["java"]["state"] == "ok") == bool(shutil.which("java"))

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    unreachable = f"http://me:hunter2@127.0.0.1:{free_port()}"
    broken = states(
        "absent", "--store", Path(__file__) / "x", "--tracking-uri", unreachable, status=1
    )
    assert {n for n in broken if broken[n]["state"] == "failed"} == {
        "storage",
        "tracking",
        "sweep",
    }
    assert (
        "Not a directory" in broken["storage"]["found"] and "apt install" in broken["java"]["mend"]
    )
    assert "lacks e2e" in broken["data"]["found"] and "hunter2" not in json.dumps(broken)


def test_a_folder_that_cant_be_listed_stops_gc(run_sweep, cli, tmp_path, monkeypatch):
    run_sweep("a")
    scandir = os.scandir

    def failing(path):
        if Path(path).parent.name == "trials":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing)
        assert "Permission denied" in cli("gc", "--yes", status=1)
    assert weights(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    "uri",
    ["https://me:hunter2@h/x", "https://hunter2@h", "postgresql://h/d?user=u&password=hunter2"],
)
def test_each_place_for_a_password_in_a_uri_is_masked(uri):
    assert without_password(f"at {uri} now") == f"at {uri.replace('hunter2', '***')} now"


@pytest.mark.parametrize(
    "setting",
    [
        "config.hf_token=hunter2",
        "config.db.password=hunter2",
        "grid.source=['postgresql://me:hunter2@host/db']",
    ],
)
def test_a_credential_among_the_settings_is_refused_without_being_shown(run_sweep, setting):
    with pytest.raises(InputError, match="looks like a credential") as refusal:
        run_sweep("a", setting)
    assert "hunter2" not in str(refusal.value)
