"""Recomputing a sample of a sweep's stored stages, and comparing the results."""

import itertools
import random
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import BoundArguments
from typing import Any

from trialtree.core import codec, untagged
from trialtree.core.console import silenced
from trialtree.core.errors import Signal, cause_of
from trialtree.core.stage import Stage
from trialtree.core.trial import Trial
from trialtree.execution.calls import Call, TrialContext
from trialtree.execution.context import SweepContext
from trialtree.isolation.workspace import CannotReset
from trialtree.planning.plan import Plan
from trialtree.steps import repeatable
from trialtree.store.records import StageRecord, TrialRecord
from trialtree.store.store import Store, stage_path
from trialtree.workflows.session import Session
from trialtree.workflows.value_difference import difference


@dataclass
class Check:
    """One stored stage, and the outcome of computing it again."""

    stage: str
    label: str
    trial: str
    key: str
    exact: bool
    """Whether the results must be equal, as on a CPU, instead of close."""
    changed_inputs: list[str]
    """The recorded inputs that are no longer what they were."""
    difference: str | None = None


class _Gone(Signal):
    """Ends the replay of a trial at a stage whose result is no longer stored."""


class _Replay(TrialContext):
    """Calls a finished trial's trainable again with its stored results, to get the arguments."""

    def __init__(
        self, sweep_context: SweepContext, trial: Trial, record: TrialRecord, plan: Plan
    ) -> None:
        store = sweep_context.store
        super().__init__(sweep_context, trial, lambda n: plan.blobs.get(n) or store.blob(n))
        self.keys = {use.label: use.key for use in record.stages}
        self.results: dict[str, StageRecord] = {}
        self.found: list[tuple[Check, Call]] = []

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        call, label = self.look_up(stage, arguments), self.label(stage)
        store = self.sweep_context.store
        # Threads may call stages in another order, so the label is only the second choice.
        key = call.key if call.key in self.keys.values() else self.keys.get(label)
        identity = codec.digest([stage.path, call.request.arguments])
        if identity not in self.results:
            if key is None or (stored := store.stage(key)) is None or stored.stage != stage.path:
                raise _Gone
            self.results[identity], checker = stored, self.block.checker
            exact = not call.request.group_spec.gpus
            changes = [checker.explain(entry) for entry in checker.changed(stored.inputs)]
            check = Check(stage.path, label, self.trial.name, key, exact, changes)
            self.found.append((check, replace(call, request=self.completed(call), stored=stored)))
        return _value(call, self.results[identity], store)


def candidates(plan: Plan, trials: list[Trial], store: Store) -> list[tuple[Check, Call]]:
    """Return each stored stage of the finished trials whose arguments can be had."""
    sweep_context = SweepContext.of(plan, store)
    found: dict[str, tuple[Check, Call]] = {}
    for trial in trials:
        if (record := store.trial(trial.id, trial.version)) and record.status == "finished":
            replay = _Replay(sweep_context, trial, record, plan)
            with silenced(), suppress(_Gone, CannotReset):
                replay.run()
            found = {check.key: (check, call) for check, call in replay.found} | found
    return list(found.values())


def sampled(found: list[tuple[Check, Call]], count: int, seed: int) -> list[tuple[Check, Call]]:
    """Return `count` of the stages at random, taking each kind of stage in turn."""
    by_stage = defaultdict(list)
    for item in random.Random(seed).sample(found, len(found)):
        by_stage[item[0].stage].append(item)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_stage.values()))
    return list(filter(None, turns))[:count]


def run(plan: Plan, chosen: list[tuple[Check, Call]], session: Session, tolerance: float) -> None:
    """Compute each stage in a new process, and fill in the differences. No result is replaced."""
    store, requests = session.store, []
    for _, call in chosen:
        store.put_blobs(call.blobs.values())
        key = codec.digest([call.key, uuid.uuid4().hex])
        requests.append(replace(call.request, key=key, fresh=True, follows=[]))
    try:
        errors = session.executor(plan).compute(requests)
        for (check, call), request, error in zip(chosen, requests, errors, strict=True):
            if (fresh := store.stage(request.key)) is None:
                check.difference = f"it failed: {cause_of(error or 'nothing was stored')}"
                continue
            if call.stored and fresh.result == call.stored.result:
                continue
            with plan.project.trials.entered():
                old, new = (_value(call, record, store) for record in (call.stored, fresh))
                if plan.sweep.spec.all_steps:
                    step = call.stage.name, plan.sweep.spec
                    old, new = repeatable.part_of(old, *step), repeatable.part_of(new, *step)
                check.difference = difference(old, new, 0 if check.exact else tolerance, "result")
    finally:
        for request in requests:
            store.files.delete(stage_path(request.key))


def _value(call: Call, record: StageRecord | None, store: Store) -> Any:
    """Return a record's result."""
    assert record
    decode = untagged.decode if record.inputs is None else codec.decode
    return decode(record.result, call.stage.hints.get("return", Any), store.blob)
