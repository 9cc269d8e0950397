"""The state that a sweep's drivers and workers share."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialtree.core.stage import Stage
from trialtree.environment.machine import Machine, Scale, WorkerGroupSpec
from trialtree.execution.options import RunOptions
from trialtree.planning.plan import Plan
from trialtree.processes.project import Project
from trialtree.reuse import supervision
from trialtree.reuse.snapshot import CodeSnapshot
from trialtree.store.backends.s3 import Bucket, Keys
from trialtree.store.leases import Claims
from trialtree.store.store import Store
from trialtree.values.nested import strings


@dataclass(frozen=True)
class SweepContext:
    """Everything that a driver or worker needs in order to run part of a sweep."""

    trainable: str
    store: Store
    project: Project
    machine: Machine
    group_spec: WorkerGroupSpec
    """The sweep's default workers or, in a worker or a running stage, its own."""
    share: bool
    path: list[str]
    """The main process's `sys.path`."""
    home: str
    """The user's home directory, which holds caches such as Hugging Face's."""
    retired: frozenset[str] = frozenset()
    """The keys of the stages that `--rerun` has replaced."""
    claims: Claims | None = None
    options: RunOptions = RunOptions()  # noqa: RUF009  It is frozen.
    needs: tuple[str, ...] = ()
    """The files and folders that every node of a cluster needs, such as a model's folder.

    They are the absolute paths in the trials' inputs.
    """

    @classmethod
    def of(cls, plan: Plan, store: Store) -> "SweepContext":
        """Return the context for running `plan` on `store`."""
        path = [os.path.abspath(folder) for folder in sys.path]
        home, trainable = str(Path.home()), plan.sweep.spec.trainable
        sweep_context = cls(
            trainable,
            store,
            plan.project,
            plan.machine,
            plan.group_spec,
            plan.share,
            path,
            home,
            store.retired(),
        )
        if plan.machine.scale == "machine":
            return sweep_context
        texts = set(strings([trial.inputs for trial in plan.trials]))
        needs = sorted(text for text in texts if os.path.isabs(text) and os.path.exists(text))
        return replace(sweep_context, needs=tuple(needs))

    @property
    def scale(self) -> Scale:
        """Whether the sweep has one machine, a fixed cluster or one that can grow."""
        return self.machine.scale

    @property
    def snapshot(self) -> CodeSnapshot:
        """The project's code."""
        return self.project.snapshot

    def workers_of(self, stage: Stage[..., Any]) -> WorkerGroupSpec:
        """Return the workers that a stage runs on. Raise `InputError` if they fit nowhere."""
        name = f"{'step' if self.project.runs_steps else 'stage'} {stage.name}"
        return self.machine.stage_spec(self.group_spec, name, stage.on, stage.needs)

    def borrow_keys(self, keys: Callable[[], Keys]) -> None:
        """Make this process get the store's credentials by calling `keys`."""
        if isinstance(self.store.files, Bucket):
            self.store.files.borrow(keys)

    def supervise(self) -> None:
        """Have the files of this process observed. A step gets a supervisor of its own instead."""
        if not self.project.runs_steps:
            supervision.attach()

    def enter(self) -> None:
        """Make this process find the same libraries and caches as the main process."""
        sys.path += [folder for folder in self.path if folder not in sys.path]
        if self.options.fetch_files:
            self.options.fetch_files()
        else:
            os.environ["HOME"] = self.home
