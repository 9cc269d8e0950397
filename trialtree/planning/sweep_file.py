"""Reading a sweep file: its schema, its profiles, and `--set`."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, StrictInt, ValidationError, field_validator, model_validator

from trialtree.core import redaction
from trialtree.core.config import Config
from trialtree.core.errors import InputError, NewerRecordError, suggest
from trialtree.core.function import PATH, import_from
from trialtree.core.validation import checked
from trialtree.environment.machine import Resources
from trialtree.planning.report_spec import Claim, Figure, Table, check
from trialtree.planning.search_spec import Range, Search
from trialtree.planning.strict_yaml import parse
from trialtree.store.records import SweepRecord

Profile = Literal["demo", "small", "paper"]
PROFILES: tuple[str, ...] = get_args(Profile)


class SweepFile(Config):
    """A sweep file with one profile applied."""

    description: str = ""
    trainable: Annotated[str, Field(pattern=PATH)]
    folder: str = "."
    """Where relative paths start and modules are looked for, from the file's own folder."""
    config: dict[str, Any] = Field(default_factory=dict)
    variants: dict[str, dict[str, Any] | None] = Field({"default": None}, min_length=1)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    seeds: Annotated[tuple[StrictInt, ...], Field(min_length=1)] = (1,)
    search: Search | None = None
    resources: Resources = Field(default_factory=Resources)
    table: Table = Field(default_factory=Table)
    claims: dict[str, Claim | None] = Field(default_factory=dict)
    """By their wording. A profile removes one with null."""
    figures: dict[str, Figure | None] = Field(default_factory=dict)
    """By title."""
    profiles: dict[Profile, dict[str, Any] | None] = Field(default_factory=dict)

    @field_validator("description", mode="before")
    @classmethod
    def _may_be_blank(cls, description: Any) -> Any:
        return "" if description is None else description

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @model_validator(mode="after")
    def _known_axes(self) -> Self:
        check(self.table, self.grid)
        return self


@dataclass(frozen=True)
class LoadedSweep:
    path: Path
    profile: str
    spec: SweepFile

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def folder(self) -> Path:
        return (self.path.resolve().parent / Path(self.spec.folder).expanduser()).resolve()


def shipped() -> dict[str, Path]:
    """The sweeps that come with trialtree."""
    folder = Path(str(resources.files("search_spaces")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def profiles_of(name_or_file: str) -> list[str]:
    path = _find(name_or_file)
    return list(_profiles(_parse(path), path))


def load(name_or_file: str, profile: str, settings: Sequence[str] = ()) -> LoadedSweep:
    """Read a sweep, then apply its profile, then each `dotted.key=YAML` of `settings`.

    Afterwards, modules in the working folder and beside the file can be imported.
    """
    if profile not in PROFILES:
        raise InputError(f"unknown profile '{profile}'. {suggest(profile, PROFILES)}")
    path = _find(name_or_file)
    return resolve(read(path, profile), path, profile, settings)


def resolve(
    data: dict[str, Any], path: Path, profile: str, settings: Sequence[str]
) -> LoadedSweep:
    """As `load`, from what `read` gives or once gave. The settings change `data`."""
    keys = [apply(data, setting) for setting in settings]
    redaction.refuse(data, str(path))
    spec = checked(SweepFile, data, str(path))
    for axis in spec.grid:
        if f"config.{axis}" in keys:
            raise InputError(
                f"--set config.{axis} would do nothing, as the grid of {path} sets {axis}. "
                f"Use --set 'grid.{axis}=[...]' or --only {axis}=..."
            )
    for key in keys:
        top, *rest = key.split(".")
        # A variant's mapping is merged into the config, so only other values override.
        theirs = [lookup(changes, rest, {}) for changes in spec.variants.values()]
        if top == "config" and rest and not any(isinstance(value, dict) for value in theirs):
            raise InputError(
                f"--set {key} would do nothing, as every variant of {path} sets it. "
                f"Use --set variants.NAME.{'.'.join(rest)}=..."
            )
    loaded = LoadedSweep(path, profile, spec)
    if not loaded.folder.is_dir():
        raise InputError(f"{path}: folder: {loaded.folder} does not exist.")
    import_from(loaded.folder)
    return loaded


def stored(record: SweepRecord) -> SweepFile:
    """Return the sweep file that a stored sweep ran with."""
    try:
        return SweepFile.model_validate(record.spec)
    except ValidationError as error:
        raise NewerRecordError.at(f"The stored sweep {record.name}") from error


def read(path: Path, profile: str) -> dict[str, Any]:
    """The file with its profile applied, not yet checked."""
    base = _parse(path)
    profiles = _profiles(base, path)
    if profiles and profile not in profiles:
        raise InputError(f"{path} has no profile '{profile}'. {suggest(profile, profiles)}")
    return merge(base, profiles.get(profile, {}))


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A copy of `base` with `changes`: mappings are merged, and anything else is replaced."""
    merged = {k: merge(v, {}) if isinstance(v, dict) else v for k, v in base.items()}
    for key, value in changes.items():
        if isinstance(value, dict):
            old = merged.get(key)
            value = merge(old if isinstance(old, dict) else {}, value)
        merged[key] = value
    return merged


def assign(data: dict[str, Any], keys: Sequence[str], value: Any) -> None:
    """Set `data[keys[0]][keys[1]]...`, making the mappings on the way."""
    for key in keys[:-1]:
        if data.get(key) is None:
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict):
            raise InputError(f"can't set {'.'.join(keys)}: {key} is {data!r} and has no keys.")
    data[keys[-1]] = value


def lookup(data: Any, keys: Sequence[str], default: Any) -> Any:
    """`data[keys[0]][keys[1]]...`, or `default` where the way there ends early."""
    for key in keys:
        if not isinstance(data, dict) or key not in data:
            return default
        data = data[key]
    return data


def _profiles(base: dict[str, Any], path: Path) -> dict[str, dict[str, Any]]:
    only_profiles = {"trainable": "a:b", "profiles": base.get("profiles", {})}
    profiles = checked(SweepFile, only_profiles, str(path)).profiles
    return {name: changes or {} for name, changes in profiles.items()}


def apply(data: dict[str, Any], setting: str) -> str:
    """Carry out one `--set`, and return its key."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    keys = key.split(".")
    if not equals or not all(keys):
        raise InputError(f"--set {setting}: expected dotted.key=YAML, as in --set 'seeds=[1]'.")
    if keys[0] == "profiles":
        raise InputError(f"--set {setting}: --set is applied after the profile; leave that out.")
    if keys[0] == "grid" and len(keys) > 2:  # An axis's own name may be dotted.
        keys = ["grid", ".".join(keys[1:])]
    if keys[:2] == ["search", "space"] and len(keys) > 3:
        space, inner = lookup(data, keys[:2], None) or {}, ".".join(keys[2:-1])
        of_range = keys[-1] in Range.model_fields and isinstance(lookup(space, [inner], 0), dict)
        keys[2:] = [inner, keys[-1]] if of_range else [".".join(keys[2:])]
    assign(data, keys, parse(text, f"--set {key}"))
    return key


def _find(name_or_file: str) -> Path:
    if Path(name_or_file).is_file():
        return Path(name_or_file)
    if name_or_file in shipped():
        return shipped()[name_or_file]
    raise InputError(
        f"'{name_or_file}' is neither a file nor a shipped sweep. "
        + suggest(name_or_file, shipped())
    )


def _parse(path: Path) -> dict[str, Any]:
    try:
        data = parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected keys such as `trainable:` and `variants:`.")
    return data
