"""From a sweep file to its trials, with every check that can be made before any work."""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from trialtree import codec
from trialtree.blob import Blob
from trialtree.config import Config, Prepared, Setup
from trialtree.errors import InputError, suggest
from trialtree.function import modules_in
from trialtree.machine import Machine, Slot
from trialtree.sources import Sources
from trialtree.sweepfile import Loaded, assign, lookup, merge
from trialtree.trainable import Trainable
from trialtree.validation import checked

_UNSET = object()


@dataclass(frozen=True)
class Trial:
    id: str
    """Fixed by the sweep and the axes."""
    version: str
    """Changes with anything that could change the result: config, inputs, code, hardware."""
    axes: dict[str, Any]
    config: dict[str, Any]
    inputs: Any
    provenance: dict[str, str]

    @property
    def name(self) -> str:
        return " ".join(labelled(axis, value) for axis, value in self.axes.items())


@dataclass(frozen=True)
class Plan:
    id: str
    """Fixed by the sweep's name, profile and base config, but not by its axes."""
    sweep: Loaded
    share: bool
    slot: Slot
    sources: Sources
    trials: list[Trial]
    blobs: list[Blob[Any]]
    """The trials' inputs."""
    notes: list[str]


def label(value: Any) -> str:
    """An axis's value as tables and `--only` spell it."""
    if isinstance(value, list):
        return "+".join(map(label, value))
    return value if isinstance(value, str) else json.dumps(value)


def labelled(axis: str, value: Any) -> str:
    """A value that can stand without its axis's heading: `similar-1`, but `seed=1`."""
    return label(value) if isinstance(value, str | list) else f"{axis}={label(value)}"


def make_plan(
    sweep: Loaded, setup: Setup, machine: Machine, *, only: Sequence[str] = (), share: bool = True
) -> Plan:
    """Check the sweep, prepare its inputs and list its trials. Nothing is written."""
    spec = sweep.spec
    try:
        trainable = Trainable.load(spec.trainable)
        module = spec.trainable.partition(":")[0]
        sources = Sources(module)
    except (InputError, SyntaxError) as error:
        raise InputError(f"{sweep.path}: trainable: {error}") from error
    slot = machine.slot(spec.resources)
    points = list(_points(sweep, trainable))
    chosen = _restrict(
        [({**axes, "seed": seed}, config) for axes, config in points for seed in spec.seeds], only
    )
    distinct = {config.model_dump_json(): config for _, config in chosen}
    prepared = _prepare(distinct, replace(setup, sweep_dir=sweep.folder))

    base = json.dumps(spec.config, sort_keys=True, default=str)
    sweep_id = codec.digest([sweep.name, sweep.profile, spec.trainable, base, share])[:16]
    common = _commit(Path(sys.modules[module].__file__ or ".").parent)
    libraries = {"python": sys.version.split()[0], "ray": metadata.version("ray")}
    libraries |= sources.libraries(module)
    common |= {f"library.{name}": version for name, version in libraries.items()}
    blobs: dict[str, Blob[Any]] = {}
    trials = []
    for axes, config in chosen:
        ready = prepared[config.model_dump_json()]
        settings, inputs = config.model_dump(mode="json"), codec.encode(ready.inputs, blobs)
        code = [sources.add(name) for name in (module, *modules_in([config, ready.inputs]))]
        version = [settings, inputs, code, slot.numerics("group")]
        trials.append(
            Trial(
                id=codec.digest([sweep_id, sorted(axes.items())])[:16],
                version=codec.digest(version)[:16],
                axes=axes,
                config=settings,
                inputs=inputs,
                provenance=common | {f"data.{name}": v for name, v in ready.sources.items()},
            )
        )
    notes = list(dict.fromkeys(note for ready in prepared.values() for note in ready.notes))
    return Plan(sweep_id, sweep, share, slot, sources, trials, list(blobs.values()), notes)


def _points(sweep: Loaded, trainable: Trainable) -> Iterator[tuple[dict[str, Any], Config]]:
    """Each variant at each point of the grid.

    The variant changes slowest, so that trials that start together have least in common, and
    keep the workers busy instead of waiting for one stage.
    """
    spec = sweep.spec
    for axis, values in spec.grid.items():
        if axis in ("variant", "seed"):
            raise InputError(f"{sweep.path}: grid.{axis}: list these under `{axis}s:`.")
        if len({label(value) for value in values}) < len(values):
            raise InputError(f"{sweep.path}: grid.{axis} lists a value twice.")
    for variant, changes in spec.variants.items():
        for axis in spec.grid:
            if lookup(changes, axis.split("."), _UNSET) is not _UNSET:
                raise InputError(
                    f"{sweep.path}: variants.{variant} and the grid both set {axis}. Keep one."
                )
        for point in itertools.product(*spec.grid.values()):
            data = merge(spec.config, changes or {})
            axes = dict(zip(spec.grid, point, strict=True))
            for axis, value in axes.items():
                assign(
                    data, axis.split("."), merge(value, {}) if isinstance(value, dict) else value
                )
            where = f"{sweep.path} (variant {variant})" if changes else str(sweep.path)
            yield (
                {"variant": variant, **axes},
                checked(trainable.config_type, data, where, "config"),
            )


def _restrict(
    trials: list[tuple[dict[str, Any], Config]], only: Sequence[str]
) -> list[tuple[dict[str, Any], Config]]:
    wanted: dict[str, set[str]] = {}
    for option in only:
        axis, equals, text = (part.strip() for part in option.partition("="))
        if not equals:
            raise InputError(f"--only {option}: expected AXIS=A,B, as in --only seed=1,2.")
        if axis not in trials[0][0]:
            raise InputError(f"--only {option}: no axis '{axis}'. {suggest(axis, trials[0][0])}")
        known = list(dict.fromkeys(label(axes[axis]) for axes, _ in trials))
        for value in (part.strip() for part in text.split(",")):
            if value not in known:
                raise InputError(f"--only {option}: no {axis} '{value}'. {suggest(value, known)}")
            wanted.setdefault(axis, set()).add(value)
    return [t for t in trials if all(label(t[0][axis]) in wanted[axis] for axis in wanted)]


def _prepare(configs: dict[str, Config], setup: Setup) -> dict[str, Prepared]:
    """Prepare each config, and report all that is missing at once."""
    prepared, problems = {}, []
    for key, config in configs.items():
        try:
            prepared[key] = config.prepare(setup)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return prepared


def _commit(folder: Path) -> dict[str, str]:
    def git(*arguments: str) -> str:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        if not git("ls-files"):  # An installed package inside someone else's checkout.
            return {"commit": "unknown"}
        edited = git("status", "--porcelain", "--untracked-files=no")
        return {"commit": git("rev-parse", "HEAD"), "uncommitted_edits": str(bool(edited)).lower()}
    except (OSError, subprocess.CalledProcessError):
        return {"commit": "unknown"}
