"""The dry run, which calls the trainable without computing any stage.

A stage returns its stored result if it has one, and a placeholder otherwise. A decision is a
result that affects which stages follow. Decisions are not known in advance, so each trial is
walked twice. In the cheap walk, every decision has its cheapest outcome, the same in all trials.
In the costly walk, it has its most expensive outcome, and trials whose decisions had different
inputs share no later stage.
"""

import itertools
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from inspect import BoundArguments
from typing import Any

from trialtree.core.console import silenced
from trialtree.core.imports import quick_imports
from trialtree.core.sketch import Sketch, sketch_of
from trialtree.core.stage import Stage
from trialtree.core.trainable import STEPS_MODULE
from trialtree.core.trial import Trial
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.errors import INTERRUPTIONS, InputError, Signal
from trialtree.estimates import placeholders
from trialtree.execution.calls import Call, TrialContext
from trialtree.execution.context import SweepContext
from trialtree.processes.workspace import CannotReset
from trialtree.store.records import StageRecord, TrialRecord, Workload
from trialtree.store.timings import Timings
from trialtree.values import codec
from trialtree.values.blob import Blob

MAX_CALLS = 10_000
"""The limit on one trial's stage calls. With placeholders, a loop on a score may never end."""
TRAINABLE_START = "the trainable's start"
"""The entry in `Walk.cut_short` for a trial that was lost before any stage that must run."""


@dataclass(frozen=True)
class Need:
    """A stage that may have to run."""

    stage: Stage[..., Any]
    workload: Workload
    sketched: bool
    group_spec: WorkerGroupSpec
    passes: int | None = None
    """The example passes that its sketch declares."""


@dataclass
class Walk:
    """The stages that a dry run of some trials found."""

    stored: set[str] = field(default_factory=set)
    """The keys of the stored stages that the trials are certain to use."""
    labels: set[tuple[str, str]] = field(default_factory=set)
    """Those keys, each with a trial's label for it."""
    needs: dict[str, Need] = field(default_factory=dict)
    """The stages that may have to run, by key."""
    chains: list[list[str]] = field(default_factory=list)
    """For each trial, the keys of the stages that it needs. These run one after another."""
    first_needs: dict[str, Call] = field(default_factory=dict)
    """Each trial's first call that is not stored. Its arguments are real."""
    errors: dict[str, list[str]] = field(default_factory=dict)
    """The names of the trials whose trainable raised, by a description of the error."""
    cut_short: set[str] = field(default_factory=set)
    """The names of the stages after which some trial could not be followed."""


def trains(stage: Stage[..., Any]) -> bool:
    """Return whether a stage counts as training: it is a step, or takes a whole worker group."""
    return stage.on == "group" or stage.module == STEPS_MODULE


class _CannotFollow(Signal):
    """Ends a trial's walk."""


class _Misfit(Signal):
    """Carries the refusal of a stage that a trial is certain to call, and that fits no node."""


class DryRun:
    """Finds the stages that trials would run, given what the store already holds."""

    def __init__(
        self,
        sweep_context: SweepContext,
        inputs: dict[str, Blob[Any]],
        timings: Timings,
        done: Iterable[TrialRecord],
    ) -> None:
        """Prepare a dry run. `done` holds the records of the trials that don't need to run."""
        self.sweep_context, self.inputs, self.timings = sweep_context, inputs, cache(timings.of)
        self.stored = cache(sweep_context.store.stage)
        self.done_labels = {(r.axes["seed"], use.label) for r in done for use in r.stages}

    def walk(self, trials: Iterable[Trial], *, costly: bool) -> Walk:
        """Follow each trial. Decisions take their cheapest outcome unless `costly` is true."""
        walk = Walk()
        contexts = (_DryRunContext(self, walk, trial, costly) for trial in trials)
        with silenced():
            if not self.sweep_context.project.runs_steps:
                for context in contexts:
                    context.follow(context.run)
            elif first := next(contexts, None):
                # No code of the user's runs, so the trials needn't be kept apart.
                # The garbage collector would take a quarter of the time, and free almost nothing.
                with first.isolated() as trainable, quick_imports():
                    for context in itertools.chain([first], contexts):
                        context.follow(partial(context.run_within, trainable, first))
        return walk

    def open_blob(self, name: str) -> Blob[Any]:
        """Return a blob from the plan's inputs or from the store."""
        return self.inputs.get(name) or self.sweep_context.store.blob(name)

    def example(self, stage: Stage[..., Any]) -> StageRecord | None:
        """Return the stage's latest stored result for any arguments, or None if it has none."""
        records = (self.stored(timing.key) for timing in self.timings(stage.path))
        return next((record for record in records if record and record.observed), None)


