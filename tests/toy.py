"""A trainable whose stages leave a line in a file each time that they run."""

import time
from pathlib import Path

from trialtree import Blob, Config, Prepared, log_artifact, log_metrics, scope, stage


class Toy(Config):
    folder: str
    factor: int = 1
    fault: str | None = None
    gate: bool = False

    def prepare(self, setup):
        return Prepared(Blob([1.0, 2.0]), ("A toy.",), {"numbers": "abc"})


def note(folder, line):
    with Path(folder, "calls").open("a") as file:
        file.write(line + "\n")


@stage(on="group")
def base(folder: str, numbers: Blob[list[float]], seed: int, gate: bool) -> Blob:
    import torch

    note(folder, f"base {seed}")
    for step in range(3):
        log_metrics({"loss": 1 / (step + 1)}, step)
    while gate and not Path(folder, "open").exists():
        time.sleep(0.1)
    weights = torch.tensor(numbers.load()) * seed
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(weights)
    return Blob({"w": weights})


@stage
def finish(folder: str, weights: Blob, factor: int) -> float:
    note(folder, f"finish {factor} {weights.name[:6]}")
    return weights.load()["w"].sum().item() * factor


@stage(on="group")
def one_rank_raises() -> None:
    import torch

    if torch.distributed.get_rank() == 1:
        raise ValueError("only on rank 1")
    torch.distributed.barrier()


def run(config: Toy, seed: int, inputs: Blob[list[float]]):
    if config.fault == "rank":
        one_rank_raises()
    with scope("first"):
        weights = base(config.folder, inputs, seed, config.gate)
    score = finish(config.folder, weights, config.factor)
    log_artifact("out/score.txt", str(score))
    return {"test/score": score, "pass@1": 1, "absent": None}
