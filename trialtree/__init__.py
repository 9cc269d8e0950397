"""Ablations and sweeps on Ray, where work that trials share is done once.

The names below are the whole public API; docs/stages.md and docs/own-method.md describe them.
"""

from trialtree.api import sweep
from trialtree.core.blob import Blob
from trialtree.core.config import Config, Prepared, Setup
from trialtree.core.errors import InputError
from trialtree.core.function import Function
from trialtree.core.sketch import Sketch, sketch
from trialtree.core.stage import (
    checkpoint,
    device,
    keep_model,
    log_artifact,
    log_metrics,
    log_progress,
    scope,
    stage,
)

__all__ = [
    "Blob",
    "Config",
    "Function",
    "InputError",
    "Prepared",
    "Setup",
    "Sketch",
    "checkpoint",
    "device",
    "keep_model",
    "log_artifact",
    "log_metrics",
    "log_progress",
    "scope",
    "sketch",
    "stage",
    "sweep",
]
