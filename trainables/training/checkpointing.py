"""Saving and restoring the state of the training loop."""

from typing import Any

import torch
from torch import Tensor, nn

from trialtree import Blob, checkpoint


class Progress:
    """One worker's training state, which is saved to and restored from the stage's checkpoint.

    The number of completed steps determines the position in the data and in the schedule.
    """

    def __init__(self, model: nn.Module, memory: dict[str, Any]) -> None:
        """Restore the weights and `memory` if there is a checkpoint.

        This must run before DeepSpeed starts, because DeepSpeed copies the weights.
        """
        self._checkpoint, self._memory = checkpoint(), memory
        self._weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._device = next(model.parameters()).device
        self._saved = self._checkpoint.load()
        self.steps: int = self._saved["steps"] if self._saved else 0
        if self._saved:
            memory.update(self._saved["memory"])
            with torch.no_grad():
                for name, value in self._saved["weights"].load().items():
                    self._weights[name].copy_(value)

    def resume(self, optimiser: torch.optim.Optimizer) -> None:
        """Restore the optimiser and the random state, just before the next step is drawn."""
        saved, self._saved = self._saved, None
        if saved is None:
            return
        parameters = _parameters(optimiser)
        for name, value in saved["optimiser"].load().items():
            index, _, kind = name.partition(" ")
            parameter = parameters[int(index)]
            optimiser.state[parameter][kind] = value.to(parameter.device, copy=True)
        random = saved["random"].load()
        torch.set_rng_state(random["cpu"])
        if self._device.type == "cuda":
            torch.cuda.set_rng_state(random["cuda"], self._device)

    def save_if_due(self, optimiser: torch.optim.Optimizer, steps: int) -> None:
        """Save the weights, optimiser, random state and `memory` if a checkpoint is due."""
        if not self._checkpoint.due():
            return
        moments = {
            f"{index} {kind}": value
            for index, parameter in enumerate(_parameters(optimiser))
            for kind, value in optimiser.state[parameter].items()
        }
        random = {"cpu": torch.get_rng_state()}
        if self._device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(self._device)
        tensors = {"weights": self._weights, "optimiser": moments, "random": random}
        blobs = {name: Blob(values) for name, values in tensors.items()}
        self._checkpoint.save({"steps": steps, "memory": self._memory, **blobs})


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    """Return the optimiser's parameters. Under ZeRO, these are this worker's flat partitions."""
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]
