"""Calls a user's metric function on stored predictions, and on resampled test sets."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from trialtree.errors import InputError
from trialtree.report.predictions import Output
from trialtree.report.stats.bootstrap import Array, Score
from trialtree.store.store import Store
from trialtree.values import codec
from trialtree.values.function import Function, find

_SIGNATURE = "(predictions: list[str], references: list[list[str]]) -> float"
_OPTIONAL = ("examples", "task", "metric", "config")


class Scorer:
    """A function of predictions and references, which may return any of these:

    - a number. It is called again for each resampled test set.
    - a number for each item, whose mean is the score.
    - `(statistics, combine)`: a row of numbers for each independent item, and a function that
      turns the sum of the rows into the score.
    - None, if it takes the parameter `metric` and can't compute that one for this task.
    """

    def __init__(self, store: Store, function: Function) -> None:
        self._store, self.function = store, function
        parameters = inspect.signature(find(function.path)).parameters
        self._wanted = [name for name in _OPTIONAL if name in parameters]
        self._scores: dict[str, Score | None] = {}

    @property
    def takes_metric(self) -> bool:
        """Whether the function computes the metric that it is asked for, not one of its own."""
        return "metric" in self._wanted

    def score(self, output: Output, config: Mapping[str, Any], metric: str) -> Score | None:
        """Score a trial's output. Equal calls return the same object."""
        known = {"task": output.task, "metric": metric, "config": config}
        extra = {name: known[name] for name in self._wanted if name in known}
        key = codec.digest([output.predictions, output.examples, extra])
        if key not in self._scores:
            self._scores[key] = self._score(output, extra)
        return self._scores[key]

    def _score(self, output: Output, extra: dict[str, Any]) -> Score | None:
        lines, rows = output.load(self._store)

        def call(indices: Any) -> Any:
            chosen = [rows[i] for i in indices]
            examples = {"examples": chosen} if "examples" in self._wanted else {}
            references = [row["answers"] for row in chosen]
            return self.function([lines[i] for i in indices], references, **extra, **examples)

        def number(function: Callable[[Any], Any], argument: Any) -> float:
            return self._number(self._guarded(function, argument, output), output)

        result = self._guarded(call, range(len(lines)), output)
        if result is None and self.takes_metric:
            return None
        # Inputs may differ between variants, as prompts do, so the answers identify the items.
        items = codec.digest([row["answers"] for row in rows])
        if isinstance(result, tuple) and len(result) == 2 and callable(result[1]):
            statistics, combine = self._array(result[0], 2, output), result[1]
            return Score.of_totals(items, statistics, lambda total: number(combine, total))
        result = result.tolist() if isinstance(result, np.ndarray) else result
        if isinstance(result, list) and len(result) == len(lines):
            return Score.of_mean(items, self._array(result, 1, output))

        def recompute(counts: Array) -> Array:
            draws = (np.repeat(np.arange(len(lines)), row).tolist() for row in counts)
            return np.array([number(call, indices) for indices in draws])

        return Score(items, len(lines), self._number(result, output), recompute)

    def _guarded(self, function: Callable[[Any], Any], argument: Any, output: Output) -> Any:
        try:
            return function(argument)
        except Exception as error:
            raise InputError(
                f"the metric {self.function} failed on {output.name}: {type(error).__name__}: "
                f"{error}\nIt is called as {_SIGNATURE}."
            ) from error

    def _number(self, score: Any, output: Output) -> float:
        if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
            raise InputError(
                f"the metric {self.function} must return a number for each prediction or one "
                f"finite number, but returned {score!r:.80} on {output.name}."
            )
        return float(score)

    def _array(self, values: Any, dimensions: int, output: Output) -> Array:
        array: Array = self._guarded(lambda v: np.asarray(v, dtype=float), values, output)
        if array.ndim != dimensions or not array.size or not np.isfinite(array).all():
            wanted = "a finite number" if dimensions == 1 else "a row of finite numbers"
            raise InputError(
                f"the metric {self.function} must return {wanted} for each item, but returned "
                f"{values!r:.80} on {output.name}."
            )
        return array
