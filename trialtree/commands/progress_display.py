"""The progress display on standard error, and the log file for the libraries' output."""

import io
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from trialtree.commands.progress import SweepState
from trialtree.core.console import duration
from trialtree.core.metric_names import is_bookkeeping
from trialtree.environment import home_folder

QUIET_SECONDS = 20
"""The interval between progress lines when there is no terminal and no trial ends."""


def log_file(home: Path, name: str) -> Path:
    """Return a path in the home's `logs` folder for this command's log."""
    folder = home_folder.writable(home, "logs")
    return folder / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"


@contextmanager
def redirect_output(log: Path) -> Iterator[TextIO]:
    """Send all output of this process and its children to `log`.

    Yield a stream to the original standard error, for the progress display.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    streams = sys.stdout, sys.stderr
    saved = {fd: os.dup(fd) for fd in (1, 2)}
    with log.open("ab") as file, open(os.dup(2), "w", 1, "utf-8") as screen:
        try:
            for stream in streams:
                stream.flush()
            for fd in saved:
                os.dup2(file.fileno(), fd)
            yield screen
        finally:
            for stream in streams:
                with suppress(OSError):  # The log's disk may be full.
                    stream.flush()
            for fd, original in saved.items():
                os.dup2(original, fd)
                os.close(original)
            # Otherwise Ray's threads would log its shutdown to the terminal.
            logging.getLogger("ray").setLevel(logging.CRITICAL)


@contextmanager
def unredirected(stream: TextIO) -> Iterator[TextIO]:
    """Yield a stream that leads where `stream` does now, even within `redirect_output`."""
    try:
        descriptor = os.dup(stream.fileno())
    except io.UnsupportedOperation:  # A stream in memory is never redirected.
        yield stream
        return
    # Without a buffer, closing it has nothing left to write to a closed pipe.
    file = io.FileIO(descriptor, "w")
    with io.TextIOWrapper(file, stream.encoding, stream.errors, write_through=True) as own:
        yield own


class Display:
    """A sweep's progress, as a live panel on a terminal and as plain lines elsewhere."""

    def __init__(
        self, state: SweepState, screen: TextIO, *, plain: bool = False, unit: str = "stage"
    ) -> None:
        """If `plain` is true, there is no panel, because other output shares the screen."""
        self._state, self._unit = state, unit
        self._console = Console(
            file=screen,
            force_terminal=False if plain else None,
            highlight=False,
            markup=False,
            emoji=False,
            soft_wrap=True,
        )
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._reported = 0
        self._last_line = time.monotonic()

    def __enter__(self) -> "Display":
        if self._console.is_terminal:
            self._live.start()
            self.update()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        """Print a line that stays on the screen, above the live panel."""
        self._console.print(text)
        self._last_line = time.monotonic()

    def update(self) -> None:
        """Print a line for each trial that has just ended, and refresh the progress."""
        state = self._state
        for trial_id, record in islice(state.records.items(), self._reported, None):
            self._reported += 1
            if trial_id not in state.stored:
                name = state.trials[trial_id].name
                cause = f": {record.cause}" if record.error else ""
                self.say(f"[{self._reported}/{state.total}] {name}: {record.status}{cause}")
        if self._console.is_terminal:
            to_run = state.total - len(state.stored)
            bar = ProgressBar(max(to_run, 1), sum(state.progress.values()), width=60)
            lines = [Text(line, no_wrap=True) for line in ["", *self.lines()]]
            self._live.update(Group(bar, *lines), refresh=True)
        elif time.monotonic() - self._last_line > QUIET_SECONDS:
            self.say("\n".join(self.lines()))

    def lines(self) -> list[str]:
        """Return a summary line, followed by a line for each running stage."""
        return [self._summary_line(), *self._stage_lines()]

    def _summary_line(self) -> str:
        state = self._state
        stages, left = state.stages, state.seconds_left
        return (
            f"{duration(state.elapsed)} | {len(state.records)}/{state.total} trials | "
            f"{stages['executed']} {self._unit}s executed, "
            f"{max(stages['requested'] - stages['executed'], 0)} shared | "
            + ("time left not known yet" if left is None else f"about {duration(left)} left")
        )

    def _stage_lines(self) -> list[str]:
        lines = []
        for key, stage in self._state.running.items():
            waiting = self._state.waiting[key]
            if not waiting:
                continue
            trial_id, label = next(iter(waiting.items()))
            others = f" and {len(waiting) - 1} more" if len(waiting) > 1 else ""
            line = f"  {label} for {self._state.trials[trial_id].name}{others}"
            line += f", {duration(time.monotonic() - stage.started)}"
            if stage.points:
                scores = (p for p in reversed(stage.points) if not is_bookkeeping(p.name))
                point = next(scores, stage.points[-1])
                line += f", step {point.step}, {point.name} {point.value:.3g}"
            lines.append(line)
        return lines or ["  waiting for workers"]
