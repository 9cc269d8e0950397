"""The variants' outputs for the same inputs, side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

from trialtree.core import splits
from trialtree.report.document import Cell, Table, cells
from trialtree.report.results import PREDICTIONS, Results, Run, grouped, run_ids

FEWEST_ROWS, ROWS_A_FILE = 6, 2
MOST_VARIANTS = 5
"""In one table."""
LONGEST = 240


def samples(results: Results) -> Iterator[Table]:
    """The first lines of each file, from the first seed and point that has it."""
    others = [axis for axis in results.axes if axis != results.compared]
    files: dict[str, tuple[dict[str, str], list[Run]]] = {}
    for place, runs in grouped(results.runs, others):
        for name in (name for run in runs for name in run.record.artifacts):
            if name.startswith(PREDICTIONS) and name.endswith(".txt"):
                files.setdefault(name, (place, runs))
    names = list(filter(splits.is_test, files)) or list(filter(splits.is_validation, files))
    if not (names := names or list(files)):
        return
    amount = max(ROWS_A_FILE, FEWEST_ROWS // len(names))
    rows: list[list[Cell]] = []
    for name in names:
        place, runs = files[name]
        varied = {axis: value for axis, value in place.items() if len(results.axes[axis]) > 1}
        source = ", ".join(filter(None, [name[len(PREDICTIONS) : -4], results.heading(varied)]))
        rows += _rows(results, name, runs, source, amount)
    variants = [results.heading({results.compared: v}) for v in results.axes[results.compared]]
    for start in range(0, len(variants) if rows else 0, MOST_VARIANTS):
        part = slice(start, start + MOST_VARIANTS)
        yield Table(
            "samples",
            "Sample outputs",
            ["input", *variants[part]],
            [[given, *outputs[part]] for given, *outputs in rows],
            1,
            ["The first inputs of each file, not a selection.", *results.sweep.record.notes],
        )


def _rows(
    results: Results, name: str, runs: Sequence[Run], source: str, amount: int
) -> Iterator[list[Cell]]:
    texts = [results.artifact(run, name) for run in runs]
    outputs = [
        text.removesuffix("\n").split("\n") if isinstance(text, str) else [] for text in texts
    ]
    beside = f"examples/{name[len(PREDICTIONS) : -4]}.json"
    examples: Any = next(filter(None, (results.artifact(run, beside) for run in runs)), [])
    seen: set[str] = set()
    for line in range(max(map(len, outputs))):
        if (given := _input(examples, line)) not in seen and len(seen) < amount:
            seen.add(given)
            row = cells(_cut(lines[line]) if line < len(lines) else "-" for lines in outputs)
            for cell, run in zip(row, runs, strict=True):
                cell.runs = run_ids([run])
                if run.record.status != "finished":
                    cell.aside = run.fault
            yield [Cell(_cut(given), aside=source), *row]


def _input(examples: Any, line: int) -> str:
    example = examples[line] if isinstance(examples, list) and line < len(examples) else None
    if isinstance(example, dict):
        example = " ".join(str(example.get(key, "")) for key in ("context", "question")).strip()
    return example if example and isinstance(example, str) else f"line {line + 1}"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}..."
