"""The settings that both sides of a comparison share."""

import argparse
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from trainables.training.config import AdamW, Engine, Precision

OPTIMISER = AdamW(lr=1e-4, eps=1e-6, weight_decay=0.01, clip=1.0)
MU = 0.25
LIBRARIES = ("torch", "transformers", "adapters", "deepspeed")


@dataclass(frozen=True)
class Setting:
    """The conditions under which a benchmark runs."""

    device: str
    engine: Engine
    """The engine settings of our side. The baseline uses only their precision."""
    batches: int
    """The number of batches in a round."""
    rounds: int = 3
    """The number of timed rounds. One warm-up round runs before them."""
    tiny: bool = False
    """Whether to use tiny models, which only show that the code runs."""
    data_dir: Path | None = None
    """The folder of the real data. Without it, rows are random tokens."""

    @property
    def precision(self) -> Precision:
        """The precision of both sides."""
        return self.engine.precision

    def describe(self) -> dict[str, Any]:
        """Return the hardware, threads, kind of weights and rows, and library versions."""
        on_gpu = self.device == "cuda"
        return {
            "hardware": torch.cuda.get_device_name() if on_gpu else _processor(),
            "threads": torch.get_num_threads(),
            "weights": "random, tiny" if self.tiny else "random",
            "rows": "real" if self.data_dir else "random",
            "versions": {name: version(name) for name in LIBRARIES},
        }


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")


def positive(text: str) -> int:
    """Parse a command-line argument as an integer of at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def require_gpu(parser: argparse.ArgumentParser) -> None:
    """Exit with a usage error if there is no CUDA device."""
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
