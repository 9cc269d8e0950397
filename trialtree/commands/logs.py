"""The `logs` command."""

import sys
import time
from collections import defaultdict

from trialtree.commands.requests import Answer, LogsRequest
from trialtree.core.console import abridged
from trialtree.core.trial import restrict
from trialtree.errors import InputError, suggest
from trialtree.store import logs as stored_logs
from trialtree.store.leases import live_leases
from trialtree.store.sweep_reader import StoredSweep

FOLLOW_SECONDS = 1.0


def logs(request: LogsRequest) -> Answer:
    """Print the stored output piece by piece, because it may be large or still growing."""
    store, stage = request.open_store(), request.stage
    printer = _Printer(request.only, stage)
    while True:
        sweep = StoredSweep.find(store, request.name, request.profile)
        is_running = any(lease.sweep == sweep.record.id for lease in live_leases(store))
        printer.print_news(sweep)
        if not (request.follow and is_running):
            break
        time.sleep(FOLLOW_SECONDS)
    if stage and stage not in printer.names and not is_running:
        raise InputError(f"--stage {stage}: no such stage. {suggest(stage, printer.names)}")
    return Answer(remarks="" if printer.offsets else "Nothing has been printed.")


class _Printer:
    """Prints the output of the selected trials and stages that it has not printed yet."""

    def __init__(self, only: tuple[str, ...], stage: str | None) -> None:
        self._only, self._stage = only, stage
        self.names: dict[str, None] = {}
        """The values of `--stage` that would select something."""
        self.offsets: dict[str, int] = {}
        self._heading, self._ends_line = "", True
        self._complete: set[str] = set()

    def print_news(self, sweep: StoredSweep) -> None:
        store, trials = sweep.store, list(sweep.trials.values())
        chosen = restrict([trial.axes for trial in trials], self._only) if trials else []
        users: dict[str, list[str]] = defaultdict(list)
        for trial in trials:
            if trial.axes not in chosen or trial.id in self._complete:
                continue
            record = sweep.records[trial.id]
            for label, log in stored_logs.of_calls(store, trial.id, trial.version, record).items():
                names = (label.rpartition("/")[2].partition("-")[0], label)
                self.names |= dict.fromkeys(names)
                if self._stage in (None, *names):
                    users[log].append(f"{label} for {trial.name}")
            if record.status == "finished":
                self._complete.add(trial.id)
        for log, calls in users.items():
            title = abridged(calls, 1)
            for part in stored_logs.parts(store, log):
                if (start := self.offsets.get(part.name, 0)) < part.size:
                    self._head(f"==> {title}, {stored_logs.attempt_of(part)} <==\n")
                    for piece in stored_logs.read(store, part, start):
                        self._write(piece)
                    self.offsets[part.name] = part.size

    def _head(self, heading: str) -> None:
        if heading != self._heading:
            self._heading = heading
            self._write((heading if self._ends_line else f"\n{heading}").encode())

    def _write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        self._ends_line = data.endswith(b"\n")
