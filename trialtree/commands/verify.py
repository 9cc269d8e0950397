"""Recomputing a sample of a sweep's stored stages, and comparing the results."""

import itertools
import random
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trialtree.commands.replay import Deleted, Match, NoMatch, Replay, difference_from
from trialtree.commands.session import Session
from trialtree.core.console import silenced
from trialtree.core.trial import Trial
from trialtree.errors import cause_of
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.processes.workspace import CannotReset
from trialtree.store.records import StageRecord
from trialtree.store.store import Store, stage_path
from trialtree.values import codec


@dataclass(frozen=True)
class Check:
    """The outcome of computing a stored stage again."""

    match: Match
    fresh: StageRecord | None
    """The new result, or None if the stage failed."""
    difference: str | None

    def as_json(self) -> dict[str, Any]:
        """Return the check as the JSON data that `--json` prints."""
        return {
            "stage": self.match.call.stage.path,
            "label": self.match.label,
            "trial": self.match.trial.name,
            "key": self.match.key,
            "exact": not self.match.call.request.group_spec.gpus,
            "changed_inputs": self.match.changed_inputs,
            "difference": self.difference,
        }


def candidates(plan: Plan, trials: list[Trial], store: Store) -> list[Match]:
    """Return each stored stage of the finished trials whose arguments can be had."""
    sweep_context = SweepContext.of(plan, store)
    found: dict[str, Match] = {}
    for trial in trials:
        if (record := store.trial(trial.id, trial.version)) and record.status == "finished":
            keys = {use.label: use.key for use in record.stages}
            replay = Replay(plan, sweep_context, trial, keys)
            with silenced(), suppress(NoMatch, Deleted, CannotReset):
                replay.run()
            found = {match.key: match for match in replay.matches.values()} | found
    return list(found.values())


def sampled(found: list[Match], count: int, seed: int) -> list[Match]:
    """Return `count` of the stages at random, taking each kind of stage in turn."""
    by_stage = defaultdict(list)
    for match in random.Random(seed).sample(found, len(found)):
        by_stage[match.call.stage.path].append(match)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_stage.values()))
    return list(filter(None, turns))[:count]


def run(plan: Plan, chosen: list[Match], session: Session, tolerance: float) -> list[Check]:
    """Compute each stage in a new process, and compare the results. No result is replaced."""
    store, requests, checks = session.store, [], []
    for match in chosen:
        store.put_blobs(match.call.blobs.values())
        key = codec.digest([match.call.key, uuid.uuid4().hex])
        requests.append(replace(match.call.request, key=key, fresh=True, follows=[]))
    try:
        errors = session.executor(plan).compute(requests)
        for match, request, error in zip(chosen, requests, errors, strict=True):
            if fresh := store.stage(request.key):
                found = difference_from(match, fresh, plan, store, tolerance)
            else:
                found = f"it failed: {cause_of(error or 'nothing was stored')}"
            checks.append(Check(match, fresh, found))
    finally:
        for request in requests:
            store.files.delete(stage_path(request.key))
    return checks
