"""Works out which of a trial's settings each step receives, and checks that all reach one."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from trialtree.errors import InputError, suggest
from trialtree.planning.scripts.script import script_of
from trialtree.sweep_file import direction, templates
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.step_spec import Step
from trialtree.sweep_file.templates import ARGS, OUT, SEED, Placeholder
from trialtree.values import codec
from trialtree.values.import_paths import stored_as

_LAUNCHERS = ("torchrun", "deepspeed", "accelerate")
_FOR_A_SHELL = re.compile(r"(^|=)~(/|$)|\$(\{+)?[A-Z][A-Z_\d]+\b|/\*|(?<![.\\])\*\.\w")
"""A home folder, a variable or a pattern of file names."""


@stored_as("trialtree.planning.step_calls:StepCall")
@dataclass(frozen=True)
class StepCall:
    """A step, with all that it receives in the trials of one config."""

    name: str
    step: Step
    values: dict[str, Any]
    """The settings that its placeholders name."""
    unnamed: dict[str, Any]
    """The settings that no step names, by dotted key, if it has `{args}` or uses W&B."""
    earlier: list[str]
    """The steps whose folders it names."""
    programs: dict[str, str]
    """Where its program and `python` are found, unless that is in trialtree's environment."""
    workers: int
    select_sign: int = 1
    """1 if the metric in its `select` is better when higher, and -1 if when lower."""


@stored_as("trialtree.planning.step_calls:StepInputs")
@dataclass(frozen=True)
class StepInputs:
    """The inputs of the trainable that runs steps."""

    calls: list[StepCall]
    speed: str
    """A hash that is equal for sweeps whose steps are expected to take equally long."""


