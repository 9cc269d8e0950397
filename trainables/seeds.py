"""A stable import path for `derive`, which `trainables.common.seeds` defines."""

from trainables.common.seeds import derive

__all__ = ["derive"]
