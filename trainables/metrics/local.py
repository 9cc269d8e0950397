"""The base of `evaluate` modules that need neither the hub nor the disk.

Import it as `local`: `evaluate.load` takes the first metric class that it finds in a file.
"""

from typing import Any

import evaluate
from datasets import Features, List, Value


class LocalMetric(evaluate.Metric):
    """Keeps its inputs in memory, so that any number of processes can compute at once."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **settings})

    def _build_data_dir(self) -> str:
        # evaluate makes a folder in the user's home even when it won't write there.
        return "" if self.keep_in_memory else super()._build_data_dir()


class TextMetric(LocalMetric):
    """Takes predictions, and for each a list of strings as its `references`."""

    single_reference = False
    """Whether `references` has one string for each prediction instead."""
    cites = ""

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        references = text if self.single_reference else List(text)
        return evaluate.MetricInfo(
            description=self.__doc__ or "",
            citation=self.cites,
            features=Features(predictions=text, references=references),
        )
