"""A trainable that really trains, with dropout and Adam, and fails on request."""

import os
import signal
import time
from functools import partial
from pathlib import Path

from trainables.training.config import AdamW, Engine
from trialtree import Blob, Config, keep_model, log_artifact, stage

STEPS, FAULTY_STEP = 60, 35
CALLS, GATE = "__pycache__/calls", "__pycache__/open"
"""No file in a folder of this name is an input, whose change would void a result."""


class Learner(Config):
    folder: str
    fault: str = ""
    lr: float = 0.01
    factor: int = 1
    width: int = 8
    rounds: int = 0


def note(folder, line):
    """Append `line` to the log of calls, and return how many times it now appears there."""
    with Path(folder, CALLS).open("a") as file:
        file.write(line + "\n")
    return Path(folder, CALLS).read_text().splitlines().count(line)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def trained(seed, lr, width=8, steps=STEPS, before=lambda step: None, engine=Engine()):  # noqa: B008
    import torch

    from trainables.training import loop

    torch.manual_seed(seed)
    layers = torch.nn.Linear(width, width), torch.nn.Dropout(0.2), torch.nn.Linear(width, 1)
    model, batches = torch.nn.Sequential(*layers), torch.randn(steps, 4, width)

    def loss(step, shard):
        before(step)
        rows = batches[step, shard.index :: shard.count]
        return (model(rows) - rows.sum(1, keepdim=True)).square().sum() / 4

    plan = (loop.Step(partial(loss, step), 1 - step / steps) for step in range(steps))
    loop.train(model, plan, optimiser=AdamW(lr=lr, clip=1.0), engine=engine, seed=seed)
    return model.state_dict()


def total(weights):
    return sum(weight.double().sum().item() for _, weight in sorted(weights.items()))


@stage(on="group")
def learn(folder: str, seed: int, lr: float, width: int, fault: str) -> Blob:
    import torch

    attempt = note(folder, f"learn {seed} {fault}")

    def before(step):
        note(folder, f"step {seed} {fault} {step}")
        if step != FAULTY_STEP:
            return
        if fault == "killed" and attempt == 1:
            die()
        if fault == "no memory" or (fault == "no memory once" and attempt == 1):
            torch.empty(2**60, dtype=torch.uint8)
        if fault == "raises":
            raise ValueError("a planned fault")
        while fault == "waits" and not Path(folder, GATE).exists():
            time.sleep(0.1)

    weights = trained(seed, lr, width, before=before)
    if fault == "killed in a write" and attempt == 1:
        os.fsync = die
    return Blob(weights)


@stage
def judge(folder: str, weights: Blob, factor: int) -> float:
    note(folder, f"judge {weights.name[:8]} {factor}")
    return total(weights.load()) * factor


@stage(on="group")
def resident(number: int) -> int:
    """Train one more DeepSpeed engine of about 16 MB, and return the worker's resident memory."""
    import psutil

    trained(number, 0.01, width=1000, steps=1)
    return psutil.Process().memory_info().rss


def run(config: Learner, seed: int):
    if config.rounds:
        log_artifact("memory.json", [resident(number) for number in range(config.rounds)])
    weights = learn(config.folder, seed, config.lr, config.width, config.fault)
    keep_model("learner", weights)
    return {"score": judge(config.folder, weights, config.factor)}
