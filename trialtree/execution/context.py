"""What all of a sweep's drivers and workers have in common, and how they name a stage's call."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from inspect import BoundArguments
from pathlib import Path
from typing import Any

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.sketch import Sketch
from trialtree.core.stage import Stage
from trialtree.environment import job_spec
from trialtree.environment.machine import Scale, WorkerGroupSpec
from trialtree.planning.code_snapshot import CodeSnapshot
from trialtree.planning.plan import Plan
from trialtree.store import checkpoints
from trialtree.store.leases import Claims
from trialtree.store.records import Workload
from trialtree.store.store import Store

LONGEST_VALUE = 40
"""In a recipe. A longer one is hashed."""
DEEPEST = 3
WIDEST = 16


@dataclass(frozen=True)
class Call:
    """A stage with its arguments."""

    stage: Stage[..., Any]
    key: str
    arguments: dict[str, Any]
    """As `codec.encode` gives them."""
    blobs: dict[str, Blob[Any]]
    modules: tuple[str, ...]
    """The stage's, and those of the functions that it is handed."""


@dataclass(frozen=True)
class SweepContext:
    trainable: str
    store: Store
    snapshot: CodeSnapshot
    group_spec: WorkerGroupSpec
    share: bool
    path: list[str]
    home: str
    claims: Claims | None = None
    checkpoint_seconds: float = checkpoints.EVERY_SECONDS
    scale: Scale = "machine"
    needs: tuple[str, ...] = ()
    """On a cluster, the files and folders that the trials' inputs name, such as a model's."""

    @classmethod
    def of(cls, plan: Plan, store: Store) -> "SweepContext":
        path, home = [os.path.abspath(folder) for folder in sys.path], str(Path.home())
        trainable = plan.sweep.spec.trainable
        sweep_context = cls(
            trainable, store, plan.snapshot, plan.group_spec, plan.share, path, home
        )
        if plan.machine.scale == "machine":
            return sweep_context
        texts = set(job_spec.strings([trial.inputs for trial in plan.trials]))
        needs = sorted(text for text in texts if os.path.isabs(text) and os.path.exists(text))
        return replace(sweep_context, scale=plan.machine.scale, needs=tuple(needs))

    def enter(self) -> None:
        """Make this process import what the sweep's own does, and see the user's caches."""
        sys.path += [folder for folder in self.path if folder not in sys.path]
        if sent := job_spec.current():
            sent.enter()
        else:
            os.environ["HOME"] = self.home
        self.snapshot.install()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments, trial_id: str) -> Call:
        blobs: dict[str, Blob[Any]] = {}
        functions: set[str] = set()
        encoded = codec.encode(arguments.arguments, blobs, functions)
        modules = (stage.module, *sorted(functions))
        code = [self.snapshot.fingerprint(module) for module in modules]
        numerics, owner = self.group_spec.numerics(stage.on), None if self.share else trial_id
        key = codec.digest([stage.path, code, numerics, encoded, owner])
        return Call(stage, key, encoded, blobs, modules)

    def load(self, call: Call, sketch: Sketch | None, setting: str) -> Workload:
        """Without a sketch's word on its speed, only calls in the same `setting` compare."""
        speed = codec.encode(sketch.speed) if sketch else setting
        kind = codec.digest([call.stage.path, self.group_spec.numerics(call.stage.on), speed])[:16]
        return Workload(kind, sketch.work if sketch else 1.0)

    def recipe(self, call: Call) -> dict[str, str]:
        """What the key was made from, so that a plan can say why another call's differs."""
        parts = {
            f"hardware {k}": str(v) for k, v in self.group_spec.numerics(call.stage.on).items()
        }
        for module in call.modules:
            parts |= {f"code {n}": h[:8] for n, h in self.snapshot.syntax(module).items()}
            parts |= {f"library {n}": v for n, v in self.snapshot.libraries(module).items()}
        for name, value in call.arguments.items():
            parts |= dict(_leaves(f"argument {name}", value, DEEPEST))
        return parts | {"option --no-share": "off" if self.share else "on"}


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if depth and isinstance(value, dict) and 0 < len(value) <= WIDEST and codec.BLOB not in value:
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}", item, depth - 1)
    else:
        text = json.dumps(value)
        yield name, text if len(text) <= LONGEST_VALUE else f"#{codec.digest(value)[:8]}"
