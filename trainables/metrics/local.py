"""Base classes for `evaluate` modules that use neither the Hub nor the disk.

Import this module, not its classes, because `evaluate.load` takes the first metric class that it
finds in a file.
"""

from typing import Any

import evaluate
from datasets import Features, List, Value


class LocalMetric(evaluate.Metric):
    """A metric that keeps its inputs in memory, so that many processes can compute at once."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **settings})

    def _build_data_dir(self) -> str:
        # evaluate makes a folder in the user's home even when it won't write there.
        return "" if self.keep_in_memory else super()._build_data_dir()


class TextMetric(LocalMetric):
    """A metric whose inputs are predictions and, for each one, a list of reference strings."""

    single_reference = False
    """Whether each prediction has one reference string instead of a list."""
    cites = ""
    """The citation of the paper that defines the metric."""

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        references = text if self.single_reference else List(text)
        return evaluate.MetricInfo(
            description=self.__doc__ or "",
            citation=self.cites,
            features=Features(predictions=text, references=references),
        )
