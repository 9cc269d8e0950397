"""The schema of a sweep file, and how a file is read with its profile and `--set` options."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from trialtree.core import redaction, stand_ins
from trialtree.core.config import Config
from trialtree.core.trainable import STEPS
from trialtree.core.validation import checked
from trialtree.environment.machine import Resources
from trialtree.errors import InputError, NewerRecordError, suggest
from trialtree.store.records import SweepRecord
from trialtree.sweep_file import ablations, limits, strict_yaml, sweep_source, unquoted
from trialtree.sweep_file.nested import assign, lookup
from trialtree.sweep_file.report_spec import Claim, Figure, Table, check
from trialtree.sweep_file.search_spec import Range, Search
from trialtree.sweep_file.seeds_spec import Rounds, Seeds
from trialtree.sweep_file.step_spec import COMMAND, Step, check_name, part_at
from trialtree.sweep_file.sweep_source import PROFILES, Extends, Profile
from trialtree.sweep_file.sweep_source import shipped as shipped
from trialtree.sweep_file.tuning_spec import Tuning
from trialtree.sweep_file.unquoted import Location, Unquoted
from trialtree.values.function import PATH, import_from


class SweepFile(Config):
    """The contents of a sweep file, after one profile has been applied."""

    # Otherwise a setting of `.inf` would be stored as null.
    model_config = ConfigDict(ser_json_inf_nan="constants")

    extends: str | Extends | None = None
    """The file or shipped sweep that this file changes. Reading a file replaces this key."""
    description: str = ""
    """A short description of the sweep, which `trialtree list` and the report show."""
    trainable: Annotated[str, Field(pattern=PATH)] = STEPS
    """The import path of the function that each trial runs, as `package.module:function`."""
    steps: dict[Annotated[str, AfterValidator(check_name)], Step | None] = Field(
        default_factory=dict
    )
    """The commands that each trial runs in place of a trainable, by name. Null removes one."""
    command: Step | None = None
    """The same as `steps` with one step, which is called `command`."""
    folder: str = "."
    """The folder for resolving relative paths and finding modules, relative to the file's own."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The base settings of the trainable, which its `Config` class validates."""
    ablate: dict[str, Any] = Field(default_factory=dict)
    """The value that turns off each part, by dotted key. Reading a file makes these variants."""
    variants: dict[str, dict[str, Any] | None] = Field({"default": None}, min_length=1)
    """The changes that each variant makes to `config`, by name. Null means no changes."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """The values of further axes, by dotted config key. Each variant runs at every combination."""
    seeds: Seeds = (1,)
    """The seeds with which each variant runs at each point of the grid, or a range of counts."""
    search: Search | None = None
    """The hyperparameter search, if there is one."""
    tuning: Tuning | None = None
    """What an earlier search chose. A search writes this into the sweep that confirms it."""
    resources: Resources = Field(default_factory=Resources)
    """The workers, cores and GPUs on which each trial trains."""
    table: Table = Field(default_factory=Table)
    """The metrics and layout of the report's tables."""
    claims: dict[str, Claim | None] = Field(default_factory=dict)
    """The claims that the report tests, by their wording. Null removes one, as in a profile."""
    figures: dict[str, Figure | None] = Field(default_factory=dict)
    """The report's figures, by title. Null removes one."""
    profiles: dict[Profile, dict[str, Any] | None] = Field(default_factory=dict)
    """The changes that each profile makes to the rest of the file.

    Mappings are merged key by key, and any other value is replaced.
    """

    @field_validator("description", mode="before")
    @classmethod
    def _may_be_blank(cls, description: Any) -> Any:
        return "" if description is None else description

    @model_validator(mode="after")
    def _known_axes(self) -> Self:
        check(self.table, self.grid)
        return self

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> Self:
        given = {"trainable": self.trainable != STEPS, "command": self.command}
        keys = [key for key, value in (given | {"steps": self._steps}).items() if value]
        if not keys:
            raise ValueError(
                "trainable is missing. Name a Python function with `trainable`, or run your "
                "script with `command` or `steps`"
            )
        if len(keys) > 1:
            raise ValueError(f"{keys[0]} and {keys[1]} both say what a trial runs. Keep one")
        return self

    @property
    def all_seeds(self) -> tuple[int, ...]:
        """Every seed that the sweep may run, in order."""
        if not isinstance(seeds := self.seeds, Rounds):
            return seeds
        if self.tuning and self.tuning.seeds and "first" not in seeds.model_fields_set:
            seeds = seeds.model_copy(update={"first": (max(self.tuning.seeds) + 1,)})
        return seeds.seeds

    @property
    def rounds(self) -> tuple[int, ...]:
        """The number of seeds after each round. It is empty if the seeds are listed."""
        return self.seeds.sizes if isinstance(self.seeds, Rounds) else ()

    @property
    def _steps(self) -> dict[str, Step]:
        return {name: step for name, step in self.steps.items() if step}

    @property
    def all_steps(self) -> dict[str, Step]:
        """The steps by name, whichever section gives them. There are none beside a trainable."""
        return {COMMAND: self.command} if self.command else self._steps

    @property
    def unit(self) -> str:
        """What messages call a piece of a trial's work: a step, or else a stage."""
        return "step" if self.all_steps else "stage"

    @property
    def step_identities(self) -> dict[str, dict[str, Any]]:
        """The parts of each step that can change its result, by the step's name."""
        return {name: step.identity for name, step in self.all_steps.items()}

    @property
    def passes_seed(self) -> bool:
        """Whether any step names `{seed}`."""
        return any(step.names("seed") for step in self.all_steps.values())

    def with_paths(self, relocated: Callable[[Any], Any]) -> Self:
        """Return a copy whose settings and steps have been passed through `relocated`."""

        def moved(step: Step | None) -> Step | None:
            return step and Step(**relocated(step.model_dump(mode="json", exclude_unset=True)))

        changes = relocated({key: getattr(self, key) for key in ("config", "variants", "grid")})
        if self.tuning:
            changes["tuning"] = Tuning(**relocated(self.tuning.model_dump(exclude_unset=True)))
        if self.command:
            changes["command"] = moved(self.command)
        elif self.steps:
            changes["steps"] = {name: moved(step) for name, step in self.steps.items()}
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class LoadedSweep:
    """A validated sweep file, with its path and the profile that was applied."""

    path: Path
    profile: str
    spec: SweepFile
    unquoted: Mapping[Location, Unquoted] = field(default_factory=dict)
    """The trainable's settings whose reading depends on its `Config` class. A plan reads them."""
    bases: Mapping[str, Path] = field(default_factory=dict)
    """The user's files that it extends, directly or not, by the text that names each."""

    @property
    def name(self) -> str:
        """The sweep's name, which is the file's name without its extension."""
        return self.path.stem

    @property
    def folder(self) -> Path:
        """The absolute folder in which relative paths are resolved and modules are looked for."""
        return (self.path.resolve().parent / os.path.expanduser(self.spec.folder)).resolve()

    def where(self, variant: str) -> str:
        """Return how errors in a variant's settings name the file, and the variant if need be."""
        has_changes = self.spec.variants[variant]
        return f"{self.path} (variant {variant})" if has_changes else str(self.path)


