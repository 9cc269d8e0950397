"""The released import path of `trainables.training.loop`."""

from trainables.training.loop import Shard, Step, autocast, train

__all__ = ["Shard", "Step", "autocast", "train"]
