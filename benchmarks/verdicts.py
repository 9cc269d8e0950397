"""Simulates users who add seeds after a look, and methods whose seeds sometimes collapse.

The looks and the p-values are trialtree's own. No comparison stops for futility, so each has every
chance of a wrong verdict.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from trialtree.report.stats import sequential
from trialtree.report.stats.claims import CONTRADICTED, SUPPORTED, p_values
from trialtree.report.stats.sequential import Looks
from trialtree.report.stats.significance import LEVEL
from trialtree.store.records import Look
from trialtree.sweep_file.seeds_spec import Rounds

Command = int | Rounds
"""The number of seeds that a command lists, or its rounds."""

HABITS: dict[str, list[Command]] = {
    "list one more seed at a time, from 3 to 10": [*range(3, 11)],
    "raise max from 6 to 12, 24 and 48": [Rounds(max=n) for n in (6, 12, 24, 48)],
    "list 3 seeds, then run rounds up to 30": [3, Rounds(max=30)],
    "run rounds up to 6, list 9, then run rounds up to 20": [Rounds(max=6), 9, Rounds(max=20)],
}


def verdicts(
    leads: np.ndarray, commands: Sequence[Command], is_equality: bool = False, margin: float = 0.0
) -> dict[int, np.ndarray]:
    """Return each sweep's verdict at each look: 1 is supported, -1 contradicted and 0 open."""
    seeds: list[Look] = []
    for time, command in enumerate(commands):
        most, rounds = (command, ()) if isinstance(command, int) else (command.max, command.sizes)
        seeds += [Look(time, rounds, [])] * (most - len(seeds))
    found = {}
    for n in Looks.of(seeds).within(len(seeds)):
        p = p_values(leads[:, :n], Looks.of(seeds[:n]), is_equality, margin)
        found[n] = np.where(p[CONTRADICTED] < LEVEL, -1, p[SUPPORTED] < LEVEL)
    return found


def normal(sweeps: int, lead: float = 0.0) -> np.ndarray:
    """Return leads with a standard deviation of 1, for 48 seeds of each sweep."""
    return np.random.default_rng(0).normal(lead, size=(sweeps, 48))


def collapsing(sweeps: int) -> np.ndarray:
    """Return leads of 1, of which a tenth collapse by 10, so that their mean is 0."""
    return normal(sweeps, 1) - 10 * (np.random.default_rng(1).random((sweeps, 48)) < 0.1)


def ever(found: dict[int, np.ndarray], *wanted: int) -> float:
    """Return the share of the sweeps that had one of these verdicts at any look."""
    return float(np.isin(list(found.values()), wanted).any(axis=0).mean())


def mean_seeds(found: dict[int, np.ndarray]) -> float:
    """Return the mean number of seeds at the first verdict, or else at the last look."""
    stops = [np.where(verdict, n, max(found)) for n, verdict in found.items()]
    return float(np.min(stops, axis=0).mean())


def main() -> None:
    """Print the error rate and the power of each habit, and what collapsed seeds lead to."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=100_000)
    sweeps = parser.parse_args().sweeps
    for habit, commands in HABITS.items():
        wrong = ever(verdicts(normal(sweeps), commands), 1, -1)
        power = ever(verdicts(normal(sweeps // 10, 1), commands), 1)
        print(f"{habit}: {wrong:.2%} wrong, power {power:.0%}", flush=True)
    for early_lead in (sequential.EARLY_LEAD, 0):
        sequential.EARLY_LEAD = early_lead
        print(f"Early rounds need a total lead of {early_lead} standard deviations:")
        for command in (5, Rounds(max=12), Rounds(max=20), Rounds(max=30)):
            false, true = (verdicts(x, [command]) for x in (collapsing(10_000), normal(10_000, 1)))
            name = f"{command} listed" if isinstance(command, int) else f"max {command.max}"
            print(
                f"  {name}: {ever(false, 1):.0%} supported although seeds collapse, "
                f"power {ever(true, 1):.0%} with {mean_seeds(true):.1f} seeds"
            )


if __name__ == "__main__":
    main()
