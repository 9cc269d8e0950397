"""Writes a trial's logs as the files that its MLflow run shows."""

import gzip
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from trialtree.core.trial import Trial
from trialtree.store import logs
from trialtree.store.backends.base import Entry
from trialtree.store.records import SweepRecord, TrialRecord
from trialtree.store.store import Store
from trialtree.tracking.names import Names

SUMMARY = "run"
MAX_PLAIN_BYTES = 10_000_000
"""The size above which a log is compressed, since every trial that shares it gets a copy."""


class LogFiles:
    """The logs of a sweep's trials."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_stored: dict[str, list[Entry]] = {}
        """The parts of the logs of stored stages. They no longer change, and many are shared."""

    def write(self, trial: Trial, record: TrialRecord, folder: Path) -> None:
        """Write `run.log` into `folder`, and `LABEL.log` for each log that is not empty."""
        store, names = self._store, Names()
        lines = [f"{trial.name}: {record.status}", ""]
        lines += [f"{use.seconds:10.2f} s  {use.key[:12]}  {use.label}" for use in record.stages]
        lines += ["", *(f"{name} = {value}" for name, value in record.metrics.items())]
        _write_summary(folder, [*lines, record.error or ""])
        stored = {logs.of_stage(use.key) for use in record.stages}
        for label, log in logs.of_calls(store, trial.id, trial.version, record).items():
            parts = self._of_stored[log] if log in self._of_stored else logs.parts(store, log)
            if log in stored:
                self._of_stored[log] = parts
            if parts:
                self._join(
                    parts, folder / f"{names[f'{label} stage' if label == SUMMARY else label]}.log"
                )

    def write_sweep(self, sweep: SweepRecord, folder: Path) -> None:
        """Write `run.log` into `folder`, with the sweep's command and how each trial ended."""
        lines = [shlex.join(["trialtree", *sweep.command]), ""]
        for trial in sweep.trials:
            record = self._store.trial(trial.id, trial.version)
            axes = " ".join(f"{axis}={value}" for axis, value in trial.axes.items())
            lines.append(f"{record.status if record else 'stopped':10}{axes}")
        _write_summary(folder, lines)

    def _join(self, parts: list[Entry], path: Path) -> None:
        opener: Callable[..., Any] = open
        if sum(part.size for part in parts) > MAX_PLAIN_BYTES:
            opener, path = partial(gzip.open, compresslevel=1), path.with_suffix(".log.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        attempts = set(map(logs.attempt_of, parts))
        has_several = len(attempts) > 1
        with opener(path, "wb") as file:
            for part in parts:
                if has_several and (attempt := logs.attempt_of(part)) in attempts:
                    attempts.remove(attempt)
                    file.write(f"==> {attempt} <==\n".encode())
                file.writelines(logs.read(self._store, part))


def _write_summary(folder: Path, lines: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = "\n".join(lines).rstrip() + "\n"
    (folder / f"{SUMMARY}.log").write_bytes(text.encode(errors="backslashreplace"))
