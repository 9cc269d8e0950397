"""Recomputing a sample of a sweep's stored stages, and comparing the results."""

import itertools
import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from trialtree.commands import debugging, progress_display
from trialtree.commands.plans import plan_of
from trialtree.commands.replay import Deleted, Match, NoMatch, Replay, difference_from
from trialtree.commands.requests import Answer, SweepChoice, VerifyRequest
from trialtree.commands.session import Session
from trialtree.core.console import print_status, silenced
from trialtree.core.trial import Trial
from trialtree.errors import InputError
from trialtree.execution.context import SweepContext
from trialtree.execution.options import RunOptions
from trialtree.planning.plan import Plan
from trialtree.processes.workspace import CannotReset
from trialtree.sites.budget import Limits
from trialtree.store.records import StageRecord
from trialtree.store.store import Store, stage_path
from trialtree.store.sweep_reader import StoredSweep
from trialtree.store.timings import Timings
from trialtree.values import codec


@dataclass(frozen=True)
class Check:
    """The outcome of computing a stored stage again."""

    match: Match
    fresh: StageRecord | None
    """The new result, or None if the stage failed."""
    difference: str | None
    repeats: bool = True
    """False if a second new run was made, and has differed from the first."""

    @property
    def fails(self) -> bool:
        """Whether it differs, and not only as every run does with some kernels of a GPU."""
        varies = self.match.call.request.group_spec.gpus and not self.repeats
        return bool(self.difference) and not (varies and not self.match.changed_inputs)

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
            "repeats": self.repeats,
        }


def verify(request: VerifyRequest) -> Answer:
    """Compute a sample of a stored sweep's stages again, and say which results differ."""
    store, tolerance = request.open_store(), request.tolerance
    record = StoredSweep.find(store, request.name, request.profile).record
    version = f"{record.name}@{record.version}"
    choice = replace(SweepChoice.within(request), name=version, profile=record.profile)
    plan = debugging.plan_as_worker(choice) if request.debug else plan_of(choice)
    now = vars(plan.group_spec)
    if other := [k for k in ("workers", "cpus", "device") if record.resources[k] != now[k]]:
        print_status(f"Warning: the sweep ran with other {' and '.join(other)}, so it may differ.")
    pairs = zip(plan.trials_at(ref.axes for ref in record.trials), record.trials, strict=True)
    trials = [replace(trial, version=ref.version) for trial, ref in pairs]
    found = candidates(plan, trials, store)
    if not found:
        raise InputError(f"{version} has no finished trial whose stages are still stored.")
    chosen = sampled(found, request.sample, request.seed)
    print_status(f"Computing {len(chosen)} of the {len(found)} stored stages again.")
    with checking(plan, store, request.debug) as session:
        checks = _with_causes(plan, run(plan, chosen, session, tolerance), session, tolerance)
    rows, lines = [check.as_json() for check in checks], []
    for check, row in zip(checks, rows, strict=True):
        outcome = "equal" if row["exact"] else f"within {tolerance:g}"
        if check.difference:
            verdict = "DIFFERS" if check.fails else "can't be checked"
            outcome = f"{verdict}: {check.difference}"
            outcome += "" if check.repeats else "; two new runs differ from each other too"
        since = "".join(f"; {change}" for change in row["changed_inputs"])
        lines.append(f"{row['label']} ({row['stage']}) for {row['trial']}: {outcome}{since}")
    data = {"sweep": record.name, "tolerance": tolerance, "stages": rows}
    answer = Answer(data=data, text="\n".join(lines))
    if differing := sorted({c.match.call.stage.path.partition(":")[2] for c in checks if c.fails}):
        remarks = (
            f"These stages gave other results: {', '.join(differing)}. If its new runs agree, "
            "such a stage has an input that was not recorded or has changed. If they don't, it "
            "draws unseeded random numbers. "
            "`sweep --rerun STAGE` computes it again, and keeps the earlier version."
        )
        return replace(answer, remarks=remarks, status=1)
    return answer


def _with_causes(
    plan: Plan, checks: list[Check], session: Session, tolerance: float
) -> list[Check]:
    """Run each stage that differs once more, to tell a stale result from a varying one."""
    again = [replace(c.match, record=c.fresh) for c in checks if c.fresh and c.difference]
    seconds = run(plan, again, session, tolerance) if again else []
    varying = {second.match.key for second in seconds if second.fresh and second.difference}
    return [replace(check, repeats=check.match.key not in varying) for check in checks]


@contextmanager
def checking(plan: Plan, store: Store, debug: bool = False) -> Iterator[Session]:
    """Yield a session that computes stored stages again, and writes its output to a log."""
    log = progress_display.log_file(plan.setup.home, f"{plan.sweep.name}-verify")
    with (
        progress_display.redirect_output(log) as screen,
        Session(store, Timings(store), Limits(), screen, log, RunOptions(debug)) as session,
    ):
        yield session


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
                found = f"it failed: {error.cause if error else 'nothing was stored'}"
            checks.append(Check(match, fresh, found))
    finally:
        for request in requests:
            store.files.delete(stage_path(request.key))
    return checks
