"""Explaining why a stage must run again, by comparing it with the most similar stored stage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from trialtree.estimates.dry_run import DryRun
from trialtree.execution.calls import Call

MAX_COMPARED = 200
"""The limit on the calls that are explained, and on the stored stages compared with each."""
MAX_CAUSES = 3
"""The number of differences that one explanation names."""


def reasons(dry_run: DryRun, calls: Iterable[Call]) -> list[str]:
    """Return a line for each stage and cause of a cache miss, the most common first.

    A stage that has never been stored gets no line.
    """
    found: Counter[tuple[str, str]] = Counter()
    for call in islice(calls, MAX_COMPARED):
        if call.changes:
            found[call.stage.name, abridged(call.changes)] += 1
            continue
        timings = [t for t in dry_run.timings(call.stage.path) if not t.smoke][:MAX_COMPARED]
        if any(timing.key == call.key for timing in timings):
            found[call.stage.name, "its stored result is damaged or was deleted"] += 1
            continue
        records = (dry_run.stored(timing.key) for timing in timings)
        stored = [record.recipe for record in records if record and record.observed]
        if stored:
            recipe = call.parts.recipe()
            nearest = min(stored, key=lambda old: len(_differences(old, recipe)))
            found[call.stage.name, explain(nearest, recipe)] += 1
    return [
        f"{stage}{f' (×{count})' if count > 1 else ''}: {cause}"
        for (stage, cause), count in found.most_common()
    ]


def _differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [part for part in new | old if old.get(part) != new.get(part)]


def explain(old: dict[str, str], new: dict[str, str]) -> str:
    """Describe how the recipe of a needed stage, `new`, differs from a stored one, `old`."""
    by_kind: dict[str, list[str]] = defaultdict(list)
    for part in _differences(old, new):
        kind, name = part.split(" ", 1)
        before, now = old.get(part, "absent"), new.get(part, "absent")
        if kind == "code":
            by_kind[kind].append(f"the code of {name} changed")
        elif "#" in (before[0], now[0]):
            by_kind[kind].append(f"{name} has different contents")
        else:
            by_kind[kind].append(f"{name} is {now} (stored: {before})")
    # If the code or hardware differs, no stored stage could be reused, whatever its arguments.
    arguments = by_kind.pop("argument", [])
    causes = [cause for causes in by_kind.values() for cause in causes] or arguments
    if not causes:
        if new["option --no-share"] == "on":
            return "the stored result belongs to another trial, and --no-share is on"
        return "the order of a dict's keys, or of the project's imports, differs"
    return abridged(causes)


def abridged(causes: Sequence[str]) -> str:
    """Join the first few causes, and count the rest."""
    more = f", and {len(causes) - MAX_CAUSES} more" if len(causes) > MAX_CAUSES else ""
    return "; ".join(causes[:MAX_CAUSES]) + more
