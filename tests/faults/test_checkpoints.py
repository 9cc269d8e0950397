"""Two workers resume from the same checkpoint, under each ZeRO stage."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.faults.learner import FAULTY_STEP, STEPS, total, trained
from tests.harness import CutOff, on_two_ranks, plan_of
from trainables.training.config import Engine
from trialtree import Config, stage
from trialtree.execution import peers
from trialtree.execution.context import SweepContext
from trialtree.execution.options import RunOptions
from trialtree.execution.stage_runner import Request, run_stage
from trialtree.store.store import Store

CASES = [(0, False), (1, False), (2, False), (3, False), (2, True)]


def kept(name):
    """Return a list that outlives a stage, which this module's own globals don't."""
    return vars(sys.modules["__main__"]).setdefault(name, [])


@stage(on="group")
def learn(zero: int) -> float:
    steps_taken, cuts = kept("steps_taken"), kept("cuts")

    def before(step):
        steps_taken.append(step)
        if step == FAULTY_STEP and cuts:
            raise cuts.pop()

    return total(trained(1, 0.01, before=before, engine=Engine(zero_stage=zero)))


def run(config: Config, seed: int):
    return {}


@pytest.mark.slow
def test_two_workers_resume_exactly_and_both_start_over_if_one_part_is_damaged(tmp_path):
    (tmp_path / "s.yaml").write_text("trainable: tests.faults.test_checkpoints:run")
    script = f"from tests.faults.test_checkpoints import work; work({str(tmp_path)!r})"
    on_two_ranks("-c", script)
    assert len(list(tmp_path.glob("store/stages/*/*"))) == len(CASES)
    assert len(Store(tmp_path / "store").damaged()) == 1


def work(folder):
    import torch.distributed as dist

    rank, home = int(os.environ["LOCAL_RANK"]), Path(folder)
    dist.init_process_group("gloo", (home / "meet").as_uri(), rank=rank, world_size=2)

    def broadcast(value):
        dist.broadcast_object_list(values := [value])
        return values[0]

    peers.connect(rank, 2, "127.0.0.1", broadcast)
    sweep_context = SweepContext.of(
        plan_of(home / "s.yaml", home, "resources.workers=2"), Store(home / "store")
    )
    sweep_context = replace(sweep_context, options=RunOptions(checkpoint_seconds=0))
    steps_taken, cuts = kept("steps_taken"), kept("cuts")
    for zero, damaged in CASES:
        key, references = f"key{zero}{damaged}", frozenset([sweep_context.trainable])
        spec, arguments = sweep_context.group_spec, {"zero": zero}
        request = Request(key, learn.path, learn.place, "group", spec, arguments, references)
        cuts.append(CutOff())
        with suppress(CutOff):
            run_stage(sweep_context, request, print, device="cpu", rank=rank)
        if damaged and rank == 1:
            next(home.glob(f"store/checkpoints/{request.key}/1/*-1/*")).write_text("")
        dist.barrier()
        steps_taken.clear()
        run_stage(sweep_context, request, print, device="cpu", rank=rank)
        assert steps_taken == list(range(0 if damaged else 30, STEPS))
        undisturbed = learn(zero)
        assert sweep_context.store.stage(request.key).result == undisturbed
