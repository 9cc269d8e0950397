"""The `doctor` command, and its checks of the engine. The catalog adds those of the tasks."""

import shutil
import sys
import uuid
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from trialtree import sites
from trialtree.commands import databases
from trialtree.commands.options import CATALOG
from trialtree.commands.plans import plan_of, setup_of
from trialtree.commands.requests import Answer, DoctorRequest, SweepChoice
from trialtree.core.console import size
from trialtree.core.redaction import without_password
from trialtree.environment import home_folder, torch_build
from trialtree.errors import InputError, TrialtreeError
from trialtree.store.backends.local import Folder
from trialtree.store.store import Store
from trialtree.tracking.client import chosen_uri, connect, embedded_uri
from trialtree.values.function import find

LOW_SPACE_BYTES = 5e9
"""The free disk space below which the storage check gives a warning."""


class Check(NamedTuple):
    """The result of one check. Its fields are the keys in the output of `doctor --json`."""

    name: str
    state: Literal["ok", "warning", "failed"]
    """The outcome. A warning is for a problem that affects only some sweeps."""
    found: str
    """What the check found."""
    mend: str = ""
    """How to fix the problem, if there is one. The name is a key of `doctor --json`."""


def doctor(request: DoctorRequest) -> Answer:
    """Run all checks."""
    setup = setup_of(request.home, request.data_dir)
    uri = request.tracking_uri or embedded_uri(setup.home)
    with redirect_stdout(sys.stderr):
        results = [
            guarded("devices", "Reinstall torch, or fix the GPU driver.", devices),
            guarded(
                "storage",
                "Fix this error, or give another --home or --store.",
                lambda: storage(request.open_store(create=True)),
            ),
            guarded(
                "tracking",
                "Start the server or correct --tracking-uri. If the database is damaged, move "
                "it away: it is rebuilt from the store.",
                lambda: tracking(uri, setup.home),
            ),
        ]
        if request.catalog != CATALOG or find_spec("trainables"):  # trialtree-engine has none.
            results += [
                Check(need, "warning" if fix else "ok", found, fix)
                for need, found, fix in find(request.catalog).checkup(setup)
            ]
        if request.name:
            results.append(guarded("sweep", "", lambda: _sweep(request)))
    lines = []
    for check in results:
        text = "\n".join(filter(None, [check.found, check.mend]))
        lines.append(f"{check.name:10}{check.state:9}" + text.replace("\n", "\n" + " " * 19))
    return Answer(
        data={"checks": [check._asdict() for check in results]},
        text="\n".join(lines),
        status=int(any(check.state == "failed" for check in results)),
    )


def _sweep(request: DoctorRequest) -> Check:
    name = plan_of(SweepChoice.within(request)).sweep.name
    return Check("sweep", "ok", f"{name} has its data and models, and fits the hardware")


def guarded(name: str, fix: str, check: Callable[[], Check]) -> Check:
    """Run a check, and turn any exception into a failed result that suggests `fix`.

    This keeps one broken part from hiding the state of the others.
    """
    try:
        return check()
    except Exception as error:
        text = str(error) if isinstance(error, TrialtreeError) else str(error).partition("\n")[0]
        return Check(name, "failed", without_password(text.strip() or repr(error)), fix)


def devices() -> Check:
    """Report the CPUs and GPUs, and check that torch can use the GPUs of this machine."""
    machine = sites.current().hardware()
    if not torch_build.IS_INSTALLED:
        return Check("devices", "ok", machine.described())
    import torch

    build = f"torch {torch.__version__}"
    found = f"{machine.described()}, {size(machine.memory_bytes or 0)} of memory; {build}"
    if machine.scale != "machine":  # A cluster's head node has no GPU to test.
        return Check("devices", "ok" if machine.gpus else "warning", machine.described())
    if not machine.gpus:
        fix = (
            "The paper profile needs an NVIDIA GPU. Check that nvidia-smi lists one, and that "
            "CUDA_VISIBLE_DEVICES doesn't hide it."
        )
        return Check("devices", "warning", found, fix)
    try:
        torch_build.check()
    except InputError as error:
        cause, _, fix = str(error).rpartition("\n")
        return Check("devices", "failed", cause, fix)
    torch.ones(1, device="cuda").sum().item()
    return Check("devices", "ok", f"{found}; {', '.join(sorted(set(machine.gpus)))}")


def storage(store: Store) -> Check:
    """Check that the store has free space, and that the first write of a file wins.

    Commits rely on such writes, which some file systems and S3 servers don't support.
    """
    files, probe = store.files, f"drafts/{uuid.uuid4().hex}"
    try:
        writes = [files.write(probe, data, replace=False) for data in (b"1", b"2")]
        first_wins = writes == [True, False] and files.read(probe) == b"1"
    finally:
        files.delete(probe)
    if not first_wins:
        fix = "Use a folder, or an S3 server that honours If-None-Match."
        found = f"{store.uri} lets a second write replace a file that must be written only once"
        return Check("storage", "failed", found, fix)
    if not isinstance(files, Folder):
        return Check("storage", "ok", store.uri)
    free = shutil.disk_usage(files.root).free
    found = f"{store.uri}, {free / 1e9:.1f} GB free"
    if free < LOW_SPACE_BYTES:
        return Check("storage", "warning", found, "Run `trialtree gc`, or give another --store.")
    return Check("storage", "ok", found)


def tracking(uri: str, home: Path) -> Check:
    """Check that MLflow answers a query at `uri`."""
    home_folder.writable(home)
    with databases.claimed(home) as writer:
        if writer and uri == embedded_uri(home):
            return Check("tracking", "ok", f"{uri}, which a command on {writer} is writing")
        connect(chosen_uri(uri, home), home).search_experiments(max_results=1)
    return Check("tracking", "ok", without_password(uri))
