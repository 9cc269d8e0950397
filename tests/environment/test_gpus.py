"""MIG, NCCL's interface and mixed GPU models, with stand-ins for what a GPU machine answers."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from mlflow import MlflowClient

from tests import harness
from trainables.settings import Engine
from trialtree import InputError, Setup
from trialtree.commands import run_sweep
from trialtree.environment import gpus
from trialtree.environment.machine import Machine, Resources
from trialtree.execution import in_process
from trialtree.planning.plan import Plan
from trialtree.sites.detect import this_machine, visible_gpus
from trialtree.sweep_file import schema
from trialtree.tracking.client import embedded_uri

LISTING = """\
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aaaa-0000)
  MIG 3g.20gb     Device  0: (UUID: MIG-bbbb-0000)
  MIG 1g.5gb      Device  1: (UUID: MIG-cccc-0000)
GPU 1: Tesla T4 (UUID: GPU-dddd-0000)"""
A100 = "NVIDIA A100-SXM4-40GB"


@pytest.mark.parametrize(
    ("visible", "models"),
    [
        (None, (A100, "Tesla T4")),
        ("", ()),
        ("1", ("Tesla T4",)),
        ("GPU-dddd", ("Tesla T4",)),
        ("MIG-bbbb-0000, MIG-cccc-0000", (f"{A100} MIG 3g.20gb", f"{A100} MIG 1g.5gb")),
    ],
)
def test_gpus_and_mig_instances_are_found_by_their_ids(program, monkeypatch, visible, models):
    program("bin/nvidia-smi", f"[ $1 = -L ] && echo '{LISTING}'")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus() == models


def test_bf16_follows_the_compute_capability_where_the_name_does_not_tell(program, project):
    answers = "echo 'GPU 0: RTX-6000 (UUID: GPU-a)' || echo 'RTX-6000, 8.9'"
    program("bin/nvidia-smi", f"[ $1 = -L ] && {answers}")
    project.write("def go(seed): return 0")
    machine = replace(this_machine(), gpus=("RTX-6000",))
    sweep, chosen = schema.load(str(project.path / "s.yaml"), "demo", ()), []
    for hardware in (machine, replace(machine, capabilities={})):
        setup = Plan(sweep, Setup(project.home), hardware).setup
        chosen.append(Engine(auto=True).choose(setup)[0].precision)
    assert chosen == ["bf16", "fp32"]


def test_each_mig_instance_runs_a_trial_of_its_own():
    machine = Machine(8, (f"{A100} MIG 1g.5gb",) * 2)
    assert machine.group_spec(Resources()).capacity == 2
    with pytest.raises(InputError, match="NCCL can't connect MIG instances"):
        machine.group_spec(Resources(workers=2))
    with pytest.raises(InputError, match="gpus=1"):
        machine.group_spec(Resources(gpus=2))


@pytest.mark.parametrize(("own", "used"), [({}, "=eth1"), ({"NCCL_SOCKET_IFNAME": "ib"}, "ib")])
def test_nccl_uses_rays_interface_unless_the_node_names_another(monkeypatch, own, used):
    from trialtree.execution.ray import worker_group

    addresses = {"eth0": "10.0.0.1", "eth1": "10.0.1.1", "eth10": "10.0.10.1"}
    interfaces = {name: [SimpleNamespace(address=address)] for name, address in addresses.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "10.0.1.1")
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", found := dict(own))
        worker_group.use_rays_interface()
    assert found == {"GLOO_SOCKET_IFNAME": "eth1", "NCCL_SOCKET_IFNAME": used}


@pytest.mark.slow
def test_a_second_gpu_model_computes_nothing_again_and_is_recorded(project, program, monkeypatch):
    project.write("""
        import os

        @stage(on="device")
        def train(seed):
            assert seed < 3 or os.path.exists("mended")
            return seed

        def go(seed): return train(seed)
    """)
    monkeypatch.chdir(project.path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(sys, "path", [str(project.path), *sys.path])

    def sweep(fleet, seeds):
        monkeypatch.setattr(harness, "Machine", lambda *_: Machine(2, fleet))
        program("bin/nvidia-smi", f"echo 'GPU 0: {fleet[-1]} (UUID: GPU-a)'")
        gpus._answer.cache_clear()
        with harness.InlineSession(project.home) as session:
            only = [f"seed={seeds}"]
            plan = harness.plan_of("s.yaml", project.home, "seeds=[1, 2, 3]", only=only)
            return run_sweep.run(plan, session, embedded_uri(project.home))

    first = sweep(("T4",), "1,2,3")
    assert len(first.errors) == 1 and "GPU models" not in first.text
    (project.path / "mended").touch()
    second = sweep(("T4", "H100"), "2,3")
    assert second.summary["stages"] == {"requested": 2, "executed": 1}
    assert [record.gpus for record in second.records] == [["T4"], ["H100"]]
    assert len(second.stored.records) == 3 and "GPU models: H100, T4" in second.text
    assert "H100; T4" in second.files["report.html"].decode()
    resumed = first.summary["trials"][2]["mlflow_run_id"]
    run = MlflowClient(embedded_uri(project.home)).get_run(resumed)
    assert (run.info.status, run.data.tags["gpus"]) == ("FINISHED", "H100")


@pytest.mark.parametrize(("mode", "in_worker"), [("Default", True), ("Exclusive_Process", False)])
def test_a_worker_computes_nothing_itself_on_an_exclusive_gpu(
    project, program, monkeypatch, mode, in_worker
):
    project.write("""
        import os

        @stage(on="device")
        def train(): return os.getpid()

        def go(seed): return train()
    """)
    program("bin/nvidia-smi", f"echo {mode}")
    monkeypatch.setattr(harness, "Machine", lambda *_: Machine(2, ("T4",)))
    monkeypatch.setattr(in_process, "run_stage", partial(in_process.run_stage, give_up=print))
    assert (project.sweep().values == [os.getpid()]) == in_worker


ASK_THE_NODES = """
import os, subprocess, sys
from types import SimpleNamespace
from trialtree.environment.machine import Machine, Resources
from trialtree.sites.cluster.survey import capabilities_of
from trialtree.sites.private_ray import private_ray

if not sys.argv[1:]:
    with private_ray(machine := Machine(1, ()), machine.group_spec(Resources())):
        import ray

        context = ray.get_runtime_context()
        job = [sys.executable, __file__, context.get_node_id()]
        subprocess.run(job, env=os.environ | {"RAY_ADDRESS": context.gcs_address}, check=True)
else:
    named = {"GPU": 2, "accelerator_type:RTX-6000": 1}
    node = SimpleNamespace(state="ALIVE", node_id=sys.argv[1], resources_total=named)
    print(capabilities_of([node]))
"""


@pytest.mark.slow
def test_a_clusters_nodes_are_asked_for_their_lowest_compute_capability(program, tmp_path):
    program("bin/nvidia-smi", "echo 'NVIDIA RTX 6000 Ada, 8.9'; echo 'NVIDIA H100, 9.0'")
    (script := tmp_path / "ask.py").write_text(ASK_THE_NODES)
    printed = subprocess.check_output([sys.executable, script], text=True, timeout=900)
    assert "{'RTX-6000': 8.9}" in printed
