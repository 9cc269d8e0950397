"""Sends a parcel to a cluster as a Ray job, and follows that job to its end."""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from trialtree.core import codec
from trialtree.core.console import tell
from trialtree.core.errors import TrialtreeError
from trialtree.core.redaction import without_password
from trialtree.remote.bundle import JobBundle
from trialtree.remote.entrypoint import STOPPED
from trialtree.remote.log_protocol import JobLogReader

STOP_SECONDS = 120
"""For a stopped sweep to write its records, before Ray kills it."""
GOES_ON = "Run the same command to follow it."


def submit(client: Any, bundle: JobBundle) -> tuple[str, bool]:
    """The job's id, and whether it is new. If the command is running already, none is made."""
    order = bundle.order
    order.job = f"trialtree-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    tracking = without_password(order.environment.get("MLFLOW_TRACKING_URI", ""))
    command = codec.digest([order.arguments, order.cwd, order.output, order.down, tracking])
    with tempfile.TemporaryDirectory() as folder:
        files = bundle.write(archive := Path(folder, "parcel.zip"))
        for job in client.list_jobs():
            about = job.metadata or {}
            if (
                job.submission_id
                and about.get("command") == command
                and not job.status.is_terminal()
            ):
                if about["files"] != files:
                    tell(
                        "Note: files have changed since this job began, and it runs as they "
                        "were. To use the new ones, stop it with Ctrl-C and run this again."
                    )
                return job.submission_id, False
        client.submit_job(
            entrypoint="exec python -m trialtree.remote.entrypoint",
            submission_id=order.job,
            runtime_env={
                "working_dir": str(archive),
                "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
            },
            metadata={
                "runs": without_password(" ".join(order.arguments)),
                "command": command,
                "files": files,
                "down": "yes" * order.down,
            },
        )
    return order.job, True


def follow(client: Any, job: str, answer: JobLogReader, down: bool = False) -> int:
    """Returns the command's exit status. Ctrl-C stops the job."""
    import aiohttp

    stopped = False
    try:
        try:
            asyncio.run(_tail(client, job, answer, down))
        except KeyboardInterrupt:
            tell("Stopping the job. Finished stages are kept.")
            stopped = True
            client.stop_job(job)
        while answer.status is None:
            about = client.get_job_info(job)
            answer.feed(client.get_job_logs(job)[answer.read :])
            if about.status.is_terminal():
                break
            time.sleep(1)
    except (OSError, RuntimeError, aiohttp.ClientError):
        if answer.status is None:
            raise TrialtreeError(
                f"lost the connection. If the cluster is up, the job goes on. {GOES_ON}"
            ) from None
    if answer.status is not None:
        return answer.status
    if stopped or about.status == "STOPPED":
        return STOPPED
    raise TrialtreeError(f"the job {job} failed on the head:\n{answer.preamble or about.message}")


async def _tail(client: Any, job: str, answer: JobLogReader, down: bool) -> None:
    async for text in client.tail_job_logs(job):
        answer.feed(text)
        if down and answer.status is not None:  # The job lasts until the cluster ends.
            return
