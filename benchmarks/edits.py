"""Simulates series of edits under the rules of `trialtree compare`, with normal noise.

Run it with `python -m benchmarks.edits`. The rules are not told the size of the noise.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from trialtree.report.stats import edits

EDITS, SERIES = 100, 500


@dataclass
class Tally:
    """What a rule has made of some series."""

    edits: int = 0
    runs: int = 0
    gains: int = 0
    found: int = 0
    false: int = 0
    false_share: float = 0.0
    """The mean, over the series, of the share of their kept edits that are no gain."""


Rule = Callable[[random.Random, list[float], float, Tally], list[bool]]


def referee(rng: random.Random, effects: list[float], noise: float, tally: Tally) -> list[bool]:
    """Return whether each edit is judged `better`."""

    def run(mean: float) -> float:
        tally.runs += 1
        return rng.gauss(mean, noise)

    mean, kept, earlier = 0.0, list[bool](), list[list[float]]()
    stored = [run(mean) for _ in range(edits.OLD_RUNS)]
    for effect in effects:
        found = edits.screen(run(mean + effect), dict(enumerate(stored)), earlier)
        level, old, new = edits.level(len(earlier), sum(kept)), list[float](), list[float]()
        for n in edits.LOOKS.design:
            if found.verdict is None:
                old += [run(mean) for _ in range(n - len(old))]
                new += [run(mean + effect) for _ in range(n - len(new))]
                found = edits.confirm(old, new, level)
        earlier += [[b - a for a, b in zip(old, new, strict=True)]] if old else []
        kept.append(found.verdict == "better")
        mean, stored = (mean + effect, new) if kept[-1] else (mean, stored + old)
    return kept


def if_it_rose(rng: random.Random, effects: list[float], noise: float, tally: Tally) -> list[bool]:
    """Return whether each edit's one run beats the record."""
    mean, record, kept = 0.0, rng.gauss(0, noise), list[bool]()
    tally.runs += 1 + len(effects)
    for effect in effects:
        kept.append((score := rng.gauss(mean + effect, noise)) > record)
        mean, record = (mean + effect, score) if kept[-1] else (mean, record)
    return kept


def simulate(rule: Rule, gain: float, share: float, series: int, seed: int = 0) -> Tally:
    """Run series in which `share` of the edits gain `gain` standard deviations.

    Half of the others lose two. If no edit gains, all do nothing, which is the hardest case.
    """
    rng, tally = random.Random(seed), Tally(edits=series * EDITS)
    for _ in range(series):
        noise, others = 10 ** rng.uniform(-3, 2), (0, -2) if share else (0,)
        sizes = [gain if rng.random() < share else rng.choice(others) for _ in range(EDITS)]
        kept = rule(rng, [size * noise for size in sizes], noise, tally)
        false = sum(is_kept and size <= 0 for is_kept, size in zip(kept, sizes, strict=True))
        tally.gains += sum(size > 0 for size in sizes)
        tally.found, tally.false = tally.found + sum(kept) - false, tally.false + false
        tally.false_share += false / max(sum(kept), 1) / series
    return tally


def main() -> None:
    """Print a Markdown row for each rule and kind of series."""
    for name, gain, share in (("2 SD", 2, 0.1), ("1 SD", 1, 0.1), ("none", 0, 0)):
        for rule in (referee, if_it_rose):
            t = simulate(rule, gain, share, SERIES)
            found = f"{t.found / t.gains:.0%}" if t.gains else ""
            cells = [name, rule.__name__, f"{t.false_share:.1%}", found, f"{t.runs / t.edits:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
