"""Ends a sweep before SLURM ends its job, and puts the job back in the queue."""

import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from trialtree.core.arguments import command_line
from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.sites.budget import Limits
from trialtree.sites.notice import PREEMPTION, TIME_LIMIT
from trialtree.sites.site import Watch
from trialtree.sites.slurm import client
from trialtree.values import codec

POLL_SECONDS = 60.0
"""The interval at which SLURM is asked about the job, whose end an administrator may move."""
LAST_SECONDS = 10.0
"""How long before its end the job is requeued, even if the sweep has not stopped yet."""
KILL_SECONDS = 120.0
"""How long a requeued job waits for SLURM to end it."""

logger = logging.getLogger(__name__)


@dataclass
class _History:
    """What the earlier runs of a requeued command have done."""

    has_begun: bool = False
    timeouts: int = 0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    busy: float = 0.0
    held: float = 0.0


class JobWatch(Watch):
    """Gives a sweep notice of its job's end."""

    def __init__(self, home: Path, limits: Limits) -> None:
        """Start watching, and charge `limits` with what the job has used before a requeue."""
        self._limits, self._history = limits, _History()
        self._wake, self._lock = threading.Event(), threading.Lock()
        self._is_warned = self._is_over = False
        client.hide_tasks()
        self._name = client.own_job()
        self._delay = _number(client.DELAY_VARIABLE, client.SIGNAL_DELAY_SECONDS)
        self._max_timeouts = _number(client.TIMEOUTS_VARIABLE, client.MAX_TIMEOUTS)
        name = f"{client.job_id()}-{codec.digest(command_line())[:8]}.json"
        self._file = home_folder.writable(home, home_folder.JOBS) / name
        if int(os.environ.get("SLURM_RESTART_COUNT", "0")):
            with suppress(OSError, ValueError):
                self._history = _History(**json.loads(self._file.read_bytes()))
        limits.began -= self._history.seconds
        limits.gpu_hours_used += self._history.gpu_hours
        limits.gpu_hours_busy, limits.gpu_hours_held = self._history.busy, self._history.held
        # Ray's monitor sees the whole node, and would kill workers if other jobs filled it.
        os.environ.setdefault("RAY_memory_monitor_refresh_ms", "0")
        signal.signal(signal.SIGUSR2, self._warn)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def has_begun(self) -> bool:
        """Whether `--rerun` and `--smoke` have been carried out, perhaps before a requeue."""
        return self._history.has_begun

    def begin(self) -> None:
        """Record that `--rerun` and `--smoke` have been carried out."""
        self._history.has_begun = True
        self._save()

    def end(self, stopped_by: str | None, has_errors: bool) -> None:
        """Requeue the job if a notice has cut the sweep short. In that case this does not return.

        Errors count too during a preemption, which may kill processes before the sweep hears of
        it. SLURM does not requeue a job that ends by itself within its grace time.
        """
        cause = self._limits.notice.cause
        if has_errors and (job := self._job()) and job.is_preempted:
            cause = stopped_by = PREEMPTION
        with self._lock:
            self._is_over = True
            if cause and stopped_by == cause and self._requeue(cause):
                time.sleep(KILL_SECONDS)  # The job's script must not go on to its next command.
                sys.exit(128 + signal.SIGTERM)
            if not has_errors:  # SLURM itself may be about to requeue an interrupted job.
                self._file.unlink(missing_ok=True)

    def _warn(self, *_: object) -> None:
        self._is_warned = True
        self._wake.set()

    def _watch(self) -> None:
        while True:
            self._wake.clear()
            job = self._job()
            left = job.end_time - time.time() if job else float("inf")
            if job and job.is_preempted:
                cause = PREEMPTION
                break
            if self._is_warned or left <= self._delay:
                cause = TIME_LIMIT
                break
            with self._lock:
                if self._is_over:
                    return
                self._save()
            self._wake.wait(min(POLL_SECONDS, left - self._delay))
        self._limits.notice.give(cause, min(left, self._delay) / 2)
        time.sleep(min(max(left - LAST_SECONDS, 0), 10 * self._delay))
        with self._lock:
            if not self._is_over:
                self._requeue(cause)

    def _requeue(self, cause: str) -> bool:
        """Ask SLURM to run the job again, and return whether it will."""
        job = self._job()
        # Somebody's shell or notebook may live in a batch job, and must not restart with it.
        is_script = os.environ.get("ENVIRONMENT") == "BATCH" and not os.isatty(0)
        if not (job and job.state == "RUNNING" and job.can_requeue and is_script):
            return False
        if job.is_preempted:
            cause = PREEMPTION
        elif self._history.timeouts >= self._max_timeouts:
            print_status(
                f"The job is not requeued, because max_num_timeout is {self._max_timeouts}."
            )
            return False
        else:
            self._history.timeouts += 1
        self._save()
        print_status(f"Stopped by {cause}. Requeueing SLURM job {self._name}.")
        try:
            client.run("scontrol", "requeue", self._name)
        except InputError as error:
            print_status(f"The job can't be requeued: {error}")
            return False
        return True

    def _job(self) -> client.Job | None:
        try:
            return client.describe(self._name)
        except InputError as error:  # The controller is busy, or a container lacks its commands.
            logger.warning("Can't learn when the SLURM job ends: %s", error)
            return None

    def _save(self) -> None:
        self._history.seconds = time.monotonic() - self._limits.began
        self._history.gpu_hours = self._limits.gpu_hours_used
        self._history.busy = self._limits.gpu_hours_busy
        self._history.held = self._limits.gpu_hours_held
        draft = self._file.with_suffix(f".{threading.get_ident()}")
        with suppress(OSError):  # A full disk must not keep the job from being requeued.
            draft.write_text(json.dumps(asdict(self._history)))
            draft.replace(self._file)


def _number(variable: str, default: int) -> int:
    if not (text := os.environ.get(variable, str(default))).isdecimal():
        raise InputError(f"{variable} is {text!r}, but should be a whole number.")
    return int(text)
