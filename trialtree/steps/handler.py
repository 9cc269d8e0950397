"""What `trialtree export` and `trialtree generate` do with a trial that ran steps."""

from pathlib import Path

from trialtree.errors import InputError
from trialtree.steps import stored_paths
from trialtree.sweep_file.templates import OUT
from trialtree.values.folder import Folder


def export(folders: dict[str, Folder], target: Path, *, moved_to: Path) -> None:
    """Write each step's folder under its name, or the only step's files directly."""
    inner = {name: name if len(folders) > 1 else "" for name in folders}
    places = {name: moved_to / inner[name] for name in folders}
    for name, folder in folders.items():
        own = {OUT: places[name], stored_paths.PROJECT: places[name]}
        stored_paths.filled(folder, places | own).copy_to(target / inner[name])


def generate(folders: dict[str, Folder], inputs: list[str]) -> list[str]:
    """Refuse, because only the user's script knows how to run what it has saved."""
    raise InputError("this trial ran your own scripts. Get their folders with `trialtree export`.")
