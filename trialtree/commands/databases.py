"""Keeps the SQLite databases of a home that batch jobs share to one writing machine at a time.

SQLite's locks can't be trusted between machines. Nothing is lost if a command has to use private
databases instead, because MLflow's runs and Optuna's studies are rebuilt from the store.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree import sites
from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.store.leases import Lease, leased, live_leases
from trialtree.store.store import Store
from trialtree.values import scratch


@contextmanager
def claimed(home: Path) -> Iterator[str | None]:
    """Hold the right to write the home's databases and yield None, or yield the host that has it.

    Each command announces itself before it looks for others, so two can't both get the right.
    """
    if not sites.current().is_shared(home):
        yield None
        return
    writers = Store(home / home_folder.JOBS / "writers")
    with leased(writers) as own:
        others = [lease for lease in live_leases(writers) if _machine(lease) != _machine(own)]
        if not others:
            yield None
            return
    yield others[0].host


@contextmanager
def writable(home: Path) -> Iterator[Path]:
    """Yield the folder whose databases this command may write: the home, or a temporary one."""
    with claimed(home) as writer:
        if writer is None:
            yield home
            return
    print_status(
        f"Note: a command on {writer} is writing the databases in {home}, so this one uses "
        "temporary ones. Once both have ended, `trialtree ui` adds this one's results."
    )
    (private := scratch.new_path()).mkdir()
    try:
        yield private
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _machine(lease: Lease) -> str:
    """Return the boot id. Containers on one machine share it, and so share SQLite's locks."""
    return lease.system.partition(" ")[0]
