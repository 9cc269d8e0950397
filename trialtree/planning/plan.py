"""From a sweep file to its trials, with every check that can be made before any work."""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.config import Config, Prepared, Setup
from trialtree.core.errors import InputError
from trialtree.core.function import Function
from trialtree.core.trainable import Trainable
from trialtree.core.trial import Trial, label, restrict, trial_id
from trialtree.core.validation import checked
from trialtree.environment import job_spec
from trialtree.environment.machine import Machine, WorkerGroupSpec
from trialtree.planning.code_snapshot import CodeSnapshot
from trialtree.planning.sweep_file import LoadedSweep, assign, lookup, merge
from trialtree.store.records import SweepRecord

_UNSET = object()


class Plan:
    """A checked sweep, with its inputs prepared. Making one writes nothing to the store."""

    origin: SweepRecord | None = None
    """The stored sweep that this goes on with, under its code in place of today's."""

    def __init__(
        self,
        sweep: LoadedSweep,
        setup: Setup,
        machine: Machine,
        *,
        only: Sequence[str] = (),
        share: bool = True,
        snapshot: CodeSnapshot | None = None,
    ) -> None:
        spec = sweep.spec
        if spec.search and setup.purpose == "results":
            setup = replace(setup, purpose="search")
        self.sweep, self.machine, self.share, self.only = sweep, machine, share, only
        self.setup = replace(setup, sweep_dir=sweep.folder)
        self._module = spec.trainable.partition(":")[0]
        try:
            self._trainable = Trainable.load(spec.trainable)
            self.snapshot = snapshot or CodeSnapshot(self._module)
        except (InputError, SyntaxError) as error:
            raise InputError(f"{sweep.path}: trainable: {error}") from error
        self.group_spec: WorkerGroupSpec = machine.group_spec(spec.resources)
        base = json.dumps(spec.config, sort_keys=True, default=str)
        identity = [sweep.name, sweep.profile, spec.trainable, base, share]
        self.id = codec.digest(identity + (["search"] if spec.search else []))[:16]
        """Fixed by the sweep's name, profile and base config, but not by its axes."""
        libraries = {"python": sys.version.split()[0], "ray": metadata.version("ray")}
        libraries |= self.snapshot.libraries(self._module)
        self._provenance = commit_of(Path(sys.modules[self._module].__file__ or ".").parent)
        self._provenance |= {f"library.{name}": version for name, version in libraries.items()}
        self.blobs: dict[str, Blob[Any]] = {}
        """The inputs of the trials made so far."""
        self._prepared: dict[str, Prepared] = {}
        every = list(_axes(sweep))
        for axes in every:
            for module in _modules_in(self.config_at(axes)):
                self.snapshot.add(module)  # Also of trials left out now, which may be added later.
        self.axes = restrict(every, only, spec.search.space if spec.search else ())
        """Each variant, at each point of the grid, with each seed."""
        self.trials = self.trials_at(self.axes)
        """At the config's own values. Those of a search are made as its points are proposed."""
        prepared = self._prepared.values()
        self.notes = list(dict.fromkeys(note for ready in prepared for note in ready.notes))
        self.metrics = [ready.metrics for ready in prepared if ready.metrics]
        """For each config that tells them, the metrics that a search may optimise."""

    def config_at(self, axes: Mapping[str, Any]) -> Config:
        """The base config, with the variant's changes and then each other axis's value."""
        spec, path, variant = self.sweep.spec, self.sweep.path, axes["variant"]
        data = merge(spec.config, spec.variants[variant] or {})
        for axis, value in axes.items():
            if axis not in ("variant", "seed"):
                copy = merge(value, {}) if isinstance(value, dict) else value
                assign(data, axis.split("."), copy)
        where = f"{path} (variant {variant})" if spec.variants[variant] else str(path)
        return checked(self._trainable.config_type, data, where, "config")

    def trials_at(self, all_axes: Iterable[dict[str, Any]]) -> list[Trial]:
        """Prepares each config once, and reports all that is missing together."""
        trials, problems = [], {}
        for axes in all_axes:
            config = self.config_at(axes)
            if self.setup.purpose == "smoke":
                config = _shortened(config)
            key = config.model_dump_json()
            try:
                if key not in self._prepared and key not in problems:
                    self._prepared[key] = config.prepare(self.setup)
            except InputError as error:
                problems[key] = str(error)
            if not problems:
                trials.append(self._trial(axes, config, self._prepared[key]))
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems.values())))
        return trials

    def _trial(self, axes: dict[str, Any], config: Config, ready: Prepared) -> Trial:
        settings, modules = config.model_dump(mode="json"), set(_modules_in(config))
        inputs = codec.encode(ready.inputs, self.blobs, modules)
        code = [self.snapshot.add(name) for name in (self._module, *sorted(modules))]
        return Trial(
            id=trial_id(self.id, axes),
            version=codec.digest([settings, inputs, code, self.group_spec.numerics("group")])[:16],
            axes=axes,
            config=settings,
            inputs=inputs,
            provenance=self._provenance | {f"data.{n}": v for n, v in ready.sources.items()},
            setting=self.id,
            validation_only=self.setup.purpose == "search",
        )


def _modules_in(config: Config) -> Iterator[str]:
    """Of the `Function`s among the settings, which may also hold what no stage accepts."""
    queue: list[Any] = [config]
    while queue:
        value = queue.pop()
        if isinstance(value, Function):
            yield value.module
        elif isinstance(value, BaseModel) or is_dataclass(value):
            # Not a dump, which may already have turned a function into text.
            queue += getattr(value, "__dict__", {}).values()
        elif isinstance(value, dict | list | tuple | set | frozenset):
            queue += value.values() if isinstance(value, dict) else value


def _shortened(config: Config) -> Config:
    if (short := config.shortened()) is None:
        raise InputError(
            f"--smoke would run whole trials, as {type(config).__name__} has no `shortened` "
            "method. Give it one, or run one trial with --only: its timings serve the plan too."
        )
    return short


def _axes(sweep: LoadedSweep) -> Iterator[dict[str, Any]]:
    """The variant changes slowest, so that trials that start together have least in common, and
    keep the workers busy instead of waiting for one stage."""
    spec = sweep.spec
    varied = [("grid", axis) for axis in spec.grid]
    varied += [("search.space", axis) for axis in (spec.search.space if spec.search else ())]
    for section, axis in varied:
        if axis in ("variant", "seed"):
            raise InputError(f"{sweep.path}: {section}.{axis}: list these under `{axis}s:`.")
        if section != "grid" and axis in spec.grid:
            raise InputError(f"{sweep.path}: the grid and the search both set {axis}. Keep one.")
        for variant, changes in spec.variants.items():
            if lookup(changes, axis.split("."), _UNSET) is not _UNSET:
                raise InputError(
                    f"{sweep.path}: variants.{variant} and the {section.partition('.')[0]} both "
                    f"set {axis}. Keep one."
                )
    for axis, values in spec.grid.items():
        if len({label(value) for value in values}) < len(values):
            raise InputError(f"{sweep.path}: grid.{axis} lists a value twice.")
    for point in itertools.product(spec.variants, *spec.grid.values(), spec.seeds):
        yield dict(zip(["variant", *spec.grid, "seed"], point, strict=True))


def commit_of(folder: Path) -> dict[str, str]:
    if (sent := job_spec.current()) and sent.commit:  # A job has the code, but not its repository.
        return sent.commit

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
