"""The base of `evaluate` modules that need neither the hub nor the disk."""

from typing import Any

import evaluate


class LocalMetric(evaluate.Metric):
    """Keeps its inputs in memory, so that any number of processes can compute at once."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **settings})

    def _build_data_dir(self) -> str:
        # evaluate makes a folder in the user's home even when it won't write there.
        return "" if self.keep_in_memory else super()._build_data_dir()
