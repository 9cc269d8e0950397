"""Ray's `TorchTrainer` and `TorchConfig`, but for what would reach beyond loopback."""

from ray.train.torch import TorchConfig, TorchTrainer

from trialtree.execution.ray.backend_local import OneMachine
from trialtree.execution.ray.worker_group import Trainer


class PlainTrainer(TorchTrainer, Trainer):
    """Like ours, it starts none of the helpers that a private Ray has no use for."""


class OnLoopback(TorchConfig):
    backend_cls = OneMachine.backend_cls
