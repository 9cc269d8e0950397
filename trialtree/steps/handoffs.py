"""The paths that `{config:FILE}` and `{step/PATTERN}` stand for in a running step."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trialtree.core.stage_calls import depends_on
from trialtree.errors import InputError, ProcessError
from trialtree.steps.team import Team
from trialtree.sweep_file import templates
from trialtree.sweep_file.config_file import ConfigFile
from trialtree.values.nested import strings

_MAX_LISTED = 10


def paths(
    texts: list[str], values: Mapping[str, Any], args: Mapping[str, Any], work: Path, team: Team
) -> dict[str, str]:
    """Return the path of each such placeholder in `texts`, once each machine has its files.

    `values` holds what the other placeholders stand for, and `args` the settings to merge.
    """
    own = values.get(templates.OWN_CONFIG, {})
    found: dict[str, str] = {}
    for text in (*strings(own), *texts):
        for placeholder in templates.placeholders(text):
            if placeholder.key in values or placeholder.key in found:
                continue
            if placeholder.style != templates.CONFIG:
                found[placeholder.key] = _only_match(placeholder, values)
                continue
            known = {**values, **found}
            base = Path(templates.fill(placeholder.detail, known)).expanduser()
            if base.exists() and not base.is_relative_to(work):
                depends_on(base)
            copy = work / f"{templates.ARGS}.{len(found)}" / base.name
            _write(
                base, {**args, **templates.typed_fill(own, known)}, copy if team.leads else None
            )
            found[placeholder.key] = str(copy)
    team.gathered(None)
    return found


def _write(base: Path, settings: Mapping[str, Any], copy: Path | None) -> None:
    """Write the merged file. Every rank reads the base, so that all of them fail alike."""
    try:
        text = ConfigFile(base).merged(settings)
    except InputError as error:
        raise ProcessError(str(error)) from None
    if copy:
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(text, encoding="utf-8")


def _only_match(placeholder: templates.Placeholder, values: Mapping[str, Any]) -> str:
    step, _, pattern = placeholder.name.partition("/")
    folder = values[step]
    matches = sorted(set(glob.glob(pattern, root_dir=folder, recursive=True)))
    if len(matches) == 1:
        return os.path.normpath(os.path.join(folder, matches[0]))
    if matches:
        raise ProcessError(
            f"{placeholder} matches {len(matches)} paths: {_listed(matches)}. Give a pattern that "
            f"matches only one, or let step {step} keep only one."
        )
    present = glob.glob("**", root_dir=folder, recursive=True)
    present.sort(key=lambda path: (path.count(os.sep), path))
    raise ProcessError(
        f"{placeholder} matches nothing. Step {step} left {_listed(present) or 'no files'}. To "
        f"look in folders too, write {{{step}/**/{os.path.basename(pattern)}}}."
    )


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:_MAX_LISTED]) + ", ..." * (len(paths) > _MAX_LISTED)
