"""The rules that keep a search from test data and guesses, and its confirmation from its seeds.

They apply to a sweep that is about to run. A stored sweep opens even if it breaks them.
"""

import itertools

from trialtree.core import splits
from trialtree.core.trial import trial_name
from trialtree.environment import torch_build
from trialtree.errors import InputError, suggest
from trialtree.sweep_file import direction
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.search_spec import Search
from trialtree.sweep_file.seeds_spec import Rounds
from trialtree.sweep_file.tuning_spec import Tuning


def check(spec: SweepFile, where: str) -> None:
    """Raise `InputError` if a sweep's search, or what it says of an earlier one, is unsound."""
    if spec.tuning:
        _check_confirmation(spec, spec.tuning, where)
    if not (search := spec.search):
        return
    if isinstance(rounds := search.confirm_seeds, Rounds) and "first" in rounds.model_fields_set:
        raise InputError(
            f"{where}: search.confirm_seeds.first: the fresh seeds always follow those of the "
            "search. Leave this key out."
        )
    for key, names, known in (
        ("variants", search.variants, spec.variants),
        ("per", search.per, spec.grid),
    ):
        for name in (name for name in names if name not in known):
            kind = "variant" if key == "variants" else "axis of the grid"
            raise InputError(f"{where}: search.{key}: {name} is no {kind}. {suggest(name, known)}")
    if search.sampler == "gp" and not torch_build.IS_INSTALLED:
        raise InputError(
            f"{where}: search.sampler: gp needs torch. Install its build for CPUs beside "
            "trialtree-engine, or use tpe."
        )
    if search.pruning and search.pruning.factor % 1:  # A stored sweep may have such a factor.
        raise InputError(f"{where}: search.pruning.factor must be a whole number, such as 2 or 3.")
    curve = search.pruning and search.pruning.curve
    metrics = [("metric", search.metric), *([("pruning.curve", curve)] if curve else [])]
    for key, metric in [*metrics, *(("other_metrics", name) for name in search.other_metrics)]:
        for part in spec.table.parts_of(metric):
            _check_metric(part, f"{where}: search.{key}", is_marked=key != "other_metrics")
    _check_directions(spec, search, where)


def _check_directions(spec: SweepFile, search: Search, where: str) -> None:
    """Refuse a metric or a pruning curve of which nothing says which way is better."""
    signs = {"direction": (search.metric, direction.of_search(spec).sign)}
    rule = search.pruning
    if rule and rule.curve and rule.curve != search.metric and not rule.direction:
        signs["pruning.direction"] = rule.curve, direction.in_table(spec.table, rule.curve).sign
    for key, (metric, sign) in signs.items():
        if not sign:
            raise InputError(
                f"{where}: the name {metric} does not say which way is better. Set search.{key} "
                "to maximize or minimize."
            )


def _check_confirmation(spec: SweepFile, tuning: Tuning, where: str) -> None:
    if used := sorted(set(tuning.seeds) & set(spec.all_seeds)):
        raise InputError(
            f"{where}: seeds: the search chose its winners on seed {used[0]}, so that seed would "
            f"flatter them. Use seeds from {max(tuning.seeds) + 1} upwards."
        )
    searched = {"variant": list(dict.fromkeys(choice.variant for choice in tuning.choices))}
    axes = searched | {axis: spec.grid.get(axis, [None]) for axis in tuning.per}
    for values in itertools.product(*axes.values()):
        place = dict(zip(axes, values, strict=True))
        if not any(choice.covers(place) for choice in tuning.choices):
            raise InputError(
                f"{where}: grid: the search chose no settings for {trial_name(place)}. Change the "
                "grid in the search's own file, and run that."
            )


def _check_metric(metric: str, where: str, *, is_marked: bool) -> None:
    """Refuse a test metric. If `is_marked` is true, the name must also say validation."""
    if splits.is_test(metric):
        raise InputError(
            f"{where}: '{metric}' is a test metric, and a search sees validation data only. Name "
            "a metric such as valid/score; the winner is scored on the test data afterwards."
        )
    if is_marked and not splits.is_validation(metric):
        raise InputError(
            f"{where}: '{metric}' may be a test metric. A search needs a metric whose name "
            f"contains one of the words {', '.join(splits.VALIDATION)}, such as valid/{metric}, "
            "or starts with eval_ or eval/."
        )
