"""Fits a line in plain Python, so that every machine gets the same numbers."""

from dataclasses import dataclass

from trialtree import Blob, Config, checkpoint, log_artifact, log_metrics, stage


class Line(Config):
    lr: float = 0.25
    threshold: float = 0.5
    crash: bool = False


@dataclass(frozen=True)
class Fit:
    slopes: Blob[list[float]]
    ends: tuple[float, float]


@stage
def fit(lr: float, crash: bool, seed: int) -> Fit:
    slopes = [float(-seed)]
    for step in range(4):
        log_metrics({"loss": abs(slopes[-1] - 3)}, step)
        slopes.append(slopes[-1] + lr * (3 - slopes[-1]))
    if crash:
        checkpoint().save({"steps": 4, "best": Blob("best"), "last": Blob("first")})
        raise ValueError("stopped after a checkpoint")
    return Fit(Blob(slopes), (slopes[0], slopes[-1]))


@stage
def error(fitted: Fit) -> float:
    return abs(fitted.slopes.load()[-1] - 3)


def run(config: Line, seed: int) -> dict[str, float]:
    found = error(fit(config.lr, config.crash, seed))
    log_artifact("error.txt", str(found))
    return {"valid/score": -found, "test/score": -2 * found, "close": found < config.threshold}
