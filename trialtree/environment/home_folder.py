"""The home, where commands write their logs and databases."""

import os
import tempfile
from pathlib import Path

from trialtree.core.console import abridged
from trialtree.errors import InputError

JOBS = "slurm"
"""The folder in the home that holds batch jobs' scripts, logs and state."""
_SIGNS = ("store/format", "mlflow.lock", "clusters.json")
"""The files that show that a folder is in use as a home."""
_EARLY = ("store", "data", "cache", "logs", JOBS, "env", "files", "lost+found")
"""What a home may hold before it has one of those."""


def check(home: Path) -> None:
    """Raise `InputError` if a new home holds a user's files, among which trialtree would write."""
    if home.exists() and not home.is_dir():
        raise InputError(f"--home {home} is a file, not a folder.")
    others = [
        path.name
        for path in sorted(home.glob("[!.]*"))
        if path.name not in _EARLY and not os.path.isfile(path / "format")
    ]
    if others and not any(os.path.exists(home / sign) for sign in _SIGNS):
        raise InputError(
            f"{home} is not a home of trialtree, and holds {abridged(others, 3)}. A home needs a "
            f"new or empty folder, such as --home {home / 'trialtree'}."
        )


def writable(home: Path, subfolder: str = "") -> Path:
    """Create the home or a folder in it, and return that. Raise `InputError` if it's read-only."""
    folder = home / subfolder
    try:
        is_new = not home.exists()
        folder.mkdir(parents=True, exist_ok=True)
        if is_new:  # Otherwise `git add -A` would commit the store, and `git clean` delete it.
            (home / ".gitignore").write_text("*\n")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"can't write to {folder}: {error.strerror}. Give a writable folder with --home or "
            "TRIALTREE_HOME, and add --store to keep using the results of this one."
        ) from None
    return folder


def sqlite_uri(database: Path) -> str:
    """Return SQLAlchemy's URI of a database, with the two characters escaped that it would read.

    Otherwise `?` would end the path, and the database would lie in another folder.
    """
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")
