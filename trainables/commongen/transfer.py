"""The scores of a continual run (section 3.4)."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

Scores = dict[str, float | None]


def summarise(history: dict[str, dict[str, Scores]]) -> Scores:
    """Flatten `history[trained through][evaluated on]`, with the domains in training order.

    For each metric `m`:

    - `size_3/after_4/m` is a cell of Table 3, and `size_3/after_4/change/m` its bracket;
    - `m` is the last model's mean over all domains;
    - `bwt/m` is backward transfer: over the earlier domains, the mean of the last model's score
      less the score just after that domain was learnt.
    """
    names = list(history)
    final = history[names[-1]]
    summary: Scores = {}
    for metric in final[names[-1]]:
        summary[metric] = _mean([final[name][metric] for name in names])
        summary[f"bwt/{metric}"] = _mean(
            [_less(final[name][metric], history[name][name][metric]) for name in names[:-1]]
        )
        for index, name in enumerate(names):
            curve = {
                f"{name}/after_{step.removeprefix('size_')}": history[step][name][metric]
                for step in names[index:]
            }
            summary |= {f"{cell}/{metric}": value for cell, value in curve.items()}
            for before, cell in pairwise(curve):
                summary[f"{cell}/change/{metric}"] = _less(curve[cell], curve[before])
    return summary


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _less(after: float | None, before: float | None) -> float | None:
    return None if after is None or before is None else after - before
