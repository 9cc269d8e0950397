"""The checks of the engine's own needs. The catalog adds those of the trainables."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from trialtree.core.errors import TrialtreeError
from trialtree.core.redaction import without_password
from trialtree.environment.detect import detect_machine
from trialtree.store.backends.local import Folder
from trialtree.store.store import Store

LITTLE_SPACE = 5e9


class Check(NamedTuple):
    name: str
    state: Literal["ok", "warning", "failed"]
    """A warning concerns only some sweeps."""
    found: str
    mend: str = ""


def guarded(name: str, mend: str, check: Callable[[], Check]) -> Check:
    """One broken part mustn't hide the state of the others."""
    try:
        return check()
    except Exception as error:
        text = str(error) if isinstance(error, TrialtreeError) else str(error).partition("\n")[0]
        return Check(name, "failed", without_password(text.strip() or repr(error)), mend)


def devices() -> Check:
    import torch

    machine, build = detect_machine(), f"torch {torch.__version__}"
    found = f"{machine.cpus} CPU, {len(machine.gpus)} GPU; {build}"
    if machine.scale != "machine":  # The head has no GPU to try.
        return Check("devices", "ok" if machine.gpus else "warning", machine.described())
    if not machine.gpus:
        mend = "The profile paper needs an NVIDIA GPU that nvidia-smi lists and that "
        return Check("devices", "warning", found, mend + "CUDA_VISIBLE_DEVICES leaves visible.")
    if not torch.cuda.is_available():
        mend = "Install a CUDA build of torch that the driver supports; nvidia-smi names it."
        return Check("devices", "failed", f"{found}, which can't use them", mend)
    torch.ones(1, device="cuda").sum().item()
    return Check("devices", "ok", f"{found}; {', '.join(sorted(set(machine.gpus)))}")


def storage(store: Store) -> Check:
    """Tries the first-commit-wins write, which some file systems and S3 servers lack."""
    files, probe = store.files, f"drafts/{uuid.uuid4().hex}"
    try:
        writes = [files.write(probe, data, replace=False) for data in (b"1", b"2")]
        first_wins = writes == [True, False] and files.read(probe) == b"1"
    finally:
        files.delete(probe)
    if not first_wins:
        mend = "Use a folder, or an S3 server that honours If-None-Match."
        return Check("storage", "failed", f"in {store.uri} a second write replaces a first", mend)
    if not isinstance(files, Folder):
        return Check("storage", "ok", store.uri)
    free = shutil.disk_usage(files.root).free
    found = f"{store.uri}, {free / 1e9:.1f} GB free"
    if free < LITTLE_SPACE:
        return Check("storage", "warning", found, "Run `trialtree gc`, or give another --store.")
    return Check("storage", "ok", found)


def tracking(uri: str, home: Path) -> Check:
    from trialtree.tracking.client import connect

    home.mkdir(parents=True, exist_ok=True)
    connect(uri, home).search_experiments(max_results=1)
    return Check("tracking", "ok", without_password(uri))
