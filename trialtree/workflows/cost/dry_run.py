"""Walks through trials without computing: stored results where there are any, else stand-ins.

What follows a decision isn't known, so each trial is walked twice. In the thrifty walk, decisions
come out cheapest and alike in all trials. In the costly one they come out dearest, and trials that
took a decision on different grounds share nothing after it.
"""

import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from inspect import BoundArguments
from typing import Any

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.sketch import Sketch, sketch_of
from trialtree.core.stage import Context, Stage
from trialtree.core.trial import Trial
from trialtree.execution.context import Call, SweepContext
from trialtree.execution.trial_runner import Labels, call_trainable
from trialtree.store.records import StageRecord, TrialRecord, Workload
from trialtree.store.timings import Timings
from trialtree.workflows.cost import placeholders

MOST_CALLS = 10_000
"""Of one trial. On stand-ins, a loop that waits for a score may never end."""


@dataclass(frozen=True)
class Need:
    """A stage that may have to run."""

    stage: Stage[..., Any]
    load: Workload
    sketched: bool


@dataclass
class Walk:
    stored: set[str] = field(default_factory=set)
    needs: dict[str, Need] = field(default_factory=dict)
    chains: list[list[str]] = field(default_factory=list)
    """Each trial's needs. They run one after another."""
    first_needs: dict[str, Call] = field(default_factory=dict)
    """Where trials leave the store, so that the arguments are real."""
    cut_short: set[str] = field(default_factory=set)
    """The stages beyond which some trial could not be followed."""


class _Lost(BaseException):
    pass


class DryRun:
    def __init__(
        self,
        sweep_context: SweepContext,
        inputs: dict[str, Blob[Any]],
        timings: Timings,
        done: Iterable[TrialRecord],
    ) -> None:
        """`done` holds the records of the trials that need not run."""
        self.sweep_context, self.inputs, self.timings = sweep_context, inputs, cache(timings.of)
        self.stored = cache(sweep_context.store.stage)
        self.done_labels = {(r.axes["seed"], use.label) for r in done for use in r.stages}

    @property
    def has_stages(self) -> bool:
        """If not, the trainable does its work itself, and to call it would be to run it."""
        modules = self.sweep_context.snapshot.syntax(
            self.sweep_context.trainable.partition(":")[0]
        )
        loaded = [sys.modules[name] for name in modules if name in sys.modules]
        return any(isinstance(v, Stage) for module in loaded for v in vars(module).values())

    def walk(self, trials: Iterable[Trial], *, costly: bool) -> Walk:
        walk = Walk()
        for trial in trials:
            context = _Steps(self, walk, trial, costly)
            try:
                call_trainable(self.sweep_context, trial, context, self.open_blob)
            except (_Lost, Exception):  # Stand-ins need not suit a trainable's arithmetic.
                walk.cut_short.add(context.latest)
            walk.chains.append(context.chain)
        return walk

    def open_blob(self, name: str) -> Blob[Any]:
        return self.inputs.get(name) or self.sweep_context.store.blob(name)

    def example(self, stage: Stage[..., Any]) -> StageRecord | None:
        """The stage's latest stored result, whatever its arguments were."""
        return next(filter(None, (self.stored(t.key) for t in self.timings(stage.path))), None)


class _Steps(Context):
    def __init__(self, rehearsal: DryRun, walk: Walk, trial: Trial, costly: bool) -> None:
        self.rehearsal, self.walk, self.trial, self.costly = rehearsal, walk, trial, costly
        self.labels, self.calls, self.latest = Labels(), 0, "the trainable's start"
        self.chain: list[str] = []
        self.grounds = ""
        """A hash of the stages whose decisions were guessed so far."""
        self.guessed = False

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        rehearsal, walk = self.rehearsal, self.walk
        self.calls += 1
        if self.calls > MOST_CALLS:
            raise _Lost
        call, label = (
            rehearsal.sweep_context.call(stage, arguments, self.trial.id),
            self.labels.next(stage),
        )
        doubtful = self.costly and self.grounds and stage.on != "cpu"
        if not doubtful and (stored := rehearsal.stored(call.key)):
            if not self.grounds:
                walk.stored.add(call.key)
            return codec.decode(stored.result, stage.hints.get("return", Any), rehearsal.open_blob)

        key = codec.digest([call.key, self.grounds]) if self.costly and self.grounds else call.key
        if not self.guessed:
            walk.first_needs[key] = call
        self.guessed, self.latest = True, stage.name
        sketch = sketch_of(stage, arguments)
        # The real decision may lead to a stage that a finished trial has left.
        may_be_stored = self.grounds and (self.trial.axes["seed"], label) in rehearsal.done_labels
        if self.costly or not may_be_stored:
            self.chain.append(key)
            if key not in walk.needs:
                load = rehearsal.sweep_context.load(call, sketch, self.trial.setting)
                walk.needs[key] = Need(stage, load, sketch is not None)
        return self._stand_in(call, key, label, sketch)

    def _stand_in(self, call: Call, key: str, label: str, sketch: Sketch | None) -> Any:
        hint, blobs = call.stage.hints.get("return", Any), dict[str, Blob[Any]]()
        if sketch:
            decides = sketch.costliest is not None
            value = sketch.costliest if decides and self.costly else sketch.result
            result = codec.encode(value, blobs)
        else:
            if example := self.rehearsal.example(call.stage):
                result = example.result
            elif (result := placeholders.of_type(hint, blobs)) is placeholders.UNKNOWN:
                raise _Lost
            decides = not placeholders.only_blobs(result)
        if decides:
            self._decide(key)
        # Training on other arguments gives other weights. Anything else may come out the same.
        source = key if self.costly or call.stage.on == "group" else label
        places = itertools.count()

        def pending(name: str) -> Blob[Any]:
            value = blobs.get(name) or self.rehearsal.open_blob(name)
            unique = f"{codec.digest([source, next(places)])}.{name.rpartition('.')[2]}"
            return Blob.stored(unique, partial(self._read, value, key))

        return codec.decode(result, hint, pending)

    def _read(self, stand_in: Blob[Any], key: str) -> bytes:
        self._decide(key)  # What the trainable reads, it may decide on.
        return stand_in.read()

    def _decide(self, key: str) -> None:
        self.grounds = codec.digest([self.grounds, key])
