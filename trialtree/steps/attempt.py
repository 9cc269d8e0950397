"""One attempt at a step on a worker, from its folders and arguments to its result."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialtree.core import codec, scratch, stand_ins
from trialtree.core.errors import ProcessError
from trialtree.core.folder import Folder
from trialtree.core.stage import current_context, depends_on
from trialtree.dependencies.startup import trialtree_tracer as tracer
from trialtree.execution import mlflow_capture
from trialtree.execution.stage_context import StageContext
from trialtree.planning import templates
from trialtree.steps import handoffs, program, stored_credentials, stored_paths
from trialtree.steps.partial_output import PartialOutput
from trialtree.steps.recorder import Recorder
from trialtree.steps.result import Result
from trialtree.steps.team import LAUNCHER_VARIABLES, Team

POLL_SECONDS = 0.25
MAX_SHOWN_BYTES = 100_000
MAX_SHOWN_FILES = 20
_WORK_FOLDER = re.compile(r"[^/]+@step-[\da-f]{12}-\d+")


@dataclass(frozen=True)
class Command:
    """A step's templates, and what fills them."""

    run: list[str]
    settings: dict[str, Any]
    args: dict[str, Any]
    """The settings that `{args}` stands for."""
    folders: dict[str, Folder]
    env: dict[str, str]
    depends_on: list[str]


def run(command: Command) -> Result:
    """Run a command in the current stage."""
    context = current_context()
    assert isinstance(context, StageContext), "steps run only in a sweep"
    team, recorder = Team(context), Recorder(context)
    with _work_folder(command, team) as work, ExitStack() as stack:
        settings = command.settings | command.args
        command = _with_credentials(command)
        partial = PartialOutput(context, team, work / "out", recorder.folder)
        stack.enter_context(recorder)
        values = command.settings | _paths(command, work, team)
        texts = [*command.run, *command.env.values(), *command.depends_on]
        values |= handoffs.paths(texts, values, command.args, work, team)
        arguments = list(templates.arguments(command.run, values, command.args))
        variables = {name: templates.fill(text, values) for name, text in command.env.items()}
        _declare([templates.fill(text, values) for text in command.depends_on], work)
        # Native code may read what an argument names, as in `--data=train.parquet`.
        words = [*arguments, *variables.values()]
        named = [*words, *(word.partition("=")[2] for word in words)]
        context.block.recording.hand(named, context.block.checker)
        environment = _environment(team.variables() | recorder.variables(settings) | variables)
        with program.started(arguments, environment, recorder.read, team.rank) as running:
            while True:
                ended = running.wait(POLL_SECONDS)
                recorder.show_new_points()
                context.end_if_unwanted()
                states = team.gathered((ended, ended and running.failure()))
                if failures := [failure for _, failure in states if failure]:
                    # A rank that has only lost its peer does not show the cause.
                    cause = min(failures, key=lambda text: "by peer" in text)
                    raise ProcessError(partial.advice + cause + _advice(cause, work))
                if all(ended for ended, _ in states):
                    break
                partial.save_if_due()
        return _result(team, work / "out", recorder)


def _with_credentials(command: Command) -> Command:
    """Return the command with the sweep file's credentials in place of their stand-ins."""
    texts = {name: getattr(command, name) for name in ("run", "settings", "args", "env")}
    if refusal := stand_ins.refusal(texts):
        raise ProcessError(f"The step can't start: {refusal}")
    return replace(command, **stand_ins.reveal(texts))


def _advice(failure: str, work: Path) -> str:
    """Return a sentence to follow a failure that names a folder which trialtree has chosen."""
    if "FileExistsError" in failure and f"{work / templates.OUT}'" in failure:
        return " {out} exists before the step starts. Give the script {out}/run instead."
    if set(_WORK_FOLDER.findall(failure)) <= {work.name}:
        return ""
    return (
        " That path was an earlier step's, and is gone. Paths are kept valid only in "
        f"{', '.join(stored_paths.SUFFIXES)} files, so save a relative one."
    )


@contextmanager
def _work_folder(command: Command, team: Team) -> Iterator[Path]:
    """Yield the folder that this machine's ranks share.

    Each run of the command gets the same path, so a checkpoint that records it comes out the same.
    """
    key = codec.digest(codec.encode(vars(command)))
    with ExitStack() as stack:
        own = stack.enter_context(scratch.named(f"step-{key[:12]}")) if team.leads else None
        work = team.gathered(own)[team.neighbours[0]]
        assert work
        yield work


def _paths(command: Command, work: Path, team: Team) -> dict[str, str]:
    """Return the paths that placeholders stand for, once each machine has filled them.

    An earlier step's folder is a private copy, so nothing that the program does can damage it.
    """
    paths = {name: work / name for name in (templates.OUT, *command.folders)}
    paths[templates.ARGS] = work / "args.json"
    if team.leads:
        paths[templates.OUT].mkdir(exist_ok=True)
        paths[templates.ARGS].write_text(json.dumps(templates.nested(command.args), indent=2))
        for name, folder in command.folders.items():
            stored_paths.copy(folder, paths[name], paths | {templates.OUT: paths[name]})
            stored_credentials.reveal(folder, paths[name])
    team.gathered(None)
    return {name: str(path) for name, path in paths.items()}


def _declare(paths: list[str], work: Path) -> None:
    for path in map(os.path.expanduser, paths):
        if not os.path.exists(path):
            raise ProcessError(f"depends_on names {path}, which does not exist in {os.getcwd()}.")
        if not Path(path).is_relative_to(work):
            depends_on(path)


def _environment(own: dict[str, str]) -> dict[str, str]:
    """Return this process's environment with a step's variables, and none of a launcher's."""
    dropped = (*LAUNCHER_VARIABLES, *mlflow_capture.OTHER_SERVERS_VARIABLES)
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    if "PYTHONPATH" in own:
        folders = [os.path.dirname(tracer.__file__), own["PYTHONPATH"]]
        own = own | {"PYTHONPATH": os.pathsep.join(folders)}
    return environment | {"PYTHONUNBUFFERED": "1", "PWD": os.getcwd()} | own


def _result(team: Team, out: Path, recorder: Recorder) -> Result:
    logs, shown = Folder._of({}, (), ()), list[str]()
    if team.rank == 0:
        logs = recorder.finish(out)
        files = (path for path in sorted(out.glob("*")) if path.is_file())
        shown = [path.name for path in files if path.stat().st_size <= MAX_SHOWN_BYTES]
    work_folders, folder, named = team.gathered(out.parent), team.collected(out), set[str]()
    if team.rank == 0:
        folder, named = stored_paths.portable(folder, work_folders)
    refers_to = sorted(named - {templates.OUT, templates.ARGS})
    return Result(folder=folder, logs=logs, shown=shown[:MAX_SHOWN_FILES], refers_to=refers_to)
