"""The git commit that a folder of code is at, for the provenance of results."""

import subprocess
from pathlib import Path

from trialtree.sites.cluster import job_spec


def commit_of(folder: Path) -> dict[str, str]:
    """Return the git commit of `folder`, or "unknown", and whether it has uncommitted edits."""
    job = job_spec.current()
    if job and job.commit:  # A job has a copy of the code, but not its repository.
        return job.commit

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        if not git("ls-files"):  # An installed package inside someone else's checkout.
            return {"commit": "unknown"}
        edited = git("status", "--porcelain", "--untracked-files=no")
        return {"commit": git("rev-parse", "HEAD"), "uncommitted_edits": str(bool(edited)).lower()}
    except (OSError, subprocess.CalledProcessError):
        return {"commit": "unknown"}
