"""Submits a command as a SLURM job from a login node, and follows it through its requeues."""

import codecs
import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.errors import InputError, TrialtreeError
from trialtree.sites.site import STOPPED
from trialtree.sites.slurm import client
from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.values import codec

STOP_SECONDS = 60
"""The time that a stopped sweep gets to write its records before its job is cancelled."""
MAX_POLL_SECONDS = 30
"""The longest interval between questions to SLURM's controller, which all its users share."""
_ADVICE = {
    "TIMEOUT": " Raise signal_delay_s to give it more time to stop.",
    "OUT_OF_MEMORY": " Raise mem_gb, or with max_jobs coordinator.mem_gb.",
}
_COORDINATOR_ADVICE = (
    "\nThis is the coordinating job, which has no GPUs. Give it a partition or a time limit of "
    "its own under the key `coordinator`."
)


@dataclass(frozen=True)
class Submission:
    """A command's job. Its name tells which command it runs, so no record of its id is needed."""

    home: Path
    name: str

    @classmethod
    def of(cls, home: Path, title: str, identity: object) -> "Submission":
        """Return the submission of the command that `identity` stands for, in this folder."""
        digest = codec.digest([identity, str(home), os.getcwd()])[:8]
        return cls(home, re.sub(r"[^\w.-]", "_", title)[:40] + f"-{digest}")

    def file(self, extension: str) -> Path:
        """Return the path of the job's script (`sh`), messages (`log`) or result (`out`)."""
        return self.home / home_folder.JOBS / f"{self.name}.{extension}"

    @property
    def cluster(self) -> str:
        """The cluster that has taken the job, if the site has several."""
        return file.read_text() if (file := self.file("cluster")).exists() else ""

    def find(self) -> str | None:
        """Return the id of the job if it is waiting or running."""
        rows = client.queue("%i|%T", f"--name={self.name}", cluster=self.cluster)
        return next((job for job, _ in rows if self._is_live(job)), None)

    def submit(self, config: SlurmFile, arguments: list[str], secrets: Mapping[str, str]) -> str:
        """Submit `trialtree.commands` with these arguments, and return the job's id.

        The job inherits this environment and `secrets`, which stay out of its script.
        """
        home_folder.writable(self.home, home_folder.JOBS)
        # The job imports from the working folder only if this command does.
        python = [sys.executable, *([] if os.getcwd() in sys.path else ["-P"])]
        command = shlex.join([*python, "-m", "trialtree.commands", *arguments])
        first = config.first_job()
        cluster = config.clusters or os.getenv(client.CLUSTER_VARIABLE, "")
        lines = ["unset TRIALTREE_LOCAL", f"cd {shlex.quote(os.getcwd())}"]
        if config.max_jobs:
            check = ["--test-only", *config.options(is_helper=True), "--wrap=true"]
            client.run("sbatch", *check, cluster=cluster)
            self.file("json").write_text(config.model_dump_json())
            lines.append(f"export {client.FILE_VARIABLE}={shlex.quote(str(self.file('json')))}")
        lines.append(f"exec {command} > {shlex.quote(str(self.file('out')))}")
        self.file("sh").write_bytes(first.script(*lines))
        for extension in ("log", "out"):  # NFS would go on saying that a missing file is missing.
            self.file(extension).write_bytes(b"")
        log = str(self.file("log")).replace("%", "%%")
        options = [f"--job-name={self.name}", f"--output={log}", f"--error={log}"]
        options += ["--open-mode=append", *first.options(), str(self.file("sh"))]
        try:
            job, cluster = client.submit(*options, variables=secrets, cluster=cluster)
        except InputError as error:
            raise InputError(f"{error}{_COORDINATOR_ADVICE * bool(config.max_jobs)}") from None
        self.file("cluster").write_text(cluster)
        return job

    def follow(self, job: str) -> int:
        """Show the job's messages until it ends, print its result, and return its exit status.

        Ctrl-C stops the job.
        """
        log = _Log(self.file("log"))
        try:
            ended = self._wait(job, log)
        except KeyboardInterrupt:
            print_status("Stopping the job. Finished stages are kept.")
            self._stop(job, log)
            return STOPPED
        sys.stdout.buffer.write(self.file("out").read_bytes())
        sys.stdout.flush()
        if ended and ended.state in ("COMPLETED", "FAILED") and not ended.exit_signal:
            return ended.exit_status
        if ended and ended.state == "CANCELLED":
            print_status(f"SLURM job {job} was cancelled. Finished stages are kept.")
            return STOPPED
        how = f"ended as {ended.state}" if ended else "has ended, and SLURM no longer says how"
        if ended and ended.exit_signal:
            how += f", by signal {ended.exit_signal}"
        raise TrialtreeError(
            f"SLURM job {job} {how}.{_ADVICE.get(ended.state, '') if ended else ''} Finished "
            "stages are kept, so run the same command again to resume."
        )

    def _wait(self, job: str, log: "_Log") -> client.Job | None:
        """Return the job's last state. SLURM is asked less often as time goes by."""
        began, next_poll, said = time.monotonic(), 0.0, ""
        while True:
            log.show_news()
            if time.monotonic() >= next_poll:
                pause = min(1 + (time.monotonic() - began) / 60, MAX_POLL_SECONDS)
                next_poll = time.monotonic() + pause
                try:
                    found = client.describe(job, self.cluster)
                except InputError as error:
                    news = f"Can't ask SLURM about the job, and will try again: {error}"
                else:
                    if found is None or found.has_ended:
                        log.show_news()
                        return found
                    news = _described(job, found.state, found.reason)
                if news != said:
                    print_status(said := news)
            time.sleep(0.5)

    def _stop(self, job: str, log: "_Log") -> None:
        """Let a running sweep end its runs, then cancel whatever is left of its job."""
        deadline = time.monotonic() + STOP_SECONDS
        try:
            if self._is_running(job):
                client.run(
                    "scancel", "--batch", f"--signal={signal.SIGTERM:d}", job, cluster=self.cluster
                )
            while self._is_running(job) and time.monotonic() < deadline:
                time.sleep(1)
                log.show_news()
        finally:
            client.run("scancel", "--quiet", job, cluster=self.cluster)

    def _is_live(self, job: str) -> bool:
        return bool((found := client.describe(job, self.cluster)) and not found.has_ended)

    def _is_running(self, job: str) -> bool:
        return bool((found := client.describe(job, self.cluster)) and found.state == "RUNNING")


def jobs_of(home: Path) -> list[str]:
    """Return a line about each waiting or running job of the commands submitted from this home."""
    scripts = (home / home_folder.JOBS).glob("*.sh")
    clusters, lines = {file.stem: Submission(home, file.stem).cluster for file in scripts}, []
    for cluster in sorted(set(clusters.values())):
        for job, state, name, reason in client.queue("%i|%T|%j|%r", "-Si", cluster=cluster):
            first, _, parent = name.rpartition(".")
            if clusters.get(name) == cluster:
                lines.append(_described(f"{job} ({name})", state, reason))
            elif clusters.get(first) == cluster and parent.isdecimal():
                lines.append(_described(f"{job} (a worker of {parent})", state, reason))
    return lines


def _described(job: str, state: str, reason: str) -> str:
    why = f" ({reason})" if state == "PENDING" and reason != "None" else ""
    return f"SLURM job {job} is {state.lower().replace('_', ' ')}{why}."


class _Log:
    """Copies a growing file to standard error."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show_news(self) -> None:
        with self._path.open("rb") as file:  # NFS shows another machine's writes only on opening.
            file.seek(self._offset)
            data = file.read()
        self._offset += len(data)
        print(self._decoder.decode(data), end="", file=sys.stderr, flush=True)
