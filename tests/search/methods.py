"""A trainable whose methods have the scores that its config lists, plus a little noise."""

import random

from trialtree import Config


class Methods(Config):
    """The config. `scores` is keyed by the method, the data and the learning rate."""

    scores: dict[str, float]
    method: str = "baseline"
    data: str = "A"
    lr: float = 0.1
    rank: int = 1
    noise: float = 0.1

    def shortened(self):
        """Return the config, which is short already."""
        return self


def run(config: Methods, seed: int):
    """Return an accuracy, and a metric that only this data has."""
    key = f"{config.method} {config.data} {config.lr}"
    noise, true = random.Random(f"{key} {seed}"), config.scores.get(key, 0) + config.rank - 1
    valid, test = (true + noise.gauss(0, config.noise) for _ in range(2))
    own = {"A": "mcc", "B": "f1"}[config.data]
    return {"val_acc": valid, "predict_acc": test, f"val_{own}": valid, f"test_{own}": test}
