import os
import shutil
import subprocess

import pytest
import torch

from tests.harness import ROOT
from trialtree import InputError
from trialtree.environment import torch_build
from trialtree.environment.machine import Machine, Resources
from trialtree.sites.private_ray import private_ray


@pytest.mark.slow
def test_a_sweep_whose_torch_cannot_start_cuda_is_refused_before_ray_starts(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("tempfile.TemporaryDirectory", None)  # Starting Ray would need it.
    machine = Machine(2, ("Tesla V100",))
    with (
        pytest.raises(InputError, match=r"can't use the GPUs: .+\n.*TORCH_BACKEND=cu126"),
        private_ray(machine, machine.group_spec(Resources())),
    ):
        pass


@pytest.mark.parametrize(
    ("built", "capability", "runs"),
    [
        ("sm_75 sm_80 sm_120", (7, 0), False),
        ("sm_75 sm_80 sm_120", (8, 9), True),
        ("sm_70 sm_75 sm_90a", (12, 0), False),
        ("sm_75 compute_90", (12, 0), True),
    ],
)
def test_every_gpu_needs_code_that_it_can_run(monkeypatch, built, capability, runs):
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(7, 5), capability].__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["T4", "Other"].__getitem__)
    if runs:
        torch_build.check()
    else:
        with pytest.raises(InputError, match="the Other has compute capability"):
            torch_build.check()


@pytest.fixture
def installs(tmp_path, program):
    """Runs a command in a copy of the checkout, and returns what it asks uv to install."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("bin/python3", ".venv/bin/python"):
        program(name, "")
    for name in (".uv/bin/uv", ".venv/bin/uv"):
        program(name, 'echo "$@"')

    def run(*command):
        environment = {"HOME": tmp_path, "PATH": os.environ["PATH"]}
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return [line for line in printed.splitlines() if line.startswith("pip install")]

    return run


def test_make_install_can_replace_the_build_and_then_keeps_it(installs):
    [first] = installs("make", "install")
    [second] = installs("make", "install", "TORCH_BACKEND=cu126")
    assert "torch" not in first and second.endswith("--torch-backend cu126 --reinstall torch")
    assert not installs("make", "install")


def test_a_node_is_set_up_again_when_its_build_changes(installs, tmp_path):
    [first] = installs("scripts/set-up-node")
    (tmp_path / ".trialtree").mkdir()
    (tmp_path / ".trialtree/env").write_text("TORCH_BACKEND=cu126\n")
    [second] = installs("scripts/set-up-node")
    assert "torch" not in first and second.endswith("--torch-backend cu126 --reinstall")
    assert not installs("scripts/set-up-node")
