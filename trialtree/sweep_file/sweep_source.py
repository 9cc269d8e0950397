"""Finding a sweep file, and merging it with its profiles and the files that it extends."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from trialtree.core.config import Config
from trialtree.core.validation import checked
from trialtree.environment import origin
from trialtree.errors import InputError, suggest
from trialtree.reuse import revision
from trialtree.sweep_file import limits, strict_yaml, unquoted
from trialtree.sweep_file.nested import lookup, merge
from trialtree.sweep_file.report_spec import Names

Profile = Literal["demo", "small", "paper"]
PROFILES: tuple[str, ...] = get_args(Profile)


class Extends(Config):
    """The file that a sweep file changes, and the parts of it to leave out."""

    file: str
    """A path relative to the extending file, or the name of a shipped sweep."""
    without: Names = ()
    """Dotted keys to leave out, such as `variants` or `variants.no_replay`."""


class _Profiles(Config):
    profiles: dict[Profile, dict[str, Any] | None] = Field(default_factory=dict)


@dataclass(frozen=True)
class SweepSource:
    """The data of a sweep file, merged with that of the files it extends but not validated."""

    path: Path
    plain: dict[str, Any]
    """The data without any profile."""
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The whole data under each profile."""
    bases: dict[str, Path] = field(default_factory=dict)

    def under(self, profile: str) -> dict[str, Any]:
        """Return the data with a profile applied. A file without profiles accepts any."""
        if not self.profiles:
            return self.plain
        if profile not in self.profiles:
            raise InputError(
                f"{self.path} has no profile '{profile}'. {suggest(profile, self.profiles)}"
            )
        return self.profiles[profile] | {"profiles": {name: {} for name in self.profiles}}


def shipped() -> dict[str, Path]:
    """Return the paths of the sweeps that come with trialtree, by name."""
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.yaml"))}


def find(name_or_file: str) -> Path:
    """Return the path of a sweep file or a shipped sweep."""
    if revision.current().has(name_or_file):
        return Path(name_or_file)
    if name_or_file in shipped():
        return shipped()[name_or_file]
    if commit := revision.current().commit:
        raise InputError(
            f"commit {commit[:7]} has no {name_or_file}. Name a revision that has it."
        )
    raise InputError(
        f"'{name_or_file}' is neither a file nor a shipped sweep. "
        + suggest(name_or_file, shipped())
    )


def read(path: Path, extending: tuple[Path, ...] = ()) -> SweepSource:
    """Read a sweep file. Its keys take precedence over those that it inherits, in any profile.

    `extending` holds the files that lead to this one.
    """
    own = _parse(path)
    if own.get("config") is None:  # It may hold only comments.
        own.pop("config", None)
    section = {"profiles": own.get("profiles", {})}
    profiles = checked(_Profiles, section, str(path)).profiles
    if (extends := own.pop("extends", None)) is None:
        base = SweepSource(path, {})
    else:
        base = _base(path, unquoted.plain(extends), (*extending, path.resolve()))
    changes: dict[str, Any] = {name: profile or {} for name, profile in profiles.items()}
    merged = {
        name: merge(base.profiles.get(name, base.plain), merge(own, changes.get(name, {})))
        for name in {**base.profiles, **changes}
    }
    return SweepSource(path, merge(base.plain, own), merged, base.bases)


def _base(path: Path, extends: Any, extending: tuple[Path, ...]) -> SweepSource:
    """Return what the file at `path` inherits."""
    given = extends if isinstance(extends, dict) else {"file": extends}
    spec, sent = checked(Extends, given, str(path), "extends"), origin.current()
    file = path.resolve().parent / os.path.expanduser(
        sent.relocated(spec.file) if sent else spec.file
    )
    if "\0" in spec.file or not revision.current().has(file):
        if spec.file not in shipped():
            raise InputError(
                f"{path}: extends: {file} does not exist, and '{spec.file}' is no shipped sweep. "
                + suggest(spec.file, shipped())
            )
        file = shipped()[spec.file]
    if file.resolve() in extending or len(extending) > limits.MAX_DEPTH:
        chain = ", ".join(part.name for part in (*extending, file))
        raise InputError(f"{path}: extends: these files extend each other without end: {chain}.")
    base = read(file, extending)
    versions = [base.plain, *base.profiles.values()]
    for key in spec.without:
        if not sum(_remove(data, key) for data in versions):
            raise InputError(f"{path}: extends.without: {spec.file} has no key {key}.")
    for data in versions:
        folder = unquoted.plain(data.get("folder"))
        if isinstance(folder, str) and not folder.startswith(("/", "~")):
            data["folder"] = os.path.relpath(file.resolve().parent / folder, extending[-1].parent)
    if not file.is_relative_to(_shipped_folder().resolve()):
        base.bases[spec.file if spec.file.startswith(("/", "~")) else str(file)] = file
    return base


def _remove(data: dict[str, Any], key: str) -> bool:
    """Remove a dotted key, and return whether it was there. Names may contain dots too."""
    keys = key.split(".")
    for depth in range(len(keys)):
        with suppress(KeyError, TypeError):
            del lookup(data, keys[:depth], None)[".".join(keys[depth:])]
            return True
    return False


def _shipped_folder() -> Path:
    return Path(str(resources.files("search_spaces")))


def _parse(path: Path) -> dict[str, Any]:
    try:
        data = strict_yaml.read(revision.current().read(path, limits.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected keys such as `trainable:` and `variants:`.")
    return data
