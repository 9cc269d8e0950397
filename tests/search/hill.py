"""A trainable to search. Its score peaks at x = 3, and `colour` has no effect."""

import time
from pathlib import Path

from trialtree import Blob, Config, Prepared, log_metrics, stage


class Hill(Config):
    """The config. `notes` is the folder in which stages log their calls."""

    notes: str
    x: int = 2
    rate: float = 1.0
    colour: str = "red"
    layers: tuple[int, ...] = (1,)
    gate: int | None = None
    """A trial with this x waits until the file `open` exists."""
    endless: int | None = None
    """A trial with this x logs a bad score in its first climb and never finishes it."""

    def prepare(self, setup):
        """Pass the run's purpose to the trainable as its inputs."""
        return Prepared(setup.purpose)

    def shortened(self):
        """Return a config that always finishes, for `--smoke`."""
        return self.model_copy(update={"endless": None})


def note(folder, line):
    """Append a line to the log of calls."""
    with Path(folder, "calls").open("a") as file:
        file.write(line + "\n")


@stage(on="group")
def ground(notes: str, seed: int) -> Blob[int]:
    """Return the seed, as a first stage that all points share."""
    note(notes, f"ground {seed}")
    return Blob(seed)


@stage(on="group")
def climb(
    notes: str, start: Blob[int], x: int, rate: float, step: int, gated: bool, endless: bool
) -> float:
    """Return the score at one step, or fail if the file `break X` exists for this x."""
    note(notes, f"climb {x} {rate} {start.load()} {step}")
    if Path(notes, f"break {x}").exists():
        raise ValueError("a planned failure")
    while gated and not Path(notes, "open").exists():
        time.sleep(0.1)
    height = step * rate - (x - 3) ** 2 + start.load() / 100
    log_metrics({"valid_height": height, "test_height": -height}, step)
    while endless:
        log_metrics({"loss": 1.0}, step)
        time.sleep(0.1)
    return height


def run(config: Hill, seed: int, inputs: str):
    """Climb for two steps and return the final scores."""
    start, x = ground(config.notes, seed), config.x
    for step in (1, 2):
        waits = x == config.gate, x == config.endless
        height = climb(config.notes, start, x, config.rate, step, *waits)
        log_metrics({"valid/score": height}, step)
    return {"valid/score": height, "test/score": height + 100, "searching": inputs == "search"}
