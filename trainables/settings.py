"""The released import path of `trainables.training.config`."""

from trainables.training.config import AdamW, Engine, Precision

__all__ = ["AdamW", "Engine", "Precision"]
