"""The released import path of `trainables.common.seeds`."""

from trainables.common.seeds import derive

__all__ = ["derive"]
