"""The state that a sweep's drivers and workers share, and the computation of stage keys."""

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

MAX_VALUE_LENGTH = 40
"""The longest value that a recipe holds as text. Longer values are hashed."""
MAX_DEPTH = 3
"""The number of levels of a nested argument that a recipe lists key by key."""
MAX_KEYS = 16
"""The size of the largest dict that a recipe lists key by key."""


@dataclass(frozen=True)
class Call:
    """One call of a stage, with its arguments and its stage key."""

    stage: Stage[..., Any]
    key: str
    arguments: dict[str, Any]
    """The arguments, as encoded by `codec.encode`."""
    blobs: dict[str, Blob[Any]]
    modules: tuple[str, ...]
    """The stage's module, followed by the modules of the functions in its arguments."""


@dataclass(frozen=True)
class SweepContext:
    """Everything that a driver or worker needs in order to run part of a sweep."""

    trainable: str
    store: Store
    snapshot: CodeSnapshot
    group_spec: WorkerGroupSpec
    share: bool
    path: list[str]
    """The main process's `sys.path`."""
    home: str
    """The user's home directory, which holds caches such as Hugging Face's."""
    claims: Claims | None = None
    checkpoint_seconds: float = checkpoints.EVERY_SECONDS
    scale: Scale = "machine"
    needs: tuple[str, ...] = ()
    """The files and folders that every node of a cluster needs, such as a model's folder.

    They are the absolute paths in the trials' inputs.
    """

    @classmethod
    def of(cls, plan: Plan, store: Store) -> "SweepContext":
        """Return the context for running `plan` on `store`."""
        path = [os.path.abspath(folder) for folder in sys.path]
        home = str(Path.home())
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
        """Make this process import the same code as the main process and use the same caches."""
        sys.path += [folder for folder in self.path if folder not in sys.path]
        if spec := job_spec.current():
            spec.enter()
        else:
            os.environ["HOME"] = self.home
        self.snapshot.install()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments, trial_id: str) -> Call:
        """Encode the arguments of a stage call and compute its stage key.

        `trial_id` enters the key only if sharing is off.
        """
        blobs: dict[str, Blob[Any]] = {}
        functions: set[str] = set()
        encoded = codec.encode(arguments.arguments, blobs, functions)
        modules = (stage.module, *sorted(functions))
        code = [self.snapshot.fingerprint(module) for module in modules]
        numerics = self.group_spec.numerics(stage.on)
        owner = None if self.share else trial_id
        key = codec.digest([stage.path, code, numerics, encoded, owner])
        return Call(stage, key, encoded, blobs, modules)

    def workload(self, call: Call, sketch: Sketch | None, sweep_id: str) -> Workload:
        """Return the workload under which the call's duration is recorded and estimated.

        Calls are comparable if their sketches give the same speed. Without a sketch, only calls
        with the same `sweep_id` are comparable.
        """
        speed = codec.encode(sketch.speed) if sketch else sweep_id
        kind = codec.digest([call.stage.path, self.group_spec.numerics(call.stage.on), speed])[:16]
        return Workload(kind, sketch.work if sketch else 1.0)

    def recipe(self, call: Call) -> dict[str, str]:
        """Return the inputs of the stage key, so that a plan can explain why two keys differ."""
        parts = {
            f"hardware {k}": str(v) for k, v in self.group_spec.numerics(call.stage.on).items()
        }
        for module in call.modules:
            parts |= {f"code {n}": h[:8] for n, h in self.snapshot.syntax(module).items()}
            parts |= {f"library {n}": v for n, v in self.snapshot.libraries(module).items()}
        for name, value in call.arguments.items():
            parts |= dict(_leaves(f"argument {name}", value, MAX_DEPTH))
        return parts | {"option --no-share": "off" if self.share else "on"}


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Flatten an encoded argument into (dotted name, short text) pairs."""
    if (
        depth
        and isinstance(value, dict)
        and 0 < len(value) <= MAX_KEYS
        and codec.BLOB not in value
    ):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}", item, depth - 1)
    else:
        text = json.dumps(value)
        yield name, text if len(text) <= MAX_VALUE_LENGTH else f"#{codec.digest(value)[:8]}"