class _DryRunContext(TrialContext):
    """The context of one trial in a dry run, which records stage calls instead of running them."""

    def __init__(self, dry_run: DryRun, walk: Walk, trial: Trial, costly: bool) -> None:
        super().__init__(dry_run.sweep_context, trial, dry_run.open_blob)
        self.dry_run, self.walk, self.costly = dry_run, walk, costly
        self.calls, self.latest = 0, TRAINABLE_START
        self.chain: list[str] = []
        self.decision_hash = ""
        """A hash of the stages whose decisions were guessed so far, or "" if none were."""
        self.used_placeholder = False

    def follow(self, run: Callable[[], object]) -> None:
        """Add the trial, which `run` calls, to the walk."""
        try:
            run()
        except _Misfit as misfit:
            raise misfit.args[0] from None
        except (_CannotFollow, CannotReset):
            self.walk.cut_short.add(self.latest)
        except INTERRUPTIONS:
            raise
        except BaseException as error:
            self.walk.cut_short.add(self.latest)
            self.walk.errors.setdefault(self.describe(error), []).append(self.trial.name)
        self.walk.chains.append(self.chain)

    def read_stage(self, key: str) -> StageRecord | None:
        """Return a stored record, reading each only once in the dry run."""
        return self.dry_run.stored(key)

    def describe(self, error: BaseException) -> str:
        """Say what the trainable raised, where, and whether a placeholder may be the cause."""
        paths = {source.path for source in self.workspace.snapshot.sources.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        text = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}{place}"
        if self.used_placeholder:
            text += f", perhaps only because of the placeholder for the result of {self.latest}"
        return text

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        """Record the call, and return its stored result or a placeholder."""
        dry_run, walk = self.dry_run, self.walk
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise _CannotFollow
        try:
            self.sweep_context.workers_of(stage)
        except InputError as error:
            # After a guess, the real trial may do without it.
            raise error if self.decision_hash else _Misfit(error) from None
        call, label = self.look_up(stage, arguments), self.label(stage)
        skip_store = self.costly and self.decision_hash and stage.on != "cpu"
        if not skip_store and call.stored:
            if not self.decision_hash:
                walk.stored.add(call.key)
                walk.labels.add((call.key, label))
            return self.result(call, call.stored)

        key = call.key
        if self.costly and self.decision_hash:
            key = codec.digest([call.key, self.decision_hash])
        if not self.used_placeholder:
            walk.first_needs[key] = call
        self.used_placeholder, self.latest = True, stage.name
        sketch = sketch_of(stage, arguments)
        # The real decision may lead to a stage that a finished trial has stored.
        may_be_stored = (
            self.decision_hash and (self.trial.axes["seed"], label) in dry_run.done_labels
        )
        if self.costly or not may_be_stored:
            self.chain.append(key)
            if key not in walk.needs:
                workload, passes = self.workload(call, sketch), sketch.passes if sketch else None
                walk.needs[key] = Need(
                    stage, workload, sketch is not None, call.request.group_spec, passes
                )
        return self._placeholder(call, key, label, sketch)

    def _placeholder(self, call: Call, key: str, label: str, sketch: Sketch | None) -> Any:
        """Return a placeholder from the sketch, an earlier result or the return annotation."""
        hint, blobs = call.stage.hints.get("return", Any), dict[str, Blob[Any]]()
        if sketch:
            decides = sketch.costliest is not None
            value = sketch.costliest if decides and self.costly else sketch.result
            result = codec.encode(value, blobs)
        else:
            if example := self.dry_run.example(call.stage):
                result = example.result
            elif (value := placeholders.of_type(hint)) is not placeholders.UNKNOWN:
                result = codec.encode(value, blobs)
            else:
                raise _CannotFollow
            decides = not placeholders.only_blobs(result)
        if decides:
            self._decide(key)
        # Training with different arguments gives different weights. Any other stage may give
        # the same result.
        source = key if self.costly or trains(call.stage) else label
        positions = itertools.count()

        def pending(name: str) -> Blob[Any]:
            value = blobs.get(name) or self.dry_run.open_blob(name)
            unique = f"{codec.digest([source, next(positions)])}.{name.rpartition('.')[2]}"
            return Blob.stored(unique, partial(self._read, value, key))

        return codec.decode(result, hint, pending)

    def _read(self, placeholder: Blob[Any], key: str) -> bytes:
        self._decide(key)  # The trainable may base a decision on anything that it reads.
        return placeholder.read()

    def _decide(self, key: str) -> None:
        """Note that the rest of the trial may depend on the guessed result of this stage."""
        self.decision_hash = codec.digest([self.decision_hash, key])
