"""A trainable to search: the score peaks at x = 3, and `colour` reaches nothing."""

import time
from pathlib import Path

from trialtree import Blob, Config, Prepared, log_metrics, stage


class Hill(Config):
    notes: str
    x: int = 2
    rate: float = 1.0
    colour: str = "red"
    layers: tuple[int, ...] = (1,)
    gate: int | None = None
    """This x waits for the file `open`."""
    endless: int | None = None
    """The first climb of this x logs a bad score for ever."""

    def prepare(self, setup):
        return Prepared(setup.purpose)

    def shortened(self):
        return self.model_copy(update={"endless": None})


def note(folder, line):
    with Path(folder, "calls").open("a") as file:
        file.write(line + "\n")


@stage(on="group")
def ground(notes: str, seed: int) -> Blob[int]:
    note(notes, f"ground {seed}")
    return Blob(seed)


@stage(on="group")
def climb(
    notes: str, start: Blob[int], x: int, rate: float, step: int, gated: bool, endless: bool
) -> float:
    note(notes, f"climb {x} {rate} {start.load()} {step}")
    if Path(notes, f"break {x}").exists():
        raise ValueError("a planned fault")
    while gated and not Path(notes, "open").exists():
        time.sleep(0.1)
    height = step * rate - (x - 3) ** 2 + start.load() / 100
    log_metrics({"valid_height": height, "test_height": -height}, step)
    while endless:
        log_metrics({"loss": 1.0}, step)
        time.sleep(0.1)
    return height


def run(config: Hill, seed: int, inputs: str):
    start, x = ground(config.notes, seed), config.x
    for step in (1, 2):
        waits = x == config.gate, x == config.endless
        height = climb(config.notes, start, x, config.rate, step, *waits)
        log_metrics({"valid/score": height}, step)
    return {"valid/score": height, "test/score": height + 100, "searching": inputs == "search"}
