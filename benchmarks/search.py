"""Compare the costs of searching DMEA's Appendix A.8 in the demo: `python -m benchmarks.search`.

Each run starts in an empty home, and none is confirmed on the test data.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.agreement import Comparison
from benchmarks.commands import timed
from benchmarks.setting import Setting
from benchmarks.sweep import scores
from trialtree import InputError, sites
from trialtree.environment.machine import Resources
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

SWEEP, METRIC = "dmea_search", "valid/score"
PARTS = ("grid", "tpe", "unshared", "seeds")
SAMPLER_SEEDS = (0, 1, 2)
TRAINING_SEEDS = (1, 2, 3, 4, 5)
TPE = (
    "search.sampler=tpe",
    "search.trials=40",
    # No searched setting affects the first of the five tasks, so the rungs are tasks 2 and 4.
    "search.pruning={rule: halving, factor: 2, from_step: 2, to_step: 5}",
)
SAMPLE = (
    "search.sampler=random",
    "search.trials=8",
    "config.q=1",  # The config's own values would be tried first if they lay in the space.
)
WARM_UP = 2
"""The sample's first points, whose times include each worker's start-up and are not scaled up."""
TRAINING_STAGES = ("expand", "adapt")
PRETRAINING = "warm_up"
"""The stage that trains the tiny model, which stands for a pretrained one."""
GOAL = 50
"""The factor by which TPE should cost less than the unshared grid."""

Results = dict[str, dict[str, Any]]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the chosen parts, and print the results of all parts so far."""
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument(
        "--part",
        choices=PARTS,
        action="append",
        help="Run only this part. Can be repeated. `seeds` retrains the winner of `grid`.",
    )
    parser.add_argument(
        "--results", type=Path, help="A JSON file that collects the results of several commands."
    )
    parser.add_argument("--set", action="append", default=[], help="Passed to each sweep.")
    parser.add_argument("--debug", action="store_true", help="Passed to each sweep.")
    options = parser.parse_args(arguments)
    file, parts = options.results, options.part or PARTS
    results: Results = json.loads(file.read_text()) if file and file.exists() else {}
    if "seeds" in parts and "grid" not in (*parts, *results):
        parser.error("the part seeds needs the part grid, in this command or in --results")
    common = [f"--set={setting}" for setting in options.set] + ["--debug"] * options.debug
    for part in (part for part in PARTS if part in parts):
        for name, settings in _runs(part, results):
            own = [f"--set={setting}" for setting in settings]
            results[name] = _measure(common + own + ["--no-share"] * (part == "unshared"))
            if file:
                file.write_text(json.dumps(results, indent=1))
    print("\n".join([*_table(results), "", *_comparison(results)]))


def against_unshared(setting: Setting) -> Comparison:
    """Time the grid, and scale a sample of its points that runs without sharing up to all of them.

    The scaled time is the sample's wall time, plus the stages of the other points, evenly spread
    over the workers. Those points don't train the tiny model again, and cost the engine nothing.
    """
    if setting.tiny:
        raise InputError("search has no tiny form. Leave out --tiny, or choose pairs with --only.")
    grid, sample = _measure([]), _measure([*(f"--set={s}" for s in SAMPLE), "--no-share"])
    times = zip(sample["trial_seconds"], sample["pretraining_seconds"], strict=True)
    each = [seconds - pretraining for seconds, pretraining in times][WARM_UP:]
    workers = sites.current().hardware().group_spec(Resources()).capacity
    others = (grid["points"] - sample["points"]) / workers
    baseline = {
        "round_seconds": sample["wall_seconds"] + others * fmean(each),
        "standard_error": others * stdev(each) / len(each) ** 0.5,
        "sample_seconds": sample["wall_seconds"],
        "point_seconds": fmean(each),
        "training_stages": grid["points"] * sample["training_stages"] / sample["points"],
    }
    ours = {"round_seconds": grid["wall_seconds"], "worker_seconds": grid["worker_seconds"]}
    found, expected = grid["scores_by_axes"], sample["scores_by_axes"]
    error = max(abs(found[axes] - expected[axes]) for axes in expected) / 100
    return Comparison(
        ours | {name: grid[name] for name in ("peak_gib", "training_stages")},
        baseline | {"peak_gib": sample["peak_gib"]},
        {"error": error, "trials": len(expected)},
    )


