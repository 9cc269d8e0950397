"""The options that choose where a command runs. A field's docstring is its option's help."""

import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from trialtree import sites


@dataclass(frozen=True)
class Place:
    """Where a command that uses a store runs."""

    cluster: Annotated[Path | None, Option(metavar="FILE")] = None
    """Use the cluster that `ray up` started from this config file, or the SLURM job that it
    describes. Default: the enclosing SLURM job, or else a cluster that `ray up` started for
    trialtree, if there is one."""
    address: Annotated[str | None, Option(metavar="URL")] = None
    """Use the cluster whose Ray dashboard is at this URL, such as http://127.0.0.1:8265."""
    local: bool = False
    """Run on this machine, even if a cluster is up. TRIALTREE_LOCAL=1 does the same."""
    down: bool = False
    """Shut the cluster down when the sweep ends."""
    detach: bool = False
    """Exit as soon as the cluster has accepted the job. To follow the job later, run the same
    command without this option."""


def program() -> str:
    """Return the shell command that starts trialtree, even if its environment is not active."""
    if sender := sites.current().sender:
        return sender.program
    found = shutil.which("trialtree")  # A uv tool's command is a link into its environment.
    if found and Path(found).resolve().parent == Path(sys.executable).parent.resolve():
        return "trialtree"
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    return f"{shlex.quote(str(shown))} -m trialtree"
