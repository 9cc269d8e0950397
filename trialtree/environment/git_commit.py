"""The git commit that a folder of code is at, for the provenance of results."""

import subprocess
from pathlib import Path

from trialtree.environment import origin


def commit_of(folder: Path) -> dict[str, str]:
    """Return the git commit of `folder`, or "unknown", and whether it has uncommitted edits."""
    if (sent := origin.current()) and sent.commit:
        return sent.commit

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
