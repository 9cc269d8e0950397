"""The warnings about seeds that changed nothing, doubtful files and mixed GPU models."""

import os
from collections.abc import Iterable

from trialtree.report.numbers import listed
from trialtree.report.results import Results, Run
from trialtree.store.records import TrialRecord


def warnings(results: Results) -> list[str]:
    """Return all the warnings about a sweep's trials."""
    records = [run.record for run in results.runs]
    files = about_files_of_steps(records) if results.spec.all_steps else []
    others = _about_arguments(results) + _about_gpus(results)
    return _about_seeds(results) + files + others


def about_files_of_steps(records: Iterable[TrialRecord]) -> list[str]:
    """Return a note on the files that steps wrote outside `{out}` and their working folders."""
    outputs = (names for record in records for names in record.outputs.values())
    if not (paths := sorted({_path(name) for names in outputs for name in names})):
        return []
    return [
        f"Steps wrote {listed(paths)} by absolute paths. Such files are not stored, and a step "
        "that is reused does not write them again."
    ]


def _path(name: str) -> str:
    """Return the path in a recorded name, relative to the working folder if it lies in that."""
    place, is_rooted, rest = name.partition("//")
    roles, _, root = place.partition(":")
    if not is_rooted:
        return name.removeprefix("./")
    return rest if "cwd" in roles.split(",") else os.path.join(root, rest)


def _about_gpus(results: Results) -> list[str]:
    models = sorted({model for run in results.runs for model in run.record.gpus})
    if len(models) < 2:
        return []
    return [
        f"The stages ran on different GPU models: {listed(models)}. These round differently, "
        "and their times don't compare. Each trial's `gpus` tag in MLflow names its own."
    ]


def _about_arguments(results: Results) -> list[str]:
    """Return a warning for each stage that changed an argument, which its caller may rely on."""
    stages = {stage: names for run in results.runs for stage, names in run.record.mutated.items()}
    return [
        f"Warning: the stage {stage} changed its argument {listed(names)} in place. The trainable "
        "does not see that change, as it would after a plain call. Return the new value if it is "
        "needed, and otherwise change a copy."
        for stage, names in stages.items()
    ]


def _about_seeds(results: Results) -> list[str]:
    notes = []
    copies = [run for run in results.runs if run.copy_of]
    if copies:
        seeds = list(dict.fromkeys(run.place["seed"] for run in copies))
        notes.append(
            f"Warning: the seed changed nothing in {_where(results, copies)}. The trials with "
            f"seed {listed(seeds)} have the same outputs as an earlier seed, so they are not "
            "counted as repeats. If the method is random, pass the seed to its stages."
        )
    if tied := [run for run in results.runs if run.tied]:
        notes.append(
            f"Warning: all seeds gave exactly the same results in {_where(results, tied)}. They "
            "count as repeats, because random numbers were drawn. Check that the code uses the "
            "seed that it is given, and not a fixed one."
        )
    for drew, runs, how in (
        ("unseeded", results.runs, "from an unseeded generator, and one draw serves all seeds"),
        ("seeded", copies, "from a fixed seed"),
    ):
        affected = [run for run in runs if drew in run.seedless.values()]
        labels = (name for run in affected for name, d in run.seedless.items() if d == drew)
        if stages := list(dict.fromkeys(labels)):
            subject = "stage {} was" if len(stages) == 1 else "stages {} were"
            notes.append(
                f"Warning: in {_where(results, affected)}, the {subject.format(listed(stages))} "
                f"not given the seed, but drew random numbers {how}. The spread over seeds "
                "leaves out that randomness."
            )
    return notes


def _where(results: Results, runs: Iterable[Run]) -> str:
    """Name the values of the compared axis that these runs have."""
    axis = results.compared
    return listed(list(dict.fromkeys(results.heading({axis: run.place[axis]}) for run in runs)))
