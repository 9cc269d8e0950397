"""Ray's `TorchTrainer` and `TorchConfig`, changed only to keep their traffic on loopback."""

from collections.abc import Callable
from functools import partial

from ray.train.torch import TorchConfig, TorchTrainer

from trialtree.execution.ray.backend_local import Plain, init_process_group
from trialtree.execution.ray.internals import lean_trainer


class PlainTrainer(TorchTrainer, lean_trainer()):  # type: ignore[misc]
    """A `TorchTrainer` that, like ours, skips the helpers that a private Ray does not need."""


class OnLoopback(TorchConfig):
    """A `TorchConfig` whose workers communicate over loopback."""

    backend_cls = Plain.backend_cls

    @property
    def on_start(self) -> tuple[Callable[[], None]]:
        """What each worker runs first."""
        return (partial(init_process_group, "gloo", self.init_method),)
