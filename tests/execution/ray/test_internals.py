"""Checks the uses of Ray's private code, which an upgrade of Ray may break, and Tune's trials."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from tests.harness import ROOT, InlineSession, plan_of
from trialtree.execution.ray import internals
from trialtree.execution.trial_source import TrialSource
from trialtree.sites.slurm.slurm_file import SlurmFile

TRAINABLE = """
from trialtree import Config, stage

class Settings(Config):
    rate: float = 0.0
    env: dict[str, list[int]] = {"grid_search": [1, 2]}

@stage
def double(rate: float) -> float:
    return 2 * rate

@stage(on="group", workers=2)
def together() -> int:
    return 0

def run(config: Settings, seed: int):
    return {"valid/score": double(config.rate) / (seed - 1), "done": together()}
"""


def test_only_one_module_imports_rays_private_code():
    private = re.compile(r"^\s*(from|import) ray\S*(\._|\.v2\b|\.execution\b|.* import _)", re.M)
    files = [
        path for path in (ROOT / "trialtree").rglob("*.py") if private.search(path.read_text())
    ]
    assert files == [Path(internals.__file__)]


def reused(method, starting, is_last=False):
    trial, controller = mock.Mock(), mock.Mock(_resetting_trials=set())
    controller._search_alg.is_finished.return_value = is_last
    free = controller._actor_cache.pop_cached_object.return_value
    controller._actor_manager = SimpleNamespace(_live_actors_to_ray_actors_resources={free: [0]})
    controller._trial_to_actor = {trial: "starting"} if starting else {}
    controller._actor_to_trial = {"starting": trial} if starting else {}
    return method(controller, trial), controller._remove_actor.called


def test_a_starting_driver_is_not_abandoned_for_an_idle_one(monkeypatch):
    from ray.tune.execution.tune_controller import TuneController

    original = TuneController._maybe_reuse_cached_actor
    # When this fails, Tune has fixed the bug, and the patch can be removed.
    assert reused(original, starting=True) == (True, True)
    monkeypatch.setattr(TuneController, "_maybe_reuse_cached_actor", original)
    internals.keep_starting_drivers.__wrapped__()
    assert reused(TuneController._maybe_reuse_cached_actor, starting=True) == (False, False)
    assert reused(TuneController._maybe_reuse_cached_actor, starting=False) == (True, False)
    assert reused(TuneController._maybe_reuse_cached_actor, True, is_last=True) == (True, True)


def observe(folder):
    """Run a sweep on real Ray, and write what Tune and Ray have seen of it."""
    file, results = Path(folder, "tuned.yaml"), []
    with InlineSession(folder) as session:
        session.in_process, plan = False, plan_of(file, folder)
        session.executor(plan)
        import ray
        from ray.tune.execution.tune_controller import TuneController

        from trialtree.sites.slurm import provider

        fit, reuse = ray.tune.Tuner.fit, TuneController._maybe_reuse_cached_actor
        ray.tune.Tuner.fit = lambda tuner: results.extend(fit(tuner))
        with mock.patch.object(TuneController, "_maybe_reuse_cached_actor", autospec=True) as spy:
            spy.side_effect = reuse
            session.run(plan, TrialSource(plan.trials))
        seen = {
            "trials": [[r.config, r.metrics["status"], r.metrics["metrics"]] for r in results],
            "actors": [entry["ActorClassName"] for entry in ray._private.state.actors().values()],
            "processes": [" ".join(c.cmdline()) for c in psutil.Process().children(True)],
            "patch": [reuse.__module__, spy.called],
        }
        launch = provider.launch_config(SlurmFile(max_jobs=1), "test")
        internals.node_provider(launch).jobs = SimpleNamespace(wanted={})
        state = internals.autoscaler(launch, Path(folder))()

        class Asker:
            def ask(self):
                return ray.util.placement_group([{"absent": 1}])

        asker = ray.remote(num_cpus=0)(Asker).remote()
        request = ray.get(asker.ask.remote())
        internals.end_controller(asker)
        internals.drain(node := ray.get_runtime_context().get_node_id())
        seen["request"] = ray.util.placement_group_table(request)["state"]
        seen["autoscaling"] = [state is not None, internals.draining_nodes().get(node)]
    Path(folder, "seen.json").write_text(json.dumps(seen))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    (folder / "tuned.py").write_text(TRAINABLE)
    (folder / "tuned.yaml").write_text("trainable: tuned:run\ngrid: {rate: [0.5]}\nseeds: [1, 2]")
    script = f"from tests.execution.ray.test_internals import observe; observe({str(folder)!r})"
    # As in the clone's parent folder, which the `trialtree` command does not import from.
    (parent := folder.with_name("parent") / "trialtree").mkdir(parents=True)
    script = f"import sys; sys.path[0] = {str(ROOT)!r}; {script}"
    subprocess.run([sys.executable, "-c", script], cwd=parent.parent, check=True, timeout=900)
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.slow
def test_tunes_trials_have_their_parameters_and_metrics(seen):
    (_, *failed), (parameters, *finished) = sorted(seen["trials"], key=lambda t: t[0]["name"])
    assert parameters["axes"] == {"variant": "default", "rate": 0.5, "seed": 2}
    assert parameters["config"] == {"rate": 0.5, "env": {"grid_search": [1, 2]}}
    assert finished == ["finished", {"done": 0, "valid/score": 1.0}] and failed == ["failed", {}]


@pytest.mark.slow
def test_tune_calls_the_patch_and_a_worker_group_starts_no_other_service(seen):
    assert seen["patch"] == [internals.__name__, True]
    assert not [p for p in seen["processes"] if "/dashboard.py" in p or "/monitor.py" in p]
    assert [p for p in seen["processes"] if "--listen-port=0" in p]
    own = {"StageQueue", "_Launcher", "ImplicitFunc"}
    assert {name.rpartition(".")[2] for name in seen["actors"]} - own == {
        "TrainController",
        "SynchronizationActor",
        "RayTrainWorker",
    }


@pytest.mark.slow
def test_the_autoscaler_runs_here_and_nodes_and_requests_can_be_given_up(seen):
    assert seen["autoscaling"] == [True, 0] and seen["request"] == "REMOVED"
