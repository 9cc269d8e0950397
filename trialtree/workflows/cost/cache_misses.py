"""Why a stored stage can't serve a call: how the nearest one's recipe differs."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from trialtree.execution.context import Call
from trialtree.workflows.cost.dry_run import DryRun

MOST_COMPARED = 200
"""Calls, and stored stages for each."""
MOST_NAMED = 3


def reasons(rehearsal: DryRun, calls: Iterable[Call]) -> list[str]:
    """A line for each stage and cause, the commonest first."""
    found: Counter[tuple[str, str]] = Counter()
    for call, _ in zip(calls, range(MOST_COMPARED), strict=False):
        timings = [t for t in rehearsal.timings(call.stage.path) if not t.smoke][:MOST_COMPARED]
        if any(timing.key == call.key for timing in timings):
            found[call.stage.name, "its stored result is damaged or was deleted"] += 1
            continue
        recipe = rehearsal.sweep_context.recipe(call)
        stored = [record.recipe for t in timings if (record := rehearsal.stored(t.key))]
        if stored:
            nearest = min(stored, key=lambda old: len(_differences(old, recipe)))
            found[call.stage.name, _explain(nearest, recipe)] += 1
    return [
        f"{stage}{f' (×{count})' if count > 1 else ''}: {cause}"
        for (stage, cause), count in found.most_common()
    ]


def _differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [part for part in new | old if old.get(part) != new.get(part)]


def _explain(old: dict[str, str], new: dict[str, str]) -> str:
    by_kind: dict[str, list[str]] = defaultdict(list)
    for part in _differences(old, new):
        kind, name = part.split(" ", 1)
        before, now = old.get(part, "absent"), new.get(part, "absent")
        if kind == "code":
            by_kind[kind].append(f"the code of {name} changed")
        elif "#" in (before[0], now[0]):
            by_kind[kind].append(f"{name} has other contents")
        else:
            by_kind[kind].append(f"{name} is {now}, not {before}")
    # With other code or hardware no stored stage would serve, whatever its arguments.
    arguments = by_kind.pop("argument", [])
    causes = [cause for causes in by_kind.values() for cause in causes] or arguments
    if not causes:
        return (
            "with --no-share, it belongs to another trial"
            if new["option --no-share"] == "on"
            else ("the order of a dict's keys differs")
        )
    more = f", and {len(causes) - MOST_NAMED} more" if len(causes) > MOST_NAMED else ""
    return "; ".join(causes[:MOST_NAMED]) + more
