"""A stable import path for the training settings, which `trainables.training.config` defines."""

from trainables.training.config import AdamW, Engine, Precision

__all__ = ["AdamW", "Engine", "Precision"]
