"""Expanding a sweep file into trials, with every check that is possible before any work."""

import copy
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from trialtree.core.config import Config, Prepared, Setup
from trialtree.core.config_forms import identity_of, settings_of
from trialtree.core.imports import quick_imports
from trialtree.core.trainable import Trainable
from trialtree.core.trial import Trial, restrict, trial_id
from trialtree.core.validation import checked
from trialtree.environment import home_folder
from trialtree.environment.machine import Machine, WorkerGroupSpec
from trialtree.errors import InputError
from trialtree.planning import search_checks
from trialtree.planning.axes import combinations
from trialtree.planning.preparation import Preparation
from trialtree.planning.typed_settings import typed
from trialtree.processes import process_state
from trialtree.processes.process_state import State
from trialtree.processes.project import Project
from trialtree.reuse import keys, revision, submitted
from trialtree.reuse.inputs import Checker
from trialtree.reuse.revision import commit_of
from trialtree.reuse.snapshot import CodeSnapshot, Source, Texts
from trialtree.reuse.tree import Tree
from trialtree.reuse.variables import Variables
from trialtree.store.records import SweepRecord, TrialRecord, TrialRef
from trialtree.store.store import Store
from trialtree.sweep_file.schema import LoadedSweep
from trialtree.values import codec
from trialtree.values.blob import Blob


