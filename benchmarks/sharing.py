"""Measure the throughput of 1, 2 and 4 processes on one GPU: `python -m benchmarks.sharing`."""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from multiprocessing.synchronize import Barrier

import torch
from torch import Tensor, multiprocessing

from benchmarks import dmea, models, rows
from benchmarks.setting import OPTIMISER, Setting, require_gpu
from trainables.training import loop
from trainables.training.config import Engine

COUNTS = (1, 2, 4)
SECONDS = 3.0
SETTINGS = [Setting("cuda", Engine(precision="bf16", compile=on), 16) for on in (False, True)]


def main() -> None:
    """Print a line of JSON for each setting, with the examples per second of all processes."""
    parser = argparse.ArgumentParser("python -m benchmarks.sharing", description=__doc__)
    parser.parse_args()
    require_gpu(parser)
    barrier = multiprocessing.get_context("spawn").Barrier(max(COUNTS))
    rates = torch.zeros(max(COUNTS), len(SETTINGS), len(COUNTS)).share_memory_()
    multiprocessing.spawn(_work, (barrier, rates), max(COUNTS))
    print(json.dumps(SETTINGS[0].describe()))
    for setting, totals in zip(SETTINGS, rates.sum(0).tolist(), strict=True):
        labels = {"engine": setting.engine.model_dump()}
        print(json.dumps(labels | {"examples_per_second": dict(zip(COUNTS, totals, strict=True))}))


def _work(rank: int, barrier: Barrier, rates: Tensor) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # DeepSpeed logs to standard output.
    torch.set_num_threads(1)
    for setting, worker_rates in zip(SETTINGS, rates[rank], strict=True):
        model = models.gpt2(setting)
        samples = rows.e2e(setting, setting.batches * dmea.BATCH_SIZE)
        batches = rows.batched(samples, dmea.BATCH_SIZE)
        steps = [loop.Step(partial(dmea.our_loss, model, batch)) for batch in batches]
        paced = _in_windows(steps, rank, barrier, worker_rates)
        loop.train(model, paced, optimiser=OPTIMISER, engine=setting.engine, seed=0)


def _in_windows(
    steps: list[loop.Step], rank: int, barrier: Barrier, rates: Tensor
) -> Iterator[loop.Step]:
    """Yield warm-up steps, then steps for each timed window that this process takes part in.

    There is one window for each number of processes. Its throughput is written to `rates`.
    """
    yield from steps
    for index, count in enumerate(COUNTS):
        torch.cuda.synchronize()
        barrier.wait()
        if rank < count:
            start, step_count, endless = time.perf_counter(), 0, cycle(steps)
            while time.perf_counter() - start < SECONDS:
                yield next(endless)
                step_count += 1
            torch.cuda.synchronize()
            rates[index] = step_count * dmea.BATCH_SIZE / (time.perf_counter() - start)
    barrier.wait()


if __name__ == "__main__":
    main()
