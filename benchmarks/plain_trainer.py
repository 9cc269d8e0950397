"""Ray's `TorchTrainer` and `TorchConfig`, but for what would reach beyond loopback."""

from ray.train.torch import TorchConfig, TorchTrainer

from trialtree.cluster.groups import Trainer
from trialtree.cluster.ranks import OneMachine


class PlainTrainer(TorchTrainer, Trainer):
    """Like ours, it starts none of the helpers that a private Ray has no use for."""


class OnLoopback(TorchConfig):
    backend_cls = OneMachine.backend_cls