def _runs(part: str, results: Results) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield the name and the settings of each sweep in a part."""
    if part == "tpe":
        yield from ((f"tpe {seed}", (*TPE, f"search.seed={seed}")) for seed in SAMPLER_SEEDS)
    elif part == "seeds":
        space = {name: [value] for name, value in results["grid"]["params"].items()}
        yield part, (f"search.space={json.dumps(space)}", f"seeds={list(TRAINING_SEEDS)}")
    else:
        yield part, SAMPLE if part == "unshared" else ()


def _measure(options: list[str]) -> dict[str, Any]:
    """Run the search in an empty home, and return its cost and its scores."""
    with TemporaryDirectory() as home:
        command = ["trialtree", "sweep", SWEEP, "--profile=demo", "--json", f"--home={home}"]
        cost, summary = timed(*command, "--set=search.confirm_seeds=0", *options)
        store = Store(Path(home, "store"))
        [sweep] = store.sweeps()
        records = StoredSweep(store, sweep).records
        stages_by_trial = [records[trial["id"]].stages for trial in summary["trials"]]
    [search], stages = summary["search"]["variants"].values(), summary["executed_by_stage"]
    by_axes = scores(summary, METRIC)
    return {
        "points": len(search["points"]),
        "pruned": sum(point["status"] == "pruned" for point in search["points"]),
        "worker_seconds": summary["stage_seconds"]["executed"],
        "requested_seconds": summary["stage_seconds"]["unshared"],
        "training_stages": sum(
            count for name, count in stages.items() if name.partition(":")[2] in TRAINING_STAGES
        ),
        "trial_seconds": [sum(use.seconds for use in uses) for uses in stages_by_trial],
        "pretraining_seconds": [
            sum(use.seconds for use in uses if use.label == PRETRAINING)
            for uses in stages_by_trial
        ],
        "wall_seconds": cost["round_seconds"],
        "peak_gib": cost["peak_gib"],
        "best": search["best"]["value"],
        "params": search["best"]["params"],
        "scores": list(by_axes.values()),
        "scores_by_axes": by_axes,
    }


def _table(results: Results) -> Iterator[str]:
    yield f"| Run | Points | Pruned | Worker time | Training stages | Wall time | Best {METRIC} |"
    yield "|---|---:|---:|---:|---:|---:|---:|"
    for name, run in results.items():
        if name != "seeds":
            yield (
                f"| {name} | {run['points']} | {run['pruned']} | {run['worker_seconds']:,.0f} s | "
                f"{run['training_stages']:,} | {run['wall_seconds']:,.0f} s | {run['best']:.2f} |"
            )


def _comparison(results: Results) -> Iterator[str]:
    """Yield each comparison whose parts have run."""
    grid, sample, seeds = (results.get(name) for name in ("grid", "unshared", "seeds"))
    searches = {name: run for name, run in results.items() if name.startswith("tpe")}
    if len(bests := [run["best"] for run in searches.values()]) > 1:
        yield f"TPE's best score, over the sampler's seeds: {_spread(bests)}."
    if seeds:
        values = seeds["scores"]
        yield f"The grid's winner, over {len(values)} training seeds: {_spread(values)}."
    if not grid:
        return
    yield f"The grid's points: {_spread(grid['scores'])}. The winner is {grid['params']}."
    for name, run in searches.items():
        better = sum(score > run["best"] for score in grid["scores"])
        yield (
            f"{name} ends {grid['best'] - run['best']:.2f} below the grid's best. "
            f"{better} of the grid's {grid['points']} points are better."
        )
    if not sample:
        return
    times = [grid["points"] * seconds for seconds in sample["trial_seconds"][WARM_UP:]]
    if len(times) < 2:
        yield f"Scaling up needs a sample of at least {WARM_UP + 2} points."
        return
    seconds, stages = fmean(times), grid["points"] * sample["training_stages"] / sample["points"]
    yield (
        f"The unshared grid, scaled up from {len(times)} random points: {seconds:,.0f} s of "
        f"worker time (standard error {stdev(times) / len(times) ** 0.5:,.0f} s) and "
        f"{stages:,.0f} training stages. The shared grid's recorded times add up to "
        f"{grid['requested_seconds']:,.0f} s without sharing."
    )
    for name, run in ({"grid": grid} | searches).items():
        yield (
            f"{name} takes 1/{seconds / run['worker_seconds']:.1f} of that time, and "
            f"1/{stages / run['training_stages']:.1f} of those stages."
        )
    yield f"The goal for TPE is 1/{GOAL}."


def _spread(scores: list[float]) -> str:
    return (
        f"mean {fmean(scores):.2f}, standard deviation {stdev(scores):.2f}, "
        f"from {min(scores):.2f} to {max(scores):.2f}"
    )


if __name__ == "__main__":
    main()
