"""`engine.auto` sees the hardware that the sweep's resources ask for."""

import pytest

from trialtree import Setup
from trialtree.environment.machine import Machine
from trialtree.planning.plan import Plan
from trialtree.sweep_file import schema


@pytest.mark.parametrize(
    ("resources", "note"),
    [
        ("{}", "on NVIDIA H200 uses bf16 with CUDA graphs"),
        ("{workers: 2}", "on NVIDIA H200 uses bf16 without CUDA graphs"),
        ("{gpus: 0}", "on the CPU uses fp32 without CUDA graphs"),
    ],
)
def test_the_plan_states_the_choice(tmp_path, no_java, resources, note):
    settings = ["config.engine={auto: true}", f"resources={resources}", "seeds=[1]"]
    sweep = schema.load("bart_ablations", "demo", settings)
    plan = Plan(sweep, Setup(tmp_path, profile="demo"), Machine(4, ("NVIDIA H200",) * 2))
    assert note in " ".join(plan.notes)
