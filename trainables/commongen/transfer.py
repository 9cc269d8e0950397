"""The scores of a continual run (section 3.4)."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

Scores = dict[str, float | None]


def summarise(history: dict[str, dict[str, Scores]]) -> Scores:
    """Flatten `history[trained through][evaluated on]`, whose domains are in training order.

    The result has these keys for each metric `m`:

    - `size_3/after_4/m` is a cell of Table 3.
    - `size_3/after_4/change/m` is the change since the round before, in brackets in Table 3.
    - `m` is the last model's mean over all domains.
    - `bwt/m` is backward transfer: the last model's score minus the score just after a domain was
      learnt, averaged over all domains except the last.
    """
    names = list(history)
    final = history[names[-1]]
    summary: Scores = {}
    for metric in final[names[-1]]:
        summary[metric] = _mean([final[name][metric] for name in names])
        summary[f"bwt/{metric}"] = _mean(
            [_difference(final[name][metric], history[name][name][metric]) for name in names[:-1]]
        )
        for index, name in enumerate(names):
            curve = {
                f"{name}/after_{step.removeprefix('size_')}": history[step][name][metric]
                for step in names[index:]
            }
            summary |= {f"{cell}/{metric}": value for cell, value in curve.items()}
            for before, cell in pairwise(curve):
                summary[f"{cell}/change/{metric}"] = _difference(curve[cell], curve[before])
    return summary


def _mean(values: Sequence[float | None]) -> float | None:
    """Return the mean, or None if any value is None."""
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _difference(after: float | None, before: float | None) -> float | None:
    return None if after is None or before is None else after - before