class Plan:
    """A validated sweep, with its trials and their inputs. Creating one stores nothing."""

    origin: SweepRecord | None = None
    """The stored sweep that this plan continues with its stored code, if this is a rerun."""

    def __init__(
        self,
        sweep: LoadedSweep,
        setup: Setup,
        machine: Machine,
        *,
        only: Sequence[str] = (),
        share: bool = True,
        store: Store | None = None,
        project: Project | None = None,
        stored_code: Texts | None = None,
        continues: SweepRecord | None = None,
    ) -> None:
        """Check the sweep, and give each trial the version that it has in `store`.

        `project` is the code of an earlier plan of this command, and `stored_code` that of a
        stored sweep, whose record is `continues`. Without either, the code is read from its files.
        """
        spec = sweep.spec
        search_checks.check(spec, str(sweep.path))
        if spec.search and setup.purpose == "results":
            setup = replace(setup, purpose="search")
        self.sweep, self.machine, self.share, self.only = sweep, machine, share, only
        self.setup = replace(setup, sweep_dir=sweep.folder)
        self.store, self._retired = store, store.retired() if store else frozenset[str]()
        module = spec.trainable.partition(":")[0]
        try:
            self.project = project or _project(sweep, _own_paths(setup.home, store), stored_code)
            self.snapshot, workspace = self.project.snapshot, self.project.trials
            with workspace.entered(), quick_imports():
                if not project:
                    workspace.reset()
                config_type = Trainable.load(spec.trainable).config_type
        except (InputError, SyntaxError) as error:
            raise InputError(f"{sweep.path}: trainable: {error}") from error
        with workspace.entered():
            self.sweep = sweep = typed(sweep, config_type)
        spec = sweep.spec
        preparation: type[Preparation] = getattr(config_type, "__preparation__", Preparation)
        at = self.snapshot.revision
        is_stored = stored_code is not None or bool(at.files)
        self._preparation = preparation(sweep, is_stored, machine.scale == "machine", at)
        self.group_spec: WorkerGroupSpec = machine.group_spec(spec.resources)
        gpus = tuple(sorted(machine.gpu_models())) if self.group_spec.gpus else ()
        known = {model: found for model, found in machine.capabilities.items() if model in gpus}
        workers = self.group_spec.workers
        self.setup = replace(self.setup, gpus=gpus, workers=workers, compute_capabilities=known)
        id_for = partial(
            keys.sweep_id,
            sweep.name,
            sweep.profile,
            spec.trainable,
            spec.config,
            share=share,
            is_search=bool(spec.search) or setup.purpose == "search",
        )
        self.user = store.user if store else ""
        """Whose sweep this is, as in `SweepRecord.user`."""
        if continues and id_for(user=continues.user) == continues.id:
            self.user = continues.user
        self.id = id_for(user=self.user)
        libraries = {"python": sys.version.split()[0], "ray": metadata.version("ray")}
        libraries |= self.snapshot.versions(self.snapshot.add(module)[1])
        code_folder = Path(self.snapshot.sources.get(module, Source()).path).parent
        self.commit = at.provenance or commit_of(sweep.folder if spec.all_steps else code_folder)
        """The git commit, and whether there are uncommitted edits."""
        if at.commit:
            self.commit = {"commit": at.commit, "uncommitted_edits": "false"}
        self._provenance = self.commit | {f"library.{n}": v for n, v in libraries.items()}
        self.blobs: dict[str, Blob[Any]] = {}
        """The blobs in the inputs of the trials created so far, by name."""
        self._prepared: dict[str, Prepared] = {}
        declared_axes = list(combinations(sweep))
        # This includes the trials that `--only` excludes, because a rerun may add them later.
        references: set[str] = set()
        with workspace.entered():
            for axes in declared_axes:
                if axes["seed"] == spec.all_seeds[0]:
                    identity_of(self.config_at(axes), references)
            for reference in references:
                self.snapshot.add(reference.partition(":")[0])
        allowed = restrict(declared_axes, only, spec.search.parameters if spec.search else ())
        seeds = list(dict.fromkeys(axes["seed"] for axes in allowed))
        first = set(seeds[: spec.rounds[0]] if spec.rounds else seeds)
        self.reserve = [axes for axes in allowed if axes["seed"] not in first]
        """The combinations that later rounds may add with `extend`."""
        self.axes = [axes for axes in allowed if axes["seed"] in first]
        """Each combination of a variant, grid values and a seed that is to run."""
        self.trials = self.trials_at(self.axes)
        """One trial for each entry of `axes`.

        Searched hyperparameters have the config's own values here. A search creates its trials as
        its points are proposed.
        """
        results = self._prepared.values()
        notes = [note for prepared in results for note in prepared.notes]
        self.notes = list(dict.fromkeys([*notes, *self._preparation.notes()]))
        self.metrics = [prepared.metrics for prepared in results if prepared.metrics]
        """The metrics that a search may optimise, for each config that declares them."""

    @property
    def code(self) -> str:
        """A fingerprint of what the trials run: the trainable's code, or the steps' commands."""
        spec = self.sweep.spec
        steps = spec.step_identities
        return codec.digest(steps) if steps else self.snapshot.fingerprint([spec.trainable])

    def settings_at(self, axes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the base settings with the variant's changes and then the other axes applied."""
        spec = self.sweep.spec
        changes = spec.variants[axes["variant"]] or {}
        values = {axis: v for axis, v in axes.items() if axis not in ("variant", "seed")}
        values |= spec.tuning.settings_at(axes) if spec.tuning else {}
        return copy.deepcopy(self._preparation.settings(changes, copy.deepcopy(values)))

    def config_at(self, axes: Mapping[str, Any]) -> Config:
        """Return the validated config of the trial with these axes."""
        spec, where = self.sweep.spec, self.sweep.where(axes["variant"])
        with self.project.trials.entered():
            config_type = Trainable.load(spec.trainable).config_type
            return checked(config_type, self.settings_at(axes), where, "config")

    def trials_at(self, all_axes: Iterable[dict[str, Any]]) -> list[Trial]:
        """Return a trial for each choice of axes, preparing each distinct config once.

        The problems of all the configs are reported together, in one `InputError`.
        """
        trials, problems, workspace = list[Trial](), {}, self.project.trials
        variables: State = {}
        with workspace.entered():
            checker = replace(workspace.checker(self._retired), remembered={})
            for _, alike in itertools.groupby(all_axes, lambda axes: repr(axes | {"seed": None})):
                axes, *other_seeds = alike
                config = self.config_at(axes)
                if self.setup.purpose == "smoke":
                    config = self._preparation.shortened(config)
                key = codec.digest(identity_of(config))
                try:
                    if key not in self._prepared and key not in problems:
                        before, workspace.touched = process_state.capture(), True
                        self._prepared[key] = self._preparation.prepare(
                            config, self.setup, axes["variant"]
                        )
                        variables |= process_state.changes(before, process_state.capture())
                        self.project.variables.update(
                            {k[1:]: v for k, v in variables.items() if k.startswith("$")}
                        )
                except InputError as error:
                    problems[key] = str(error)
                if not problems:
                    first = self._new_trial(axes, config, self._prepared[key])
                    trials += (
                        self._versioned(
                            replace(first, id=trial_id(self.id, own), axes=own), checker
                        )
                        for own in (axes, *other_seeds)
                    )
        # Local workers inherit the variables that `prepare` has set.
        process_state.apply({k: v for k, v in variables.items() if k.startswith("$")})
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems.values())))
        return trials

    def extend(self, wanted: Callable[[dict[str, Any]], bool]) -> list[Trial]:
        """Add the wanted combinations of `reserve` to the plan, and return their trials."""
        axes = list(filter(wanted, self.reserve))
        self.reserve = list(itertools.filterfalse(wanted, self.reserve))
        trials = self.trials_at(axes)
        variants = list(self.sweep.spec.variants)
        # The order does not depend on the rounds, so a resumed sweep lists its trials alike.
        self.trials = sorted(
            self.trials + trials,
            key=lambda t: (variants.index(t.axes["variant"]), t.axes["seed"], t.name),
        )
        self.axes = [trial.axes for trial in self.trials]
        return trials

    def refresh(self) -> None:
        """Give the trials new versions after `--rerun` has retired some of their stages."""
        self._retired = self.store.retired() if self.store else frozenset()
        self.trials = self.trials_at(self.axes)

    def still_holds(self, trial: TrialRef) -> bool:
        """Return whether nothing has changed that a trial of an earlier command has read."""
        record = self.store.trial(trial.id, trial.version) if self.store else None
        with self.project.trials.entered():
            return not (record and self.project.trials.checker(self._retired).outdated(record))

    def _new_trial(self, axes: dict[str, Any], config: Config, prepared: Prepared) -> Trial:
        references, numerics = {self.sweep.spec.trainable}, self.group_spec.numerics("group")
        try:
            inputs = codec.encode(prepared.inputs, self.blobs, references=references)
        except TypeError as error:
            raise InputError(f"`prepare` returned inputs that can't be sent: {error}") from error
        identity = identity_of(config, references)
        code = self.snapshot.fingerprint(references)
        version = keys.trial_version(
            identity, inputs, code, numerics, self.project.trials.locations
        )
        return Trial(
            id=trial_id(self.id, axes),
            version=version,
            axes=axes,
            config=settings_of(config),
            inputs=inputs,
            provenance=self._provenance | {f"data.{n}": v for n, v in prepared.sources.items()},
            sweep_id=self.id,
            validation_only=self.setup.purpose == "search",
            settings=self.settings_at(axes),
            shortened=self.setup.purpose == "smoke",
            references=frozenset(references),
            first_version=version,
            last_step=next(reversed(self.sweep.spec.all_steps), None),
        )

    def _versioned(self, trial: Trial, checker: Checker) -> Trial:
        """Return the trial with the version whose record holds, or under which it must run."""
        if (store := self.store) is None:
            return trial

        def ended(version: str) -> TrialRecord | None:
            record = store.trial(trial.id, version)
            may_be_replaced = record and record.status == "failed" and record.observed
            return None if may_be_replaced else record

        found = checker.follow(trial.version, ended)
        return replace(trial, version=found.key, changes=tuple(found.changes))


def _project(sweep: LoadedSweep, own: list[str], stored_code: Texts | None) -> Project:
    """Return the project as it is now, or as it was when this SLURM job was submitted."""
    root, tree = os.path.realpath(sweep.folder), None
    if sweep.spec.all_steps:
        tree = sent.tree if (sent := submitted.current()) else None
        if not tree or tree.root != root:
            tree = Tree.of(root, {*own, os.path.dirname(own[0])})
        tree.restore(stored_code or {})
        for path, file in revision.current().files.items():
            tree.put(path, file)
    snapshot = CodeSnapshot(sweep.spec.trainable.partition(":")[0], stored_code)
    return Project(snapshot, sweep.folder, own, Variables(os.environ), tree)


def _own_paths(home: Path, store: Store | None) -> list[str]:
    """Return the files and folders that trialtree writes, which are never inputs."""
    names = ["store", "logs", "cache", "searches", "mlartifacts", "mlflow.lock", "clusters.json"]
    names += [home_folder.JOBS]
    names += [f"{name}.db{end}" for name in ("mlflow", "optuna") for end in ("", "-journal")]
    paths = [str(home / name) for name in names]
    return [*paths, store.uri] if store else paths
