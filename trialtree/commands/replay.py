"""Calls a trial's trainable with the results of a stored run, to pair its calls with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import BoundArguments
from typing import Any

from trialtree.commands.value_difference import difference
from trialtree.core.stage import Stage
from trialtree.core.trial import Trial
from trialtree.errors import Signal
from trialtree.execution.calls import Call, TrialContext
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.planning.plan import Plan
from trialtree.steps import earlier_results, repeatable, trainer_checkpoints
from trialtree.store.records import StageRecord
from trialtree.store.store import Store
from trialtree.values import codec, untagged


class NoMatch(Signal):
    """Ends a replay at a call that the stored run did not make."""


class Deleted(Signal):
    """Ends a replay at a call whose result is no longer stored."""


@dataclass(frozen=True)
class Match:
    """A call of today's trainable, and the result that the stored run had in its place."""

    trial: Trial
    label: str
    call: Call
    key: str
    """The key of the stored run's result."""
    record: StageRecord
    changed_inputs: list[str]
    """The recorded inputs that are no longer what they were."""

    @property
    def identity(self) -> str:
        """Today's key, with the states of the generators that the stage drew from."""
        return codec.digest([self.call.key, self._drawn(self.call.request)])

    def answers(self, request: Request) -> bool:
        """Return whether a request is for the same call, with the same generators to draw from."""
        is_same = self.call.key in (request.key, *request.follows)
        return is_same and self._drawn(request) == self._drawn(self.call.request)

    def _drawn(self, request: Request) -> list[Any]:
        inputs = self.record.inputs or {}
        return [
            item for item in request.state.generators.items() if f"generator {item[0]}" in inputs
        ]


class Replay(TrialContext):
    """A trial whose stages return what they returned in a stored run. It computes none."""

    def __init__(
        self, plan: Plan, sweep_context: SweepContext, trial: Trial, keys: Mapping[str, str]
    ) -> None:
        """`keys` has the stored run's stage keys by label."""
        self.plan, self.store = plan, (store := sweep_context.store)
        super().__init__(sweep_context, trial, lambda n: plan.blobs.get(n) or store.blob(n))
        self._unmatched = {label: (key, store.stage(key)) for label, key in keys.items()}
        self.matches: dict[str, Match] = {}
        """The calls so far, by their identity."""

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        """Pair the call with a stored result, and return that."""
        with self.lock:
            call, label = self.look_up(stage, arguments), self.label(stage)
            earlier = (m for m in self.matches.values() if m.call.key == call.key)
            if (match := next((m for m in earlier if m.answers(call.request)), None)) is None:
                match = self.match(call, label)
                self.matches[match.identity] = match
        return self.result(call, self.answer(match))

    def decode(self, call: Call, stored: StageRecord) -> Any:
        """Return a record's result, whichever release stored it."""
        return value_of(call, stored, self.store)

    def answer(self, match: Match) -> StageRecord:
        """Return the record whose result the trainable gets."""
        return match.record

    def match(self, call: Call, label: str) -> Match:
        """Return the stored result of a call that the trial makes for the first time."""
        recipe, checker = call.parts.recipe(), self.block.checker
        # Threads, or an edit, may reorder the calls of a stage, so the label is the last choice.
        alike = {n: found for n, found in self._unmatched.items() if _stem(n) == _stem(label)}
        choices = [n for n, (key, _) in alike.items() if key == call.key]
        choices += [n for n, (key, _) in alike.items() if key in call.request.follows]
        choices += [n for n, (_, old) in alike.items() if old and _same_arguments(old, recipe)]
        if (chosen := next(iter(choices), label)) not in alike:
            raise NoMatch
        key, record = self._unmatched.pop(chosen)
        if record is None:
            raise Deleted
        if step := self.plan.sweep.spec.all_steps.get(call.stage.name):
            record = earlier_results.with_logs(record, key, step, self.store)
        changes = [checker.explain(entry) for entry in checker.changed(inputs_of(record.inputs))]
        request = self.completed(call)
        return Match(self.trial, label, replace(call, request=request), key, record, changes)


def inputs_of(recorded: Mapping[str, str] | None) -> dict[str, str]:
    """Return a record's inputs, without an earlier release's marks for those that it lacks."""
    return {k: v for k, v in (recorded or {}).items() if not k.startswith("unrecorded ")}


def value_of(call: Call, record: StageRecord, store: Store) -> Any:
    """Return a record's result, whichever release stored it."""
    decode = untagged.decode if record.inputs is None else codec.decode
    return decode(record.result, call.stage.hints.get("return", Any), store.blob)


def difference_from(
    match: Match, other: StageRecord, plan: Plan, store: Store, tolerance: float
) -> str | None:
    """Describe how another result of a call differs from the stored one, or return None.

    Only numbers from a GPU may differ by `tolerance`. The timings and logs of a step don't count.
    """
    if match.record.observed and other.observed and not match.call.request.group_spec.gpus:
        for kind in ("arguments", "globals", "settings", "patches", "generators"):
            if len({codec.digest(r.effects.get(kind)) for r in (match.record, other)}) > 1:
                return f"it changes its {kind} differently"
    if other.result == match.record.result:
        return None
    with plan.project.trials.entered():
        old, new = (value_of(match.call, r, store) for r in (match.record, other))
        if (spec := plan.sweep.spec).all_steps:
            if not match.record.observed:  # That release stored fewer parts of a step's result.
                new = {part: value for part, value in new.items() if part in old}
            old, new = (repeatable.part_of(r, match.call.stage.name, spec) for r in (old, new))
            gone = trainer_checkpoints.collected(store, old["folder"])
            old["folder"], new["folder"] = (part["folder"]._without(gone) for part in (old, new))
            if not match.record.observed:  # It also knew fewer sources of scores.
                new["scores"] = {k: v for k, v in new["scores"].items() if k in old["scores"]}
        allowed = tolerance if match.call.request.group_spec.gpus else 0
        return difference(old, new, allowed, "result")


def _stem(label: str) -> str:
    """Return a label without the number that tells the calls of one stage apart."""
    return re.sub(r"-\d+$", "", label)


def _same_arguments(record: StageRecord, recipe: Mapping[str, str]) -> bool:
    parts = [part for part in {*record.recipe, *recipe} if part.startswith("argument ")]
    return all(record.recipe.get(part) == recipe.get(part) for part in parts)
