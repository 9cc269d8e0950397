"""Ablations and sweeps on Ray, where work that trials share is done once.

The names below are the whole public API; docs/stages.md and docs/own-method.md describe them.
"""

from trialtree.blob import Blob
from trialtree.config import Config, Prepared, Setup
from trialtree.errors import InputError
from trialtree.frames import sweep
from trialtree.function import Function
from trialtree.sketches import Sketch, sketch
from trialtree.stages import (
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
