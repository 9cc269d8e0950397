"""Ablations and hyperparameter sweeps on Ray, where work that trials share is done once.

A trainable is a function that takes a `Config` and a seed, calls stages, and returns metrics. A
stage is a function whose result is stored under a hash of its arguments and its code, so trials
that make the same call share the result.

>>> from trialtree import Config, stage
>>> class Settings(Config):
...     lr: float = 0.5
...     threshold: float = 2.0
>>> @stage
... def fit(lr: float, seed: int) -> float:
...     return lr * seed
>>> def run(config: Settings, seed: int) -> dict[str, float]:
...     return {"margin": config.threshold - fit(config.lr, seed)}
>>> run(Settings(), seed=1)
{'margin': 1.5}

In a sweep, trials that differ only in `threshold` share one call of `fit`. Name the trainable in a
sweep file, then run it with `trialtree sweep FILE`, or from Python with `sweep`.

The names in `__all__` are the whole public API. See docs/reference.md for the reference.
"""

from trialtree.api import results, sweep
from trialtree.core.config import Config, Prepared, Setup
from trialtree.core.kept import keep_loaded
from trialtree.core.labels import one_run, scope
from trialtree.core.sketch import Sketch, sketch
from trialtree.core.stage import stage
from trialtree.core.stage_calls import (
    checkpoint,
    depends_on,
    device,
    keep_model,
    log_artifact,
    log_metrics,
    log_progress,
)
from trialtree.core.text import decode_text
from trialtree.errors import InputError
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder
from trialtree.values.function import Function

__version__ = "0.2.0"

__all__ = [
    "Blob",
    "Config",
    "Folder",
    "Function",
    "InputError",
    "Prepared",
    "Setup",
    "Sketch",
    "checkpoint",
    "decode_text",
    "depends_on",
    "device",
    "keep_loaded",
    "keep_model",
    "log_artifact",
    "log_metrics",
    "log_progress",
    "one_run",
    "results",
    "scope",
    "sketch",
    "stage",
    "sweep",
]
