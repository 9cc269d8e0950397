"""Simulates sweeps that run until decided, and compares their trials with a fixed design's.

The scores are drawn from normal distributions. The rounds and the verdicts are trialtree's own.
"""

import argparse
import itertools
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np

from trialtree.commands.rounds import next_round
from trialtree.report.results import Results
from trialtree.report.stats import sequential
from trialtree.report.stats.claims import SUPPORTED, judge
from trialtree.report.stats.significance import LEVEL
from trialtree.store.records import TrialRecord, TrialRef
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.schema import SweepFile

MIX = {"large": 5.0, "small": 1.0, "absent": 0.0}
"""The reference's lead over each ablation, in standard deviations of a seed's difference."""
CLAIMS = {name: {"better": "full", "than": name} for name in MIX}


class Simulated(NamedTuple):
    """The outcome of many simulated sweeps."""

    trials: float
    """The mean number of trials in a sweep."""
    rates: Counter[tuple[str, str]]
    """The number of sweeps with each verdict, by claim and verdict."""


def simulate(
    leads: Mapping[str, float],
    claims: Mapping[str, Any],
    seeds: Any,
    sweeps: int,
    orders: int = 1,
    correlation: float = 0.0,
) -> Simulated:
    """Run sweeps in which `full` has the given leads. `correlation` is between a seed's orders."""
    spec = SweepFile.model_validate(
        {
            "trainable": "simulated:run",
            "variants": dict.fromkeys(["full", *leads]),
            "grid": {"order": list(range(orders))},
            "seeds": seeds,
            "claims": claims,
        }
    )
    generator, trials, rates = random.Random(0), 0, Counter[tuple[str, str]]()
    for _ in range(sweeps):
        records = []
        for variant, seed in itertools.product(spec.variants, spec.all_seeds):
            shared = generator.gauss(0, math.sqrt(correlation / 2)) - leads.get(variant, 0.0)
            for order in range(orders):
                score = generator.gauss(shared, math.sqrt((1 - correlation) / 2))
                axes = {"variant": variant, "order": order, "seed": seed}
                records.append(TrialRecord(axes, {}, {}, "finished", metrics={"score": score}))
        results = _run_rounds(spec, records)
        trials += len(results.runs)
        rates.update((text, judgement.verdict) for text, judgement in judge(results).items())
    return Simulated(trials / sweeps, rates)


def _run_rounds(spec: SweepFile, records: Sequence[TrialRecord]) -> Results:
    """Reveal the records round by round, and return the results after the last."""
    by_id = {str(index): record for index, record in enumerate(records)}
    reserve = [TrialRef(id_, "", record.axes) for id_, record in by_id.items()]
    first = spec.rounds[0] if spec.rounds else max(spec.all_seeds)
    listed, new = [], [trial for trial in reserve if trial.axes["seed"] <= first]
    while new:
        listed += new
        stored = SimpleNamespace(trials=listed, looks=[], time=0.0, spec=spec)
        sweep = SimpleNamespace(record=stored, records=by_id, store=None)
        results = Results(cast(StoredSweep, sweep), spec)
        wanted, known = next_round(results)[1], {trial.id for trial in listed}
        new = [trial for trial in reserve if trial.id not in known and wanted(trial.axes)]
    return results


def fixed_seeds(power: float) -> float:
    """Return the seeds with which listed seeds find the small effect with this power.

    The t-test's power is exact, at the level that Holm's method leaves once the large effect is
    decided. It is interpolated between whole numbers of seeds.
    """
    sizes = range(3, 100)
    powers = [sequential.power(MIX["small"], n, LEVEL / 2 / (len(MIX) - 1)) for n in sizes]
    return float(np.interp(power, powers, sizes))


def saving(most: int, sweeps: int) -> tuple[float, float, float]:
    """Return the power for the small effect, and the trials of rounds and of a fixed design."""
    rounds = simulate(MIX, CLAIMS, {"min": 3, "max": most}, sweeps)
    power = rounds.rates["small", SUPPORTED] / (sweeps + 2)  # No design has a power of 1.
    return power, rounds.trials, fixed_seeds(power) * (len(MIX) + 1)


def main() -> None:
    """Print the saving for several limits on the seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    sweeps = parser.parse_args().sweeps
    for most in (12, 20, 30):
        power, trials, fixed = saving(most, sweeps)
        print(
            f"max {most}: power {power:.1%}, {trials:.1f} trials against {fixed:.1f}, "
            f"saving {1 - trials / fixed:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
