"""A sweep as a Python call."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trialtree.core.errors import InputError, TrialtreeError

if TYPE_CHECKING:
    import pandas

Place = str | os.PathLike[str]

_INSIDE = "TRIALTREE_CALLED_FROM_PYTHON"
_ERROR = "Error: "


def sweep(
    name_or_file: Place,
    *,
    profile: str | None = None,
    home: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    only: Mapping[str, Any] | None = None,
    options: Sequence[Place] = (),
) -> "pandas.DataFrame":
    """Run what is missing, as `trialtree sweep` does, and return a row for each trial.

    `settings` is `--set`, as in `{"seeds": [1, 2]}`. `only` is `--only`, with a value or a list
    of them for each axis. `options` are further arguments, as in `["--max-time", "1h"]`.

    The columns are the axes, `status`, the metrics, `error`, `id` and `mlflow_run_id`. `attrs`
    has the rest of the command's JSON. Bad input raises `InputError`, and a trial that didn't
    finish gives a warning. The sweep runs in a process of its own, and leaves Ray out of this one.
    """
    if _INSIDE in os.environ:
        raise InputError(
            "importing this module starts a sweep, which imports it again. Put the call under "
            '`if __name__ == "__main__":`.'
        )
    if isinstance(options, str):
        raise InputError(f"options must be a list of arguments, such as {options.split()}.")
    given = {"--profile": profile, "--home": home}
    arguments = [f"{key}={os.fspath(value)}" for key, value in given.items() if value is not None]
    arguments += [*_settings(settings or {}), *_only(only or {}), *map(str, options)]
    return _frame(_run([*arguments, "--json", "--", os.fspath(name_or_file)]))


def _settings(settings: Mapping[str, Any]) -> Iterator[str]:
    import yaml

    for key, value in settings.items():
        # Through YAML's own writer, since it reads JSON's 1e-05 as text.
        text = yaml.safe_dump(_plain(value), default_flow_style=True, sort_keys=False)
        yield f"--set={key}={text}"


def _only(only: Mapping[str, Any]) -> Iterator[str]:
    from trialtree.core.trial import label

    for axis, values in _plain(dict(only)).items():
        listed = values if isinstance(values, list) else [values]
        yield f"--only={axis}={','.join(map(label, listed))}"


def _plain(value: Any) -> Any:
    def convert(item: Any) -> Any:
        if isinstance(item, os.PathLike | range):
            return list(item) if isinstance(item, range) else os.fspath(item)
        if hasattr(item, "tolist"):  # From NumPy, or from an earlier sweep's frame.
            return item.tolist()
        raise InputError(f"{item!r} can't be a setting. Use numbers, text, lists and dicts.")

    return json.loads(json.dumps(value, default=convert))


def _run(arguments: list[str]) -> dict[str, Any]:
    """Progress is passed on line by line, as a notebook shows nothing of a child's own."""
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    environment = os.environ | {_INSIDE: "1", "PYTHONPATH": path, "PYTHONIOENCODING": "utf-8"}
    told: list[str] = []
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [sys.executable, "-m", "trialtree", "sweep", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # So that Ctrl-C reaches it once, from below.
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                told.append(line)
                print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        status = process.wait()
        output.seek(0)
        if printed := output.read().strip():
            return dict(json.loads(printed))
    start = max((i for i, line in enumerate(told) if line.startswith(_ERROR)), default=-5)
    cause = "".join(told[start:]).removeprefix(_ERROR).strip()
    if status == 2:
        raise InputError(cause)
    raise TrialtreeError(f"the sweep ended with status {status}: {cause}")


def _frame(summary: dict[str, Any]) -> "pandas.DataFrame":
    import pandas

    from trialtree.core.trial import label

    trials = summary.pop("trials")
    axes = pandas.DataFrame(
        # A list can't be grouped by.
        {k: label(v) if isinstance(v, list | dict) else v for k, v in trial["axes"].items()}
        for trial in trials
    )
    about = pandas.DataFrame(trials, columns=["status", "error", "id", "mlflow_run_id"])
    metrics = pandas.DataFrame([trial["metrics"] for trial in trials], dtype=float)
    metrics = metrics.rename(columns={name: f"metric/{name}" for name in (*axes, *about)})
    frame = pandas.concat([axes, about.pop("status"), metrics, about], axis=1)
    frame.attrs = summary
    if lacking := sum(trial["status"] in ("failed", "stopped") for trial in trials):
        message = f"{lacking} of {len(trials)} trials didn't finish: see `status` and `error`."
        warnings.warn(message, stacklevel=3)
    return frame