def settings_of(
    config: Mapping[str, Any], changes: Mapping[str, Any], axes: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `config` with a variant's changes and the values of the other axes.

    A dotted key is the same as a nested one. As in Hydra, `model` may have a value beside
    `model.depth`, so only a null or an axis's mapping removes the keys below it.
    """
    flat: dict[str, Any] = {}
    for layer in (config, changes, axes):
        pairs = list(templates.flattened(layer))
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{key} is set both as a dotted key and a nested one. Keep one.")
        cleared = [key for key, value in pairs if value is None]
        cleared += [key for key in axes if layer is axes and isinstance(axes[key], dict)]
        flat = {k: v for k, v in flat.items() if not any(_is_below(k, key) for key in cleared)}
        flat |= pairs
    parents = {k for k, v in flat.items() if v in (None, {}) and _below(k, flat)}
    return templates.nested({key: value for key, value in flat.items() if key not in parents})


def inputs_of(spec: SweepFile, settings: Mapping[str, Any]) -> StepInputs:
    """Return the steps of a trial with these settings. Raise `InputError` if they don't fit."""
    steps, flat = spec.all_steps, dict(templates.flattened(settings))
    _check_keys(flat)
    values = {name: dict(_values(name, steps, flat)) for name in steps}
    named = {key for own in values.values() for key in own}
    named |= {f"{name}.{key}" for name in named - flat.keys() for key in _below(name, flat)}
    unnamed = {key: value for key, value in flat.items() if key not in named}
    takers = [name for name, step in steps.items() if step.names(ARGS)]
    takers = takers or (_reader_of_wandb_config(steps) if unnamed else [])
    args = {
        name: {k: v for k, v in unnamed.items() if name in takers and not leaves_out(step, k)}
        for name, step in steps.items()
    }
    if key := next((k for k in unnamed if not any(k in own for own in args.values())), None):
        raise InputError(
            f"the setting {key} reaches no step, so it would change nothing. Put {{{key}}} or "
            "{args} in a command, or remove the setting."
        )
    calls = [
        StepCall(
            name,
            step,
            values[name] | ({templates.OWN_CONFIG: step.config} if step.config else {}),
            args[name],
            [other for other in steps if other in _folders(step, values[name])],
            _programs(step),
            _workers(name, step, spec),
            select_sign(name, spec),
        )
        for name, step in steps.items()
    ]
    speed = codec.digest([[step.run for step in steps.values()], spec.config])[:16]
    return StepInputs(calls, speed)


def leaves_out(step: Step, key: str) -> bool:
    """Return whether a step's `without` lists a setting, or a group that holds it."""
    return any(key == name or _is_below(key, name) for name in step.without)


def search_path(path: str | None = None) -> str:
    """Return the folders in which programs are found: the shell's, and then trialtree's own."""
    return os.pathsep.join([path or os.environ.get("PATH", os.defpath), _own_programs()])


def find_program(word: str, folder: Path | str, path: str) -> str | None:
    """Return the program that a command's first word starts in `folder`, or None."""
    if os.sep in word:
        return shutil.which(os.path.abspath(os.path.join(folder, os.path.expanduser(word))))
    return shutil.which(word, path=path) or (sys.executable if word == "python" else None)


def check_programs(call: StepCall, folder: Path) -> None:
    """Raise `InputError` if a step's program or Python script is missing."""
    known, words = call.values.keys(), []
    for word in call.step.run[:2]:
        if any(p.expands or p.name not in known for p in templates.placeholders(word)):
            break
        words.append(templates.fill(word, call.values))
    if not words or "PATH" in call.step.env:
        return
    if not find_program(words[0], folder, search_path()):
        hint = f"Steps start in {folder}."
        if (folder / words[0]).is_file():
            hint = f"Name its interpreter, as in `python {words[0]}` or `bash {words[0]}`."
        raise InputError(f"step {call.name}: there is no program {words[0]}. {hint}")
    script = words[1] if words[1:] and "python" in words[0] else ""
    if script.endswith(".py") and not (folder / script).exists():
        raise InputError(f"step {call.name}: there is no {script}. Steps start in {folder}.")


def notes(spec: SweepFile) -> list[str]:
    """Return caveats about seeds that reach no step, and words that only a shell would expand."""
    found = []
    seeds = max(len(spec.all_seeds), spec.search.most_fresh_seeds if spec.search else 0)
    if seeds > 1 and spec.all_steps and not spec.passes_seed:
        found.append("No step names {seed}, so the trials of all seeds are one and the same run.")
    if words := list(dict.fromkeys(filter(_FOR_A_SHELL.search, _literal_words(spec)))):
        found.append(
            f"Steps have no shell, so they get {', '.join(words[:5])} as written. Unless the "
            "script expands ~, variables and * itself, write the paths in full."
        )
    return found


def _literal_words(spec: SweepFile) -> Iterator[str]:
    """Yield the arguments, variables and texts of `config` that steps get, but no inline code."""
    for step in spec.all_steps.values():
        yield from (word for before, word in pairwise(step.run) if before not in ("-c", "-lc"))
        yield from step.env.values()
    if spec.all_steps:
        yield from (v for _, v in templates.flattened(spec.config) if isinstance(v, str))


def _check_keys(keys: Iterable[str]) -> None:
    for key in keys:
        if key == SEED:
            raise InputError("config.seed: list the seeds under `seeds:`, and pass {seed}.")
        if key in (OUT, ARGS):
            raise InputError(f"config.{key}: {{{key}}} has another meaning. Rename the setting.")


def _values(
    name: str, steps: Mapping[str, Step], flat: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Yield the key and value of each setting that a step names."""
    earlier = list(steps)[: list(steps).index(name)]
    for found in (p for p in steps[name].placeholders if p.name not in (OUT, SEED, ARGS)):
        key, where = found.name, f"step {name}: {found}"
        inner = _below(key, flat)
        is_setting = key in flat or bool(inner)
        if not is_setting and (folder := key.partition("/")[0]) in (*steps, OUT):
            if folder == OUT or ".." in key.split("/") or "//" in key:
                raise InputError(f"{where} must be a path within an earlier step's folder.")
            key = folder
        if is_setting and key in earlier:
            raise InputError(f"{where} is both a setting and an earlier step. Rename one.")
        if is_setting:
            yield key, _checked(flat.get(key, templates.nested(inner)), found, where)
        elif key in earlier and found.style:
            raise InputError(f"{where} is a folder, so write {{{key}}}.")
        elif key in earlier and not steps[key].names(OUT):
            raise InputError(f"{where} would be empty, because step {key} is not given {{out}}.")
        elif key in steps and key not in earlier:
            raise InputError(f"{where} is not an earlier step. A step's own folder is {{out}}.")
        elif key not in earlier:
            choices = suggest(key, [*flat, *earlier, SEED, OUT, ARGS])
            raise InputError(f"{where} has no value. Give it one under `config`. {choices}")


def _folders(step: Step, values: Mapping[str, Any]) -> set[str]:
    """Return the first part of each placeholder that is not a setting."""
    return {p.name.partition("/")[0] for p in step.placeholders if p.name not in values}


def _checked(value: Any, found: Placeholder, where: str) -> Any:
    if found.style == "flag" and not isinstance(value, bool):
        raise InputError(f"{where} needs true or false, not {value!r}.")
    if found.style == "list" and not isinstance(value, list):
        raise InputError(f"{where} needs a list, not {value!r}.")
    return value


def _is_below(key: str, name: str) -> bool:
    return key.startswith(f"{name}.")


def _below(name: str, flat: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are nested in `name`, by the rest of their keys."""
    return {k.removeprefix(f"{name}."): v for k, v in flat.items() if _is_below(k, name)}


def _workers(name: str, step: Step, spec: SweepFile) -> int:
    workers, program = step.workers or spec.resources.workers, os.path.basename(step.run[0])
    if workers > 1 and (program in _LAUNCHERS or "torch.distributed.run" in step.run[:3]):
        raise InputError(
            f"step {name}: each of the {workers} workers would start its own launcher. Write "
            "`python SCRIPT` instead: the workers give it the variables that torchrun would."
        )
    return workers


def _reader_of_wandb_config(steps: Mapping[str, Step]) -> list[str]:
    """Return the only step whose script may read `wandb.config`, or none.

    It gets the settings through `wandb.config`, and its trial fails if it leaves any unread.
    """
    scripts = {name: script_of(step.run, Path.cwd()) for name, step in steps.items()}
    found = [name for name, s in scripts.items() if s and s.uses_wandb and s.mentions("config")]
    return found if len(found) == 1 else []


def select_sign(name: str, spec: SweepFile) -> int:
    """Return 1 if the metric in a step's `select` is better when higher, and else -1."""
    if not (select := spec.all_steps[name].select):
        return 1
    metric = select if name == list(spec.all_steps)[-1] else f"{name}/{select}"
    is_objective = spec.search and spec.search.metric == metric
    found = direction.of_search(spec) if is_objective else direction.in_table(spec.table, metric)
    if not found.sign:
        raise InputError(
            f"step {name}: the name in `select` does not say which way is better. Add `table: "
            f"{{best: {{{metric}: highest}}}}`, or `lowest`."
        )
    return found.sign


def _programs(step: Step) -> dict[str, str]:
    """Return the paths that make a step run again after another environment is activated."""
    words = {step.run[0]} if "python" in step.run[0] else {step.run[0], "python"}
    found = {w: shutil.which(w, path=search_path()) for w in sorted(words) if os.sep not in w}
    own = _own_programs()
    return {word: path for word, path in found.items() if path and os.path.dirname(path) != own}


def _own_programs() -> str:
    return os.path.dirname(sys.executable)
