"""Running a sweep from Python, and reading its results as a DataFrame."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialtree.errors import InputError, TrialtreeError

if TYPE_CHECKING:
    import pandas

StrPath = str | os.PathLike[str]

_CHILD_VARIABLE = "TRIALTREE_CALLED_FROM_PYTHON"
"""The environment variable that marks the child process, so that it starts no second sweep."""


def sweep(
    name_or_file: StrPath,
    *,
    profile: str | None = None,
    home: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    only: Mapping[str, Any] | None = None,
    options: Sequence[StrPath] = (),
) -> "pandas.DataFrame":
    """Run a sweep, as `trialtree sweep` does, and return a DataFrame with one row per trial.

    Only work that is missing from the store is run, so calling this again resumes the sweep.

    `name_or_file` is a shipped sweep's name, the path of a sweep file, or `NAME@VERSION`. The
    other parameters correspond to the command's options:

    - `profile` and `home` are `--profile` and `--home`.
    - `settings` is `--set`, with Python values by dotted key, such as `{"config.lr": 1e-5}`.
    - `only` is `--only`, with a value or a list of values for each axis.
    - `options` holds any other arguments, such as `["--max-time", "1h"]`.

    The columns are the axes, `status`, the metrics, `error`, `id` and `mlflow_run_id`. The
    DataFrame's `attrs` holds the rest of the command's JSON output.

    Bad input raises `InputError`. Failed and stopped trials keep their rows and cause a warning.
    The sweep runs in a child process, so Ray never starts in yours, and the trainable must be in
    an importable module rather than in a notebook cell.

    >>> frame = sweep("examples/digits.yaml", settings={"seeds": [1, 2]})  # doctest: +SKIP
    >>> frame.groupby("variant")["test/accuracy"].mean()  # doctest: +SKIP
    """
    if _CHILD_VARIABLE in os.environ:
        raise InputError(
            "importing this module starts a sweep, which imports it again. Put the call under "
            '`if __name__ == "__main__":`.'
        )
    if isinstance(options, str):
        raise InputError(f"options must be a list of arguments, such as {options.split()}.")
    given = {"--profile": profile, "--home": home}
    arguments = [f"{key}={os.fspath(value)}" for key, value in given.items() if value is not None]
    arguments += [f"--set={setting}" for setting in _settings(settings or {})]
    arguments += [f"--only={choice}" for choice in _choices(only or {})]
    summary = _run([*arguments, *map(str, options), "--json", "--", os.fspath(name_or_file)])
    frame = _to_frame(summary.pop("trials"))
    frame.attrs = summary
    return frame


def results(
    name_or_file: StrPath,
    *,
    profile: str | None = None,
    home: StrPath | None = None,
    store: StrPath | None = None,
    only: Mapping[str, Any] | None = None,
    curves: bool = False,
) -> "pandas.DataFrame":
    """Return a stored sweep as a DataFrame with one row per trial. Nothing runs.

    The parameters and the columns are those of `sweep`, and `store` is `--store`. The sweep may
    still be running.

    If `curves` is true, there is a row for each point that a trial has logged instead. Its columns
    are the axes, `metric`, `step`, `value`, `time` and the trial's `id`.

    >>> results("digits").groupby("variant")["test/accuracy"].mean()  # doctest: +SKIP
    """
    import pandas

    from trialtree.store import trial_rows
    from trialtree.store.store import Store
    from trialtree.store.sweep_reader import StoredSweep

    if not (store or home):
        store = os.environ.get("TRIALTREE_STORE")
    folder = home or os.environ.get("TRIALTREE_HOME") or ".trialtree"
    opened = Store(os.fspath(store or os.path.join(folder, "store")), create=False)
    stored = StoredSweep.find(opened, os.fspath(name_or_file), profile)
    options = list(_choices(only or {}))
    if curves:
        points = trial_rows.of_curves(stored, options)
        frame = pandas.DataFrame(points.rows, columns=points.columns)
    else:
        frame = _to_frame(list(trial_rows.summaries(stored, options)))
    frame.attrs = {key: getattr(stored.record, key) for key in ("profile", "version", "notes")}
    frame.attrs["sweep"] = stored.record.name
    return frame


def _settings(settings: Mapping[str, Any]) -> Iterator[str]:
    from trialtree.core.yaml_writer import dump

    for key, value in settings.items():
        try:
            yield f"{key}={dump(_to_json_data(value), inline=True)}"
        except (RecursionError, TypeError, ValueError) as error:
            raise InputError(f"settings: {key} can't be used as a setting: {error}.") from error


def _choices(only: Mapping[str, Any]) -> Iterator[str]:
    from trialtree.core.trial import label

    for axis, values in _to_json_data(dict(only)).items():
        listed = values if isinstance(values, list) else [values]
        yield f"{axis}={','.join(map(label, listed))}"


def _to_json_data(value: Any) -> Any:
    """Return `value` as JSON data, converting paths, ranges and NumPy values."""

    def convert(item: Any) -> Any:
        if isinstance(item, range):
            return list(item)
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if hasattr(item, "tolist"):  # A NumPy value, perhaps from an earlier sweep's DataFrame.
            return item.tolist()
        raise InputError(
            f"{item!r} can't be used as a setting. Use numbers, strings, lists and dicts."
        )

    return json.loads(json.dumps(value, default=convert))


def _run(arguments: list[str]) -> dict[str, Any]:
    """Have a child process answer the request that the arguments make, and return the data."""
    from trialtree.cli import parse_sweep
    from trialtree.commands.requests import Answer

    request, place = parse_sweep(arguments)
    with tempfile.TemporaryDirectory(prefix="tt-") as folder:
        sent, received = Path(folder, "request.json"), Path(folder, "answer.json")
        order = json.loads(request.to_json()) | {"place": vars(place)}
        sent.write_text(json.dumps(order, default=os.fspath))
        # The words only go into the sweep's record, and Linux refuses one of more than 128 KiB.
        words = [word[:30_000] for word in ("sweep", *arguments)]
        status, last = _follow(
            [sys.executable, "-P", "-m", "trialtree.commands", sent, received, *words]
        )
        answer = Answer.from_json(received.read_text()) if received.exists() else Answer()
    if answer.data is not None:
        return answer.data
    cause = (answer.error or answer.remarks or last).strip()
    if status == 2:
        raise InputError(cause)
    raise TrialtreeError(f"the sweep ended with status {status}: {cause}")


def _follow(command: list[StrPath]) -> tuple[int, str]:
    """Run a command, and return its exit status and the last lines that it printed.

    Its output is forwarded line by line, because a notebook does not show that of a child.
    """
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    variables = {_CHILD_VARIABLE: "1", "PYTHONPATH": path, "PYTHONIOENCODING": "utf-8"}
    last = deque[str](maxlen=5)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | variables,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # Ctrl-C must reach it only once, by `send_signal` below.
    ) as process:
        try:
            for line in process.stdout or ():
                last.append(line)
                print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    return process.returncode, "".join(last)


def _to_frame(trials: list[dict[str, Any]]) -> "pandas.DataFrame":
    """Return trials as `sweep --json` lists them as a DataFrame, and warn of unfinished ones."""
    import pandas

    from trialtree.store import trial_rows

    table = trial_rows.of_trials(trials)
    metrics = table.columns[table.axes + 1 : table.columns.index("error", table.axes)]
    frame = pandas.DataFrame(table.rows, columns=table.columns)
    frame = frame.astype(dict.fromkeys(metrics, float))
    if unfinished := sum(trial["status"] in ("failed", "stopped") for trial in trials):
        message = f"{unfinished} of {len(trials)} trials didn't finish: see `status` and `error`."
        warnings.warn(message, stacklevel=3)
    return frame
