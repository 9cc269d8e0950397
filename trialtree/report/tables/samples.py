"""Tables of the variants' outputs for the same inputs, side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

from trialtree.core import splits
from trialtree.report.document import Cell, Table, cells
from trialtree.report.repeats import PREDICTIONS
from trialtree.report.results import Results, Run, grouped, run_ids

MIN_ROWS, ROWS_PER_FILE = 6, 2
MAX_VARIANTS = 5
"""The maximum number of variants in one table."""
MAX_LENGTH = 240
"""The number of characters after which an input or output is truncated."""
NOTE = "The examples are the first inputs of each file and were not selected by hand."


def samples(results: Results) -> Iterator[Table]:
    """Yield tables of the first predictions in each file, with a column for each variant.

    Each file is read from the first seed and point that has it. Test predictions are preferred,
    and then validation predictions.
    """
    compared = results.compared
    others = [axis for axis in results.axes if axis != compared]
    files: dict[str, tuple[dict[str, str], list[Run]]] = {}
    for place, runs in grouped(results.runs, others):
        runs = [results.partner(runs[0], compared, value) for value in results.axes[compared]]
        for name in (name for run in runs for name in run.record.artifacts):
            if name.startswith(PREDICTIONS) and name.endswith(".txt"):
                files.setdefault(name, (place, runs))
    names = list(filter(splits.is_test, files)) or list(filter(splits.is_validation, files))
    names = names or list(files)
    if not names:
        return
    amount = max(ROWS_PER_FILE, MIN_ROWS // len(names))
    rows: list[list[Cell]] = []
    for name in names:
        place, runs = files[name]
        varied = {axis: value for axis, value in place.items() if len(results.axes[axis]) > 1}
        source = ", ".join(filter(None, [name[len(PREDICTIONS) : -4], results.heading(varied)]))
        rows += _rows(results, name, runs, source, amount)
    if not rows:
        return
    variants = [results.heading({compared: v}) for v in results.axes[compared]]
    has_gold = any(row[1].text for row in rows)
    for start in range(0, len(variants), MAX_VARIANTS):
        part = slice(start, start + MAX_VARIANTS)
        shown = [[source, *[gold] * has_gold, *outputs[part]] for source, gold, *outputs in rows]
        yield Table(
            "samples",
            "Sample outputs",
            ["input", *["reference"] * has_gold, *variants[part]],
            shown,
            1,
            [NOTE, *results.sweep.record.notes],
        )


def _rows(
    results: Results, name: str, runs: Sequence[Run], source: str, amount: int
) -> Iterator[list[Cell]]:
    """Yield a row for each of the first `amount` distinct inputs of a predictions file."""
    texts = [results.artifact(run, name) for run in runs]
    outputs = [
        text.removesuffix("\n").split("\n") if isinstance(text, str) else [] for text in texts
    ]
    examples_file = f"examples/{name[len(PREDICTIONS) : -4]}.json"
    examples: Any = next(filter(None, (results.artifact(run, examples_file) for run in runs)), [])
    seen: set[str] = set()
    for line in range(max(map(len, outputs))):
        example = examples[line] if isinstance(examples, list) and line < len(examples) else None
        input_text = _input(example, line)
        if input_text not in seen and len(seen) < amount:
            seen.add(input_text)
            row = cells(_truncate(lines[line]) if line < len(lines) else "-" for lines in outputs)
            for cell, run in zip(row, runs, strict=True):
                cell.runs = run_ids([run])
                if run.record.status != "finished":
                    cell.aside = run.missing_reason
            yield [Cell(_truncate(input_text), aside=source), _reference(example), *row]


def _input(example: Any, line: int) -> str:
    """Return the input text of an example, or its line number if the text is not available."""
    if isinstance(example, dict):
        example = " ".join(str(example.get(key, "")) for key in ("context", "question")).strip()
    return example if example and isinstance(example, str) else f"line {line + 1}"


def _reference(example: Any) -> Cell:
    """Return an example's first answer, with the number of its others. It may have none."""
    answers = example.get("answers") if isinstance(example, dict) else None
    if not (isinstance(answers, list) and answers):
        return Cell("")
    return Cell(_truncate(str(answers[0])), f"and {len(answers) - 1} more" * (len(answers) > 1))


def _truncate(text: str) -> str:
    return text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH]}..."
