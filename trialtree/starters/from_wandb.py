"""Converting a W&B sweep into a sweep file, with a note on all that can't be carried over."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialtree.core import metric_names, splits
from trialtree.errors import InputError, suggest
from trialtree.planning.scripts.interface import Interface, Option
from trialtree.planning.scripts.script import interface_of
from trialtree.planning.scripts.source import UNKNOWN, Source
from trialtree.starters import passing, wandb_command, wandb_distributions
from trialtree.starters.draft import Draft, listing
from trialtree.starters.names import is_output, is_seed, output_word
from trialtree.starters.wandb_command import Parameter
from trialtree.starters.wandb_distributions import Converted
from trialtree.starters.yaml_text import Line
from trialtree.sweep_file.templates import MISSING

DEFAULT_TRIALS = 20
_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "gp", "custom": "tpe"}
_USED = ("program", "command", "method", "metric", "parameters", "early_terminate", "run_cap")


def draft_for(sweep: dict[str, Any], folder: Path) -> Draft:
    """Return the same study as a W&B sweep, whose agent would have run in `folder`."""
    method = sweep.get("method")
    if not isinstance(method, str) or method not in _SAMPLERS:
        raise InputError(f"unknown method '{method}'. {suggest(method, _SAMPLERS)}")
    titles = [str(sweep[key]).strip() for key in ("name", "description") if sweep.get(key)]
    draft = Draft(": ".join(titles) or "A sweep converted from W&B")
    program = _typed(sweep, "program", str) or MISSING
    command = _typed(sweep, "command", list) or wandb_command.DEFAULT
    source = _script(draft, folder, [program, *map(str, command)])
    interface = (interface_of(source) if source else None) or Interface()
    given, axes = _add_parameters(draft, _typed(sweep, "parameters", dict) or {}, interface)
    reads_wandb = bool(source and source.uses("wandb") and source.mentions("config"))
    draft.words = wandb_command.words_of(draft, command, program, given, reads_wandb)
    _add_other_options(draft, interface, source, given)
    if not draft.names("{seed}"):
        draft.sections.pop("seeds", None)

    metric = _typed(sweep, "metric", dict) or {}
    goal = metric.get("goal", "minimize")
    if goal not in ("minimize", "maximize"):
        raise InputError(f"metric.goal is '{goal}'. {suggest(goal, ('minimize', 'maximize'))}")
    name = str(metric.get("name") or "")
    if name and "goal" not in metric and metric_names.sign(name) != -1:
        draft.notes.append(f"{name} is minimised, because that is W&B's default goal. Check it.")
    lost = [key for key in sweep if key not in (*_USED, "name", "description")]
    lost += [f"metric.{key}" for key in metric if key not in ("name", "goal")]
    if method == "grid" or not axes:
        lost += [key for key in ("early_terminate", "run_cap") if key in sweep]
        _add_grid(draft, axes, name, goal)
    else:
        _add_search(draft, sweep, axes, name, goal)
        lost += _add_pruning(draft, _typed(sweep, "early_terminate", dict) or {})
    if lost:
        draft.notes.append(f"These keys were not carried over: {listing(lost)}.")
    return draft


def _add_parameters(
    draft: Draft, parameters: dict[str, Any], interface: Interface
) -> tuple[list[Parameter], dict[str, Converted]]:
    """Add the settings and seeds. Return how each parameter is passed, and those that vary."""
    given, axes = [], {}
    for name, found in _converted(draft, parameters, ""):
        values, option = found.listed(), interface.named(name)
        if draft.refuses(name, values):
            continue
        if is_seed(name) and "seeds" not in draft.sections and type(found.typical) is int:
            if not isinstance(found.values, list) and (values is None or len(values) > 10):
                values = [found.values["low"] + i for i in range(3)]
                draft.notes.append(f"Seeds are not sampled, so {name} became three fixed seeds.")
            draft.sections["seeds"] = values
            given.append(Parameter(name, "{seed}", option=option))
        elif is_output(name) and values == [found.typical] and isinstance(found.typical, str):
            given.append(Parameter(name, output_word(name, found.typical), option=option))
            draft.notes.append(f"{name} is now each trial's own folder, in place of {values[0]}.")
        else:
            key, varies = draft.key_for(name), values != [found.typical]
            default = option.default if option else UNKNOWN
            is_default = varies and type(default) is type(found.typical)
            draft.settings[key] = Line(default if is_default else found.typical)
            if varies:
                axes[key] = found
            if found.note:
                draft.notes.append(f"{name}: {found.note}")
            is_boolean = all(isinstance(value, bool) for value in values or [0])
            option = _as_given(option, name, values)
            given.append(Parameter(name, f"{{{key}}}", is_boolean, option))
    return given, axes


def _converted(
    draft: Draft, parameters: dict[str, Any], prefix: str
) -> Iterator[tuple[str, Converted]]:
    for key, spec in parameters.items():
        name = f"{prefix}{key}"
        if not isinstance(spec, dict):
            raise InputError(f"parameter {name}: expected keys such as `value:` or `values:`.")
        if isinstance(spec.get("parameters"), dict):
            draft.notes.append(f"The parameters in {name} are passed one by one, as {name}.KEY.")
            yield from _converted(draft, spec["parameters"], f"{name}.")
            continue
        try:
            yield name, wandb_distributions.convert(spec)
        except InputError as error:
            raise InputError(f"parameter {name}: {error}") from error


def _add_grid(draft: Draft, axes: dict[str, Converted], metric: str, goal: str) -> None:
    grid = {key: found.listed() for key, found in axes.items()}
    for key, values in grid.items():
        if values is None:
            raise InputError(
                f"parameter {key} has too many values for a grid. List its values, or change the "
                "method to random or bayes."
            )
        del draft.settings[key]
    if grid:
        draft.sections["grid"] = grid
    if metric:
        best = {metric: "lowest" if goal == "minimize" else "highest"}
        draft.sections["table"] = {"metrics": [metric], "best": Line(best)}


def _add_search(
    draft: Draft, sweep: dict[str, Any], axes: dict[str, Converted], metric: str, goal: str
) -> None:
    if not splits.is_validation(metric):
        old = metric or "no metric"
        metric = re.sub("(?i)(?<![a-z])test(?![a-z])", "valid", metric or "loss")
        metric = metric if splits.is_validation(metric) else f"valid_{metric}"
        draft.notes.append(
            f"A search needs a metric that is named as validation, and the sweep has {old}. Let "
            f"the script report {metric}, or change search.metric."
        )
    if (sampler := _SAMPLERS[sweep["method"]]) == "tpe":
        draft.notes.append(f"The method {sweep['method']} became Optuna's TPE.")
    if not (trials := _typed(sweep, "run_cap", int)):
        trials = DEFAULT_TRIALS
        draft.notes.append(f"The sweep has no run_cap, so search.trials is {trials}.")
    if len(seeds := draft.sections.get("seeds", [])) > 1:
        draft.notes.append(f"Each of the {trials} points runs with all {len(seeds)} seeds.")
    search = {"sampler": sampler, "trials": trials, "metric": metric, "direction": goal}
    search["space"] = {key: Line(found.values) for key, found in axes.items()}
    if not seeds:
        search["confirm_seeds"] = Line(0, "To confirm the best point, pass {seed} and set 3.")
    draft.sections["search"] = search


def _add_pruning(draft: Draft, rule: dict[str, Any]) -> list[str]:
    """Add W&B's Hyperband to the search, and return the keys that are left over.

    It has one bracket in which all runs are compared, so it is successive halving.
    """
    if rule.get("type") != "hyperband":
        return [f"early_terminate.{key}" for key in rule]
    eta, first, last, brackets = (
        _typed(rule, key, (int, float)) for key in ("eta", "min_iter", "max_iter", "s")
    )
    eta = max(round(eta or 3), 2)
    first = max(math.floor(first or (last or 0) * eta ** -max(brackets or 0, 0) + 1e-9), 1)
    pruning = {"rule": "halving", "factor": eta, "from_step": first}
    if last and math.floor(last) > first:
        pruning["to_step"] = math.floor(last)
    draft.sections["search"]["pruning"] = Line(pruning)
    draft.notes.append(
        "W&B's Hyperband has one bracket, so it became the rule halving. W&B counts how often the "
        "metric was logged, so check the rule's steps against those of your curve."
    )
    known = ("type", "eta", "min_iter", "max_iter", "s")
    return [f"early_terminate.{key}" for key in rule if key not in known]


def _as_given(option: Option | None, name: str, values: list[Any] | None) -> Option | None:
    """Return the option in the form that passes these values as the sweep means them."""
    if (
        option
        and option.kind == "switch"
        and name.replace("-", "_") != option.name.replace("-", "_")
    ):
        return Option(f"--{name}", False, "switch", on=f"--{name}")  # As in `no-cache: true`.
    if option and option.kind in ("list", "repeated"):
        are_lists = values and all(isinstance(value, list) for value in values)
        return option if are_lists else replace(option, kind="value")
    return option


def _script(draft: Draft, folder: Path, words: list[str]) -> Source | None:
    """Return the sweep's script, if it is there and can be parsed."""
    name = next((word for word in words if word.endswith(".py")), None)
    if name and not (folder / name).is_file():
        draft.notes.append(
            f"{name} was not found. Set `folder` to where the command should start."
        )
    elif name:
        with suppress(InputError):
            return Source(folder / name)
    return None


def _add_other_options(
    draft: Draft, interface: Interface, source: Source | None, given: list[Parameter]
) -> None:
    """Pass the script's options that the sweep leaves out, but that a step needs."""
    passed = [interface.named(parameter.name) for parameter in given]
    passed += [interface.flagged(word.partition("=")[0]) for word in draft.words]
    others = [o for o in interface.options if o not in passed and o.kind != "positional"]
    outputs = passing.outputs(draft, others, source)
    for option in others:
        if option.flag in outputs:
            draft.words += option.given(outputs[option.flag])
        elif option.required:
            draft.words += passing.add_setting(draft, option, has_args=False)
    if not draft.names("{out}"):
        draft.notes.append(
            "Pass {out} to the script as its output folder, to have its files kept."
        )


def _typed(section: dict[str, Any], key: str, kind: Any) -> Any:
    """Return the value of a key, or None if it is absent. A value of another type is refused."""
    value = section.get(key)
    if value is not None and not isinstance(value, kind):
        expected = {str: "text", list: "a list", dict: "a mapping", int: "an integer"}
        raise InputError(f"{key} must be {expected.get(kind, 'a number')}, but is {value!r}.")
    return value
