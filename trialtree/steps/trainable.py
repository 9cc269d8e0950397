"""Runs a trial's steps in order, each as a stage.

The import paths of `run` and `step` are part of stored ids and keys, so neither may move.
"""

import math
from typing import Any

from pydantic import ConfigDict

from trialtree.core.config import Config
from trialtree.core.metric_names import is_bookkeeping
from trialtree.core.needs import Needs
from trialtree.core.sketch import Sketch
from trialtree.core.stage import current_context, stage, time_limit
from trialtree.core.stage_calls import keep_model, log_artifact
from trialtree.core.trainable import STEPS_HANDLER
from trialtree.errors import InputError, StageError
from trialtree.planning.step_calls import StepCall, StepInputs
from trialtree.report import trial_notes
from trialtree.steps import attempt
from trialtree.steps.preparation import StepPreparation
from trialtree.steps.private_folder import Changes, combined, no_changes
from trialtree.steps.result import Result, all_files, scores
from trialtree.steps.scoring.rules import Scores
from trialtree.steps.team import ALONE
from trialtree.sweep_file.templates import ARGS, SEED
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder
from trialtree.values.import_paths import stored_as

_PLACEHOLDER = Result(folder=Folder._of({"out": Blob(b"")}, (), ()), shown=[], refers_to=[])
"""What a plan takes for the result of a step. It gives each step's blob a name of its own."""


@stored_as("trialtree.steps.trainable:Settings")
class Settings(Config):
    """The settings of a sweep with steps. Only their programs know which are valid."""

    model_config = ConfigDict(extra="allow")
    __preparation__ = StepPreparation


@stage
def step(
    run: list[str],
    settings: dict[str, Any],
    args: dict[str, Any],
    folders: dict[str, Folder],
    changes: Changes,
    env: dict[str, str],
    depends_on: list[str],
    programs: dict[str, str],
) -> Result:
    """Run one command. `programs` only enters the key."""
    command = attempt.Command(run, settings, args, folders, changes, env, depends_on)
    return attempt.run(command)


def run(config: Settings, seed: int, inputs: StepInputs) -> dict[str, float]:
    """Run the steps, and return their scores. Those of all but the last have a step's prefix."""
    folders: dict[str, Folder] = {}
    exported: dict[str, Folder] = {}
    changes = no_changes()
    found: dict[str, Scores] = {}
    needs: dict[str, set[str]] = {}  # A folder brings along those that its files refer to.
    for call in inputs.calls:
        wanted = {name for earlier in call.earlier for name in needs[earlier]}
        given = {name: folder for name, folder in folders.items() if name in wanted}
        result = _call(call, seed, given, changes, inputs.speed)
        folders[call.name], exported[call.name] = result["folder"], all_files(result)
        changes = combined(changes, result.get("changes") or no_changes())
        others = (needs.get(name, ()) for name in result.get("refers_to", ()))
        needs[call.name] = {call.name}.union(*others)
        for name in result["shown"]:
            log_artifact(f"{call.name}/{name}", result["folder"].blob(name))
        try:
            found[call.name] = _scores(call, result, is_last=call is inputs.calls[-1])
        except InputError as error:
            raise StageError(f"step {call.name} has run and is stored, but {error}") from None
    keep_model(STEPS_HANDLER, exported)
    return _combined(found)


def _scores(call: StepCall, result: Result, is_last: bool) -> Scores:
    """Read a step's scores, under the names that they have in the trial, and log its curves."""
    if "logs" not in result:
        return Scores({"score": 0.0})
    found, prefix = scores(result, call.step, call.select_sign), "" if is_last else f"{call.name}/"
    current_context().log_points((prefix + p.name, int(p.step), p.value) for p in found.points)
    found.values = {prefix + name: value for name, value in found.values.items()}
    if not (call.step.names(ARGS) or "*" in found.read_keys):
        unread = [key for key in call.unnamed if key.partition(".")[0] not in found.read_keys]
        if unread:
            raise InputError(
                f"it did not read {', '.join(unread)} from wandb.config, so that setting changed "
                "nothing. Check its spelling, or put {args} in the command."
            )
    return found


def _combined(found: dict[str, Scores]) -> dict[str, float]:
    """Return the scores of all steps, with the last one's first, and log their notes."""
    *earlier, last = (own.values for own in found.values())
    values = last | {name: value for own in earlier for name, value in own.items()} | last
    notes = [f"In step {name}, {note}" for name, own in found.items() for note in own.notes]
    unsettled = [
        f"In step {name}, {note}" for name, own in found.items() for note in own.unsettled
    ]
    has_score = any(math.isfinite(v) and not is_bookkeeping(name) for name, v in values.items())
    if not values or (unsettled and not has_score):
        advice = " ".join(unsettled or notes) or (
            "Give a step `results` for a file that holds its scores, or a `metrics` pattern for "
            "the lines that it prints."
        )
        raise StageError(f"no step gave a score. {advice} That will run no step again.")
    if notes:
        log_artifact(trial_notes.ARTIFACT, "".join(f"{note}\n" for note in notes))
    return values


def _call(
    call: StepCall, seed: int, folders: dict[str, Folder], changes: Changes, speed: str
) -> Result:
    """Call the stage with nothing but what this step names or finds, so that it is shared."""
    spec = call.step
    arguments: dict[str, Any] = {
        "run": list(spec.run),
        "settings": call.values | ({SEED: seed} if spec.names(SEED) else {}),
        "args": call.unnamed,
        "folders": folders,
        "changes": changes,
        "env": (ALONE if spec.distributed and call.workers == 1 else {}) | spec.env,
        "depends_on": list(spec.depends_on),
        "programs": call.programs,
    }
    options = {"resume": spec.resume, "metrics": list(spec.metrics)}
    named = step.named(call.name, "group" if call.workers > 1 else "device", **options)
    named.sketcher = lambda _: Sketch(_PLACEHOLDER, speed=speed)
    named.needs = Needs(spec.workers, spec.cpus, spec.gpus, spec.memory)
    with time_limit(spec.timeout):
        return named(**arguments)
