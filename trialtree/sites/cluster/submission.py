"""Submits a job bundle to a cluster as a Ray job, and follows the job until it ends."""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from trialtree.core.console import print_status
from trialtree.core.redaction import without_password
from trialtree.errors import TrialtreeError
from trialtree.sites.cluster.bundle import JobBundle
from trialtree.sites.cluster.job_spec import KEY_VARIABLE
from trialtree.sites.cluster.log_protocol import JobLogReader
from trialtree.sites.site import FOLLOW_HINT, STOPPED
from trialtree.values import codec

STOP_SECONDS = 120
"""The time that a stopped sweep gets to write its records before Ray kills it."""


def submit(client: Any, bundle: JobBundle) -> tuple[str, bool]:
    """Submit the bundle as a job, and return the job's id and whether the job is new.

    If the same command is already running, return that job instead of submitting another.
    """
    job_spec = bundle.spec
    job_spec.job = f"trialtree-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    tracking = without_password(job_spec.environment.get("MLFLOW_TRACKING_URI", ""))
    command = codec.digest([job_spec.request, job_spec.cwd, job_spec.down, tracking])
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "bundle.zip")
        files = bundle.write(archive)
        for job in client.list_jobs():
            metadata = job.metadata or {}
            if (
                job.submission_id
                and metadata.get("command") == command
                and not job.status.is_terminal()
            ):
                if metadata["files"] != files:
                    print_status(
                        "Note: files have changed since this job started, and it still uses the "
                        "old ones. To use the new ones, stop it with Ctrl-C and run this again."
                    )
                return job.submission_id, False
        client.submit_job(
            entrypoint="exec python -m trialtree.sites.cluster.entrypoint",
            submission_id=job_spec.job,
            runtime_env={
                "working_dir": str(archive),
                "env_vars": {
                    "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS),
                    KEY_VARIABLE: bundle.key.decode(),
                },
            },
            metadata={
                "runs": " ".join(job_spec.words),
                "command": command,
                "files": files,
                "down": "yes" if job_spec.down else "",
            },
        )
    return job_spec.job, True


def follow(client: Any, job: str, reader: JobLogReader, down: bool = False) -> int:
    """Replay the job's log until it ends, and return the command's exit status.

    Ctrl-C stops the job.
    """
    import aiohttp

    stopped = False
    try:
        try:
            asyncio.run(_tail(client, job, reader, down))
        except KeyboardInterrupt:
            print_status("Stopping the job. Finished stages are kept.")
            stopped = True
            client.stop_job(job)
        while reader.status is None:
            info = client.get_job_info(job)
            reader.feed(client.get_job_logs(job)[reader.read :])
            if info.status.is_terminal():
                break
            time.sleep(1)
    except (OSError, RuntimeError, aiohttp.ClientError):
        if reader.status is None:
            raise TrialtreeError(
                f"lost the connection. If the cluster is up, the job continues. {FOLLOW_HINT}"
            ) from None
    if reader.status is not None:
        return reader.status
    if stopped or info.status == "STOPPED":
        return STOPPED
    raise TrialtreeError(f"the job {job} failed on the head:\n{reader.preamble or info.message}")


async def _tail(client: Any, job: str, reader: JobLogReader, down: bool) -> None:
    async for text in client.tail_job_logs(job):
        reader.feed(text)
        if down and reader.status is not None:  # The job lasts until the cluster shuts down.
            return
