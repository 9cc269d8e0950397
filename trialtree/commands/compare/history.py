"""What `trialtree compare` prints of one try, and of a series."""

from dataclasses import asdict
from typing import Any

from trialtree.commands.requests import Answer, CompareRequest
from trialtree.core import output_files
from trialtree.errors import InputError
from trialtree.report.numbers import count, number
from trialtree.store.records import Cost, Try


def of_try(entry: Try, cost: Cost, is_repeat: bool, note: str) -> Answer:
    """Return the answer for one edit. `cost` is that of this command alone."""
    data = _data(entry) | {"cost": asdict(cost), "repeated": is_repeat, "stopped_by": None}
    lines = [_headline(entry), entry.reason, note]
    lines += [f"This is the answer that try {entry.number} got."] * is_repeat
    lines.append(f"Cost: {count(cost.runs, 'run')}, {cost.seconds:,.0f} s of computing.")
    return Answer(
        data=data | {"notes": [note] if note else []}, text="\n".join(filter(None, lines))
    )


def of_series(request: CompareRequest, tries: list[Try]) -> Answer:
    """List the tries with their diffs, and draw their scores."""
    from trialtree.report.figures import progress

    if not tries:
        raise InputError(f"no edit of {request.name} has been judged yet.")
    plot = request.home.expanduser() / "logs" / f"{tries[0].sweep}-tries.png"
    output_files.write({plot: progress.drawn(tries)}, force=True, advice="")
    parts = [
        f"Try {each.number}, against {each.against[:7]}, {count(each.cost.runs, 'run')}. "
        f"{_headline(each)}\n{each.diff}\n"
        for each in tries
    ]
    listed = [_data(each) | {"diff": each.diff} for each in tries]
    return Answer(
        data={"tries": listed, "plot": str(plot)}, text="\n".join([*parts, f"Plot: {plot}"])
    )


def _headline(entry: Try) -> str:
    text: str = entry.verdict or "undecided"
    if entry.effect is not None and entry.verdict != "identical":
        text += f": {entry.metric} {number(entry.effect, sign='+')}"
        if entry.interval:
            text += f", 95% interval [{', '.join(number(v, sign='+') for v in entry.interval)}]"
    return text


def _data(entry: Try) -> dict[str, Any]:
    return {
        "verdict": entry.verdict or "undecided",
        "reason": entry.reason,
        "metric": entry.metric or None,
        "effect": entry.effect,
        "interval": entry.interval,
        "score": entry.score,
        "cost": asdict(entry.cost),
        "try": entry.number or None,
        "against": entry.against,
        "final": entry.is_final,
        "screening_seed": entry.seed if entry.number and not entry.is_final else None,
        "fresh_seeds": entry.seeds[: len(entry.differences)],
        "mlflow_run_id": entry.run_id,
    }
