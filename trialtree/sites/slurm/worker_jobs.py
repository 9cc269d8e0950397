"""The jobs that work for one coordinating job. Ray's autoscaler decides how many are wanted."""

import itertools
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.slurm import client
from trialtree.sites.slurm.slurm_file import SlurmFile

POLL_SECONDS = 30.0
"""The interval at which one `squeue` asks about all the jobs, and the first pause on a failure."""
MAX_PAUSE_SECONDS = 600.0
MAX_WAITING = 4
"""The most jobs that are submitted, but have not joined yet."""
MAX_FAILURES = 3
YOUNG_SECONDS = 300.0
"""A node that crashes this soon after it has joined counts as a failed start."""
_LOST = (
    "Ray lost the node of SLURM job {} soon after it had joined. The nodes must be able to reach "
    "each other on any port."
)

logger = logging.getLogger(__name__)


@dataclass
class _Job:
    node: str
    joined: float = 0.0
    """When Ray first listed it, or 0."""
    is_live: bool = True
    start: float = math.inf
    end: float = math.inf


class WorkerJobs:
    """Keeps a job for each node in `wanted`. Other threads may only change `wanted`."""

    def __init__(self, config: SlurmFile, name: str, script: Path) -> None:
        self.wanted: dict[str, None] = {}
        """The names of the nodes, oldest first."""
        self._config, self._name, self._script = config, name, script
        self._jobs: dict[str, _Job] = {}
        self._numbers = itertools.count(1)
        self._failures, self._next_submission, self._next_poll = 0, 0.0, 0.0

    def want(self) -> None:
        """Ask for one more node."""
        self.wanted[f"worker-{next(self._numbers)}"] = None

    def open(self) -> None:
        """Cancel the jobs of an earlier run, and leave a job that cleans up if this one dies."""
        self._cancel_all()
        options = self._config.cleaning().options(is_helper=True)
        options += [f"--job-name={self._name}.cleanup", "--output=/dev/null"]
        options += [f"--dependency=afterany:{client.job_id()}"]
        try:
            client.submit(*options, f"--wrap=scancel --name={self._name}")
        except InputError as error:
            raise InputError(
                f"this job can't submit others: {error}\nIf that is forbidden, remove max_jobs."
            ) from None

    def close(self) -> None:
        """Cancel all the jobs, and note when they ended."""
        self.wanted.clear()
        with suppress(InputError):  # The clean-up job is then still there.
            self._cancel_all()
            for job in self._jobs.values():
                job.is_live, job.end = False, min(job.end, time.time())
            self._poll()

    def update(self, is_lost: Mapping[str, bool]) -> None:
        """Submit and cancel jobs, and raise if that is hopeless.

        `is_lost` says of each node that has ever joined whether it has died unexpectedly.
        """
        for id_, job in self._live().items():
            if job.node in is_lost:
                job.joined = job.joined or time.monotonic()
            if job.node not in self.wanted:
                with suppress(InputError):  # It is tried again.
                    client.run("scancel", "--quiet", id_)
                    self._end(job, _LOST.format(id_) if is_lost.get(job.node) else None)
        unsettled = (job.is_live or job.start == math.inf for job in self._jobs.values())
        if time.monotonic() >= self._next_poll and any(unsettled):
            self._next_poll = time.monotonic() + POLL_SECONDS
            with suppress(InputError):  # SLURM's controller may be busy.
                self._poll()
        live = self._live().values()
        waiting, submitted = sum(not j.joined for j in live), {j.node for j in live}
        new = [node for node in list(self.wanted) if node not in submitted]
        for node in new[: MAX_WAITING - waiting]:
            if time.monotonic() >= self._next_submission:
                self._submit(node)

    @property
    def gpu_hours(self) -> float:
        """The GPU-hours that the jobs have held, by SLURM's times."""
        spans = (min(job.end, time.time()) - job.start for job in self._jobs.values())
        return sum(max(span, 0) for span in spans) * len(self._config.node().gpus) / 3600

    def _submit(self, node: str) -> None:
        log = str(self._script.parent).replace("%", "%%") + "/%j.log"
        options = [*self._config.options(is_helper=True), f"--job-name={self._name}"]
        try:
            id_, _ = client.submit(
                *options,
                f"--output={log}",
                str(self._script),
                variables={client.NODE_VARIABLE: node},
            )
        except InputError as error:  # Many sites limit how many jobs a user may have.
            self._fail(str(error), others_may_work=bool(self._live()))
        else:
            self._jobs[id_] = _Job(node)

    def _poll(self) -> None:
        rows = client.queue("%i|%S|%e|%T|%N|%r", "--states=all", f"--name={self._name}")
        found = {id_: rest for id_, *rest in rows}
        for id_, job in self._jobs.items():
            start, end, state, host, reason = found.get(id_, ["", "", "FORGOTTEN", "", "None"])
            has_ended = state == "FORGOTTEN" or state in client.ENDED
            if state != "PENDING" and start.isdecimal():
                job.start = int(start)
            if has_ended and end.isdecimal():
                job.end = int(end)
            if has_ended and job.is_live:
                has_failed = state == "FAILED" or not (job.joined or state == "PREEMPTED")
                self._end(job, self._explained(id_, state, host, reason) if has_failed else None)
            if not job.is_live:
                job.start = min(job.start, job.end)

    def _end(self, job: _Job, failure: str | None) -> None:
        job.is_live, job.end = False, min(job.end, time.time())
        self.wanted.pop(job.node, None)
        if failure and (not job.joined or time.monotonic() - job.joined < YOUNG_SECONDS):
            self._fail(failure, others_may_work=any(j.joined for j in self._live().values()))
        elif job.joined:  # Jobs can work, and it has left room under the site's limits.
            self._failures, self._next_submission = 0, 0.0

    def _fail(self, cause: str, *, others_may_work: bool) -> None:
        """Pause the submissions. The failures within one pause count as one."""
        logger.warning("A worker job has failed: %s", cause)
        if (now := time.monotonic()) >= self._next_submission:
            pause = POLL_SECONDS * 2 ** min(self._failures, 10)
            self._failures += 1
            self._next_submission = now + min(pause, MAX_PAUSE_SECONDS)
        if self._failures >= MAX_FAILURES and not others_may_work:
            raise TrialtreeError(
                f"Worker jobs have failed {self._failures} times in a row. {cause}"
            )

    def _explained(self, id_: str, state: str, host: str, reason: str) -> str:
        log, lines = self._script.with_name(f"{id_}.log"), []
        with suppress(OSError):
            lines = log.read_text(errors="replace").strip().splitlines()[-10:]
        where = host and f" on {host}"
        how = "" if state == "FORGOTTEN" else f" as {state} ({reason})"
        tail = "\n".join([f" {log} ends with:", *lines]) if lines else ""
        return f"SLURM job {id_} ended{where}{how} while it started.{tail}"

    def _live(self) -> dict[str, _Job]:
        return {id_: job for id_, job in self._jobs.items() if job.is_live}

    def _cancel_all(self) -> None:
        for name in (self._name, f"{self._name}.cleanup"):
            client.run("scancel", "--quiet", f"--name={name}")
