"""A first sweep file for a training script."""

from pathlib import Path

from trialtree.planning.scripts.interface import Interface, Option
from trialtree.planning.scripts.script import interface_of
from trialtree.planning.scripts.source import UNKNOWN, Source
from trialtree.starters import from_config, passing
from trialtree.starters.draft import Draft, literal
from trialtree.starters.names import is_seed
from trialtree.starters.yaml_text import Line
from trialtree.sweep_file.templates import MISSING

_ADVICE = [
    "",
    "Each variant is a row of the table, and changes some settings, as in `NAME: {KEY: VALUE}`.",
    "Scores come from {out}/metrics.json, from Trainer's result files, or from W&B or MLflow.",
    "To take them from printed lines instead, write the command like this:",
    "command:",
    "  run: python ...",
    r"  metrics: ['accuracy: (?P<valid_accuracy>\S+)']",
]


def draft_for(script: Path | None, folder: Path, config: Path | None) -> Draft:
    """Return a sweep of one variant for a script that starts in `folder`.

    `config` is its config file, if the user has named one. Then the script may be unknown.
    """
    source = Source(script) if script and script.suffix.lower() == ".py" else None
    found = (interface_of(source) if source else None) or Interface()
    typed = literal(str(script.relative_to(folder))) if script else None
    title = (script or config or folder).name
    draft = Draft(f"Variants of {title}", _start(source, typed), advice=_ADVICE)
    draft.words += filter(None, [literal(found.subcommand)])
    draft.notes += found.notes
    options = [o for o in found.options if not draft.refuses(o.name, o.default)]
    seeds = {
        o.flag: "{seed}" for o in options if is_seed(o.name) and o.kind in ("value", "positional")
    }
    given = seeds | passing.outputs(draft, options, source)
    if not found.is_dotlist and (base := from_config.find(draft, options, source, folder, config)):
        given |= from_config.add(draft, base, options, given)
        _add_options(draft, options, given, has_args=False)
        if base.option is None:
            draft.words.append(base.placeholder)
    elif options or found.is_dotlist:
        _add_options(draft, options, given, hydra=found.is_dotlist)
        draft.words += ["hydra.run.dir={out}"] * found.is_hydra
        draft.words.append("{args:hydra}" if found.is_dotlist else "{args}")
    else:
        draft.words.append("{args}")
        draft.settings["lr"] = Line(UNKNOWN, "An example. List the script's own options here.")
        draft.notes.append(
            f"No options were found in {title}. {{args}} passes each setting under config as "
            "--key=value, and {KEY} passes one by itself."
        )
    if not draft.names("{out}"):
        draft.notes.append(
            "No option for an output folder was found. Pass {out} to the script, so that its "
            "files are kept."
        )
    if not draft.names("{seed}"):
        draft.notes.append("No option for a seed was found. To use several seeds, pass {seed}.")
    draft.sections = {
        "variants": {"base": {}},
        "seeds": [1, 2, 3] if draft.names("{seed}") else [1],
    }
    return draft


def _start(source: Source | None, path: str | None) -> list[str]:
    """Return the words that start a script. One without a source is a shell script."""
    if path is None:
        return [MISSING]
    if source and source.has_relative_imports:
        return ["python", "-m", ".".join(Path(path).with_suffix("").parts)]
    return ["python" if source else "bash", f"./{path}" if path.startswith("-") else path]


def _add_options(draft: Draft, options: list[Option], given: dict[str, str], **form: bool) -> None:
    """Pass each option. `given` holds the values that need no setting, and "" for none at all."""
    # A list would swallow a positional argument that came after it.
    for option in sorted(options, key=lambda option: option.kind != "positional"):
        if option.flag not in given:
            draft.words += passing.add_setting(draft, option, **form)
        elif given[option.flag]:
            draft.words += option.given(given[option.flag])
