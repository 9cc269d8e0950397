"""The progress and failures of stored sweeps, for `trialtree status`."""

import textwrap
from collections import Counter, defaultdict
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from trialtree.commands.requests import Answer, StatusRequest
from trialtree.store.leases import Lease, live_leases
from trialtree.store.store import skipping_newer
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.titles import profile_of

_STATES = ("finished", "failed", "pruned")


def status(request: StatusRequest) -> Answer:
    """Summarise the sweep that the request names, or all stored sweeps."""
    store, name, profile = request.open_store(), request.name, request.profile
    stored = (StoredSweep(store, s) for s in store.sweeps() if profile in (None, s.profile))
    sweeps = [StoredSweep.find(store, name, profile)] if name else list(stored)
    leases, summaries = live_leases(store), []
    for sweep in sweeps:
        with nullcontext() if name else skipping_newer():
            summaries.append(summarise(sweep, leases))
    lines = "\n\n".join(map(text, summaries)) or f"{store.uri} holds no such sweep."
    return Answer(data={"sweeps": summaries}, text=lines)


def summarise(sweep: StoredSweep, leases: list[Lease]) -> dict[str, Any]:
    """Return the sweep's entry in `status --json`. `leases` are the store's live leases."""
    record, records = sweep.record, sweep.records
    counts = Counter[str](trial.status for trial in records.values())
    own_leases = [lease for lease in leases if lease.sweep == record.id]
    if own_leases:
        sweep_state = "running"
    elif not sweep.complete:
        sweep_state = "stopped"
    else:
        sweep_state = "failed" if counts["failed"] else "finished"
    return {
        "sweep": record.name,
        "profile": record.profile,
        **({} if profile_of(record) else {"has_profiles": False}),
        "id": record.id,
        **({} if record.user == sweep.store.user else {"user": record.user or "owner"}),
        "state": sweep_state,
        "updated": datetime.fromtimestamp(record.time).astimezone().isoformat(" ", "seconds"),
        "trials": {state: counts[state] for state in _STATES}
        | {"left": record.total - sum(counts[state] for state in _STATES), "total": record.total},
        "running": [
            {"host": lease.host, "pid": lease.pid, "progress": lease.doing} for lease in own_leases
        ],
        "failures": [
            {"trial": sweep.trials[id_].name, "cause": r.cause, "error": r.error}
            for id_, r in records.items()
            if r.error
        ],
    }


def text(sweep: dict[str, Any]) -> str:
    """Format a result of `summarise` for the terminal."""
    trials = sweep["trials"]
    counts = ", ".join(f"{trials[s]:,} {s}" for s in (*_STATES, "left") if trials[s])
    profile = f"{sweep['profile']}, " if sweep.get("has_profiles", True) else ""
    whose = ", another user's" if "user" in sweep else ""
    lines = [
        f"{sweep['sweep']} ({profile}id {sweep['id']}{whose}): {sweep['state']}",
        f"  Of {trials['total']:,} trials: {counts}. Last updated {sweep['updated']}",
    ]
    for command in sweep["running"]:
        lines.append(f"  Process {command['pid']} on {command['host']}")
        lines += [f"    {line}" for line in command["progress"]]
    by_cause: dict[str, list[dict[str, str]]] = defaultdict(list)
    for failure in sweep["failures"]:
        by_cause[failure["cause"]].append(failure)
    for cause, failures in by_cause.items():
        lines += [f"  Failed: {failure['trial']}: {cause}" for failure in failures]
        if "\n" in (error := failures[0]["error"].strip()):
            lines.append(textwrap.indent(error, "    "))
    return "\n".join(lines)
