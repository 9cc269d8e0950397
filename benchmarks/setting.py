"""What both sides of a comparison have in common."""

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
    device: str
    engine: Engine
    """Our side's. The baseline takes its precision."""
    batches: int
    """In a round."""
    rounds: int = 3
    """Those that are timed. One more comes first, to warm up."""
    tiny: bool = False
    """Models that only show that the code runs."""
    data_dir: Path | None = None
    """Without the real data, rows are random tokens."""

    @property
    def precision(self) -> Precision:
        return self.engine.precision

    def describe(self) -> dict[str, Any]:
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
    """An argument's type."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def require_gpu(parser: argparse.ArgumentParser) -> None:
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
