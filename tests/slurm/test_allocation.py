import os

import pytest

from trialtree import InputError
from trialtree.environment.machine import Machine
from trialtree.sites.slurm import allocation

NODE = Machine(64, ("A100", "A100"), memory_bytes=2**39)
ONE_NODE = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_CPUS_ON_NODE": "4"}


@pytest.mark.parametrize(
    ("variables", "gpus", "gigabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "8192"}, 0, 8),
        ({"SLURM_MEM_PER_CPU": "1024"}, 0, 4),
        ({"SLURM_MEM_PER_GPU": "1024", "CUDA_VISIBLE_DEVICES": "2,3"}, 2, 2),
        ({"SLURM_MEM_PER_NODE": "0"}, 0, 512),
    ],
)
def test_a_job_on_one_node_has_only_its_share(slurm, variables, gpus, gigabytes):
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.environ.update(ONE_NODE | variables)
    assert allocation.of_job(NODE) == Machine(4, ("A100",) * gpus, memory_bytes=gigabytes * 2**30)


def test_several_nodes_are_asked_without_the_options_of_the_enclosing_step(slurm):
    os.environ.update(ONE_NODE, SLURM_JOB_NUM_NODES="2", SLURM_MEM_PER_CPU="1024")
    slurm.prints(
        "srun",
        'Welcome!\ntrialtree-node ["n2", "10.0.0.1", 2, [], 999999999999]\n'
        'trialtree-node ["n1", "127.0.1.1", 4, ["A100"], 999999999999]\n',
    )
    found = allocation.of_job(NODE)
    assert found.described() == "1 × n1 (4 CPU and 1 GPU), 1 × n2 (2 CPU and 0 GPU)"
    assert [entry.node.memory_bytes for entry in found.node_types] == [4 * 2**30, 2 * 2**30]
    assert found.address == "10.0.0.1"
    assert "SLURM_" not in (slurm.folder / "srun.env").read_text()
    os.environ["TRIALTREE_LOCAL"] = "1"
    assert allocation.of_job(NODE).cpus == 4


def test_nodes_that_do_not_answer_are_reported(slurm):
    os.environ["SLURM_JOB_ID"] = "7"
    slurm.prints("srun", "Slurm job 7 has expired", status=1)
    with pytest.raises(InputError, match=r"(?s)job 7 has expired.*--local"):
        allocation.of_job(NODE)
