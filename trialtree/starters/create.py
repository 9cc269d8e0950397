"""Choosing how to read the user's file, and writing the new sweep file."""

import os
from pathlib import Path

from trialtree.core.validation import checked
from trialtree.errors import InputError
from trialtree.starters import from_script, from_wandb
from trialtree.starters.draft import Draft
from trialtree.sweep_file import strict_yaml
from trialtree.sweep_file.config_file import SUFFIXES, ConfigFile
from trialtree.sweep_file.schema import SweepFile


def create(
    source: Path, output: Path | None, config: Path | None = None
) -> tuple[Path, list[str]]:
    """Write a sweep file for a script, a config file or a W&B sweep.

    `config` is the script's own config file. Return the new path, and notes for the user.
    """
    for path in filter(None, (source, config)):
        if not path.is_file():
            raise InputError(
                f"{path} is not a file. Name a script, its config file or a W&B sweep."
            )
    suffix, absolute = source.suffix.lower(), Path(os.path.abspath(source))
    folder = Path.cwd() if absolute.is_relative_to(Path.cwd()) else absolute.parent
    if suffix in (".py", ".sh"):
        draft = from_script.draft_for(absolute, folder, config)
        usual = Path(f"{source.stem}.yaml")
        is_config = any(f"{{config:{usual}}}" in word for word in draft.words)
        output = output or (Path(f"{source.stem}_trialtree.yaml") if is_config else usual)
    elif suffix in SUFFIXES and not config:
        draft, folder = _from_file(absolute, [folder, absolute.parent])
        output = output or Path(f"{source.stem}_trialtree.yaml")
    else:
        others = "" if config else ", a config file or a W&B sweep (.yaml, .json or .toml)"
        raise InputError(f"{source} is not a script (.py or .sh){others}.")
    draft.finish()
    relative = os.path.relpath(folder.resolve(), output.parent.resolve())
    text = draft.text("" if relative == "." else relative)
    where = f"the sweep file for {source}"
    data = strict_yaml.parse(text, where)
    checked(SweepFile, data | {"config": data.get("config") or {}}, where)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise InputError(
            f"{output} already exists, and was left unchanged. Name a new file with --output."
        ) from error
    except OSError as error:
        raise InputError(f"can't write {output}: {error.strerror}.") from error
    return output, draft.notes


def _from_file(source: Path, folders: list[Path]) -> tuple[Draft, Path]:
    """Return the draft for a config file or a W&B sweep, and the folder in which it starts."""
    keys = {key.partition(".")[0] for key in ConfigFile(source).values()}
    if "parameters" not in keys or not keys & {"method", "program"}:
        scripts = [
            p
            for p in sorted(folders[0].glob("*.py"))
            if os.fsencode(source.name) in p.read_bytes()
        ]
        script = scripts[0] if len(scripts) == 1 else None
        return from_script.draft_for(script, folders[0], source), folders[0]
    sweep = strict_yaml.load(source)
    folder = next((f for f in folders if (f / str(sweep.get("program"))).is_file()), folders[0])
    try:
        draft = from_wandb.draft_for(sweep, folder)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    return draft, folder