def profiles_of(name_or_file: str) -> list[str]:
    """Return the names of the profiles that a sweep file defines."""
    return list(sweep_source.read(sweep_source.find(name_or_file)).profiles)


def load(name_or_file: str, profile: str, settings: Sequence[str] = ()) -> LoadedSweep:
    """Read a sweep file, apply its profile and then each `dotted.key=YAML` of `settings`.

    Afterwards, modules in the working folder and in the sweep's folder can be imported.
    """
    if profile not in PROFILES:
        raise InputError(f"unknown profile '{profile}'. {suggest(profile, PROFILES)}")
    source = sweep_source.read(sweep_source.find(name_or_file))
    loaded = resolve(source.under(profile), source.path, profile, settings)
    return replace(loaded, bases=source.bases)


def resolve(
    data: dict[str, Any], path: Path, profile: str, settings: Sequence[str]
) -> LoadedSweep:
    """Apply `settings` to a sweep's `data` in place, and validate it.

    This is the second half of `load`. `data` comes from a file or from a stored sweep.
    """
    keys = []
    for setting in settings:
        key = _apply(data, setting)
        if (top := key.partition(".")[0]) not in SweepFile.model_fields:
            raise InputError(
                f"--set {key}: unknown key {top}. For a setting of the trainable, write "
                f"--set config.{key}=... Other keys are those of a sweep file. "
                + suggest(top, SweepFile.model_fields)
            )
        keys.append(key)
    if "extends" in data:
        raise InputError(f"{path}: a profile or --set can't give `extends`. Put it at the top.")
    data = dict(data)
    ablations.expand(data, str(path))
    undecided = {at: value for at, value in unquoted.find(data) if _is_for_trainable(at)}
    data = _plain(data)
    if "trainable" in data and data["trainable"] != STEPS:
        # A trainable could pass a credential on to a stage, whose arguments are stored.
        redaction.refuse_credentials(data, str(path))
    data = stand_ins.conceal(data)
    redaction.refuse_doubtful(data, str(path))
    spec = checked(SweepFile, data, str(path))
    _check_size(spec, path)
    _check_rounds(spec, path)
    if len(spec.all_seeds) > 1 and spec.all_steps and not spec.passes_seed:
        raise InputError(
            f"{path}: no step names {{seed}}, so all seeds would be the same run. Pass it to the "
            "script, as in `--seed {seed}`, or list one seed."
        )
    for axis in spec.grid:
        if f"config.{axis}" in keys:
            raise InputError(
                f"--set config.{axis} would do nothing, because the grid of {path} sets "
                f"{axis}. Use --set 'grid.{axis}=[...]' or --only {axis}=..."
            )
    for key in keys:
        top, *rest = key.split(".")
        # A variant overrides the key only with a value that is not a mapping, because mappings
        # are merged. A variant that doesn't set the key gives an empty mapping here.
        overrides = [lookup(changes, rest, {}) for changes in spec.variants.values()]
        if top == "config" and rest and not any(isinstance(value, dict) for value in overrides):
            raise InputError(
                f"--set {key} would do nothing, because every variant of {path} sets it. "
                f"Use --set variants.NAME.{'.'.join(rest)}=..."
            )
    loaded = LoadedSweep(path, profile, spec, undecided)
    if "\0" in spec.folder:
        raise InputError(f"{path}: folder: {spec.folder!r} is not a valid path.")
    if not os.path.isdir(loaded.folder):
        raise InputError(f"{path}: folder: {loaded.folder} does not exist.")
    import_from(loaded.folder)
    return loaded


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    """Return a sweep's data with each unquoted value read as the file's own schema needs it."""
    found = dict(unquoted.find(data))
    words = {value for at, value in found.items() if part_at(at) in ("run", "env")}
    # A claim names a value of the grid by the spelling that tables show.
    spelt = {v for at, v in found.items() if v.keeps_spelling and part_at(at) != "config"}
    texts = unquoted.fit(SweepFile, data, words | spelt)
    for at, value in found.items():
        is_doubtful = value.may_be_name if part_at(at) == "config" else value.may_be_octal
        if is_doubtful and value not in texts and not _is_for_trainable(at):
            raise value.refusal()
    return dict(unquoted.plain(data, texts))


