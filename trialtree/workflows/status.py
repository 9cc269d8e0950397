"""Where the stored sweeps stand."""

from collections import Counter
from datetime import datetime
from typing import Any

from trialtree.core.errors import cause_of
from trialtree.store.leases import Lease
from trialtree.store.sweep_reader import StoredSweep

_STATES = ("finished", "failed", "pruned")


def about(sweep: StoredSweep, leases: list[Lease]) -> dict[str, Any]:
    record, records = sweep.record, sweep.records
    counts = Counter[str](trial.status for trial in records.values())
    ours = [lease for lease in leases if lease.sweep == record.id]
    ended = "failed" if counts["failed"] else "finished"
    return {
        "sweep": record.name,
        "profile": record.profile,
        "id": record.id,
        "state": "running" if ours else ended if sweep.whole else "stopped",
        "updated": datetime.fromtimestamp(record.time).astimezone().isoformat(" ", "seconds"),
        "trials": {state: counts[state] for state in _STATES}
        | {"left": record.total - sum(counts[state] for state in _STATES), "total": record.total},
        "running": [{"host": a.host, "pid": a.pid, "progress": a.doing} for a in ours],
        "failures": [
            {"trial": sweep.trials[id_].name, "cause": cause_of(r.error), "error": r.error}
            for id_, r in records.items()
            if r.error
        ],
    }


def text(sweep: dict[str, Any]) -> str:
    trials = sweep["trials"]
    counts = ", ".join(f"{trials[s]:,} {s}" for s in (*_STATES, "left") if trials[s])
    lines = [
        f"{sweep['sweep']} ({sweep['profile']}, id {sweep['id']}): {sweep['state']}",
        f"  Of {trials['total']:,} trials: {counts}. Last written {sweep['updated']}",
    ]
    for command in sweep["running"]:
        lines.append(f"  Process {command['pid']} on {command['host']}")
        lines += [f"    {line}" for line in command["progress"]]
    lines += [f"  Failed: {f['trial']}: {f['cause']}" for f in sweep["failures"]]
    return "\n".join(lines)