def _is_for_trainable(location: Location) -> bool:
    """Return whether the value at a location is validated by the trainable's `Config` class."""
    if location[:2] == ("search", "variants"):
        location = ("search", *location[3:])
    if location[:2] == ("search", "space"):  # A list's choices are, but a range's bounds are not.
        return len(location) > 3 and isinstance(location[3], int)
    return location[0] in ("config", "ablate", "variants", "grid")


def _check_size(spec: SweepFile, path: Path) -> None:
    """Raise `InputError` if the axes pass a limit. `Space` checks a search's points."""
    for axis in (*spec.grid, *(spec.search.parameters if spec.search else ())):
        limits.check_dotted(axis, str(path))
    points = len(spec.variants) * math.prod(map(len, spec.grid.values()))
    fix = "Use fewer variants, grid values or seeds, or sample the values with a `search`."
    limits.check_trials(points * len(spec.all_seeds), str(path), fix)
    if spec.search:
        count = 2 * points * spec.search.most_fresh_seeds  # Each variant, as it is and tuned.
        limits.check_trials(count, f"{path}: the confirmation", "Lower search.confirm_seeds.")


def _check_rounds(spec: SweepFile, path: Path) -> None:
    """Raise `InputError` if seeds are to be added in rounds, but no claim could decide on them."""
    if spec.rounds and spec.search:
        raise InputError(
            f"{path}: a search needs a list of seeds, such as [1]. To test its winners until the "
            "claims are decided, give `min` and `max` to search.confirm_seeds."
        )
    if spec.rounds and all(len(axis) == 1 for axis in (spec.variants, *spec.grid.values())):
        raise InputError(
            f"{path}: seeds with `min` and `max` are added until claims are decided, but there is "
            "nothing to compare. Add a variant, or list the seeds."
        )


def stored(record: SweepRecord) -> SweepFile:
    """Return the sweep file that a stored sweep ran with."""
    try:
        return SweepFile.model_validate(record.spec)
    except ValidationError as error:
        raise NewerRecordError.at(f"The stored sweep {record.name}") from error


def read(path: Path, profile: str) -> dict[str, Any]:
    """Return the file's contents with the profile applied, but not yet validated."""
    return _plain(sweep_source.read(path).under(profile))


def apply(data: dict[str, Any], setting: str) -> str:
    """Apply one `--set` option to `data` in place, and return its key."""
    key = _apply(data, setting)
    data.update(_plain(data))
    return key


def _apply(data: dict[str, Any], setting: str) -> str:
    """Assign an option's value, which may be `Unquoted`, and return its key."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    keys = key.split(".")
    if not equals or not all(keys):
        raise InputError(f"--set {setting}: expected dotted.key=YAML, as in --set 'seeds=[1]'.")
    limits.check_dotted(key, "--set")
    if keys[0] == "profiles":
        raise InputError(
            f"--set {setting}: --set is applied after the profile, so leave `profiles.NAME.` out "
            "of the key."
        )
    if keys[0] == "grid" and len(keys) > 2:  # An axis's own name may be dotted.
        keys = ["grid", ".".join(keys[1:])]
    if keys[:2] == ["search", "space"] and len(keys) > 3:
        # The last part is either a field of an existing range, or the end of a dotted name.
        space, name = lookup(data, keys[:2], None) or {}, ".".join(keys[2:-1])
        if keys[-1] in Range.model_fields and isinstance(lookup(space, [name], None), dict):
            keys[2:] = [name, keys[-1]]
        else:
            keys[2:] = [".".join(keys[2:])]
    step = keys[: {"command": 1, "steps": 2}.get(keys[0], len(keys))]
    if step != keys and isinstance(run := lookup(data, step, None), str | list):
        assign(data, step, {"run": run})  # The file gives this step in its short form.
    if text.startswith("#"):
        raise InputError(f"--set {key}: {text} would be a comment. Put the value in quotes.")
    assign(data, keys, strict_yaml.read(text, f"--set {key}", tuple(keys)))
    return key
