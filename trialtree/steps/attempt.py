"""One attempt at a step on a worker, from its folders and arguments to its result."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from trialtree.core import stand_ins
from trialtree.core.stage import current_context
from trialtree.core.stage_calls import depends_on
from trialtree.errors import Failure, ProcessError, Pruned, StorageError
from trialtree.execution import mlflow_capture
from trialtree.execution.stage_context import StageContext
from trialtree.reuse import escapes, supervision
from trialtree.reuse.recording import Recording
from trialtree.reuse.startup import trialtree_tracer as tracer
from trialtree.reuse.used import refusal
from trialtree.steps import crashes, handoffs, program, stored_paths, unfinished
from trialtree.steps.lending import Lender
from trialtree.steps.partial_output import PartialOutput
from trialtree.steps.private_folder import (
    Changes,
    PrivateFolder,
    combined,
    no_changes,
    paths_of,
    with_files,
)
from trialtree.steps.recorder import Recorder
from trialtree.steps.result import Result
from trialtree.steps.stored_credentials import concealed, revealed
from trialtree.steps.team import LAUNCHER_VARIABLES, Team
from trialtree.sweep_file import templates
from trialtree.values import codec, scratch
from trialtree.values.folder import Folder

POLL_SECONDS = 0.25
MAX_SHOWN_BYTES = 100_000
MAX_SHOWN_FILES = 20
_WORK_FOLDER = re.compile(r"[^/]+@step-[\da-f]{12}-\d+")
_LACKS_LAUNCHER = re.compile(
    r"variable (RANK|WORLD_SIZE|MASTER_ADDR) expected"
    r"|KeyError: '((LOCAL_)?RANK|WORLD_SIZE)'|mpi4py"
)
"""How torch, a script or DeepSpeed fails if no launcher has started it."""


@dataclass(frozen=True)
class Command:
    """A step's templates, and what fills them."""

    run: list[str]
    settings: dict[str, Any]
    args: dict[str, Any]
    """The settings that `{args}` stands for."""
    folders: dict[str, Folder]
    changes: Changes
    """What the trial's earlier steps have done to the working folder."""
    env: dict[str, str]
    depends_on: list[str]


def run(command: Command) -> Result:
    """Run a command in the current stage."""
    context = current_context()
    assert isinstance(context, StageContext), "steps run only in a sweep"
    team, recorder = Team(context), Recorder(context)
    key = codec.digest(codec.encode(vars(command)))[:12]
    recording, template = context.block.recording, codec.digest(command.run)[:16]
    recording.is_supervised = supervision.is_available()
    with ExitStack() as stack:
        # Each run of the command gets the same `{out}`, so a checkpoint that records the path
        # comes out the same. A worker's steps get the same private folder, because libraries key
        # their caches by the paths of the data.
        work = stack.enter_context(_shared_folder(f"step-{key}", context, team, ""))
        project = context.block.checker.locations.roots["cwd"]
        private = PrivateFolder(
            stack.enter_context(_shared_folder("project", context, team, project)), project
        )
        settings = command.settings | command.args
        command = _with_credentials(command)
        lender = Lender(context.sweep_context.store, recording.is_supervised)
        stack.callback(lender.release)
        values = command.settings | _paths(command, work, private, lender, context, team)
        lent, collected = team.gathered((lender.lent, lender.collected))[team.neighbours[0]]
        recording.given = paths_of(command.changes, private)
        recording.options = replace(
            recording.options,
            command=template,
            root=private.root,
            has_links=bool(command.changes["links"] or context.options["resume"]),
            protected=[project],
            lent=lent,
            collected=collected,
        )
        partial = PartialOutput(context, team, work / "out", private, recorder.folder)
        stack.enter_context(recorder)
        stack.enter_context(chdir(private.path))
        texts = [*command.run, *command.env.values(), *command.depends_on]
        values |= handoffs.paths(texts, values, command.args, work, team)
        arguments = list(templates.arguments(command.run, values, command.args))
        variables = {name: templates.fill(text, values) for name, text in command.env.items()}
        _declare([templates.fill(text, values) for text in command.depends_on], work)
        recording.texts.update(arguments, variables.values())
        variables = team.variables() | recorder.variables(settings) | variables
        environment = _environment(variables, private, recording)
        arguments = list(map(private.mapped, arguments))
        options = recording.options if recording.is_supervised else None
        with program.started(arguments, environment, recorder.read, team.rank, options) as running:
            while True:
                ended = running.wait(POLL_SECONDS)
                recorder.show_new_points()
                context.end_if_unwanted()
                own_failure = _failure(running, recording, arguments, private) if ended else None
                states = team.gathered((ended, own_failure))
                if failures := [failure for _, failure in states if failure]:
                    # A rank that has only lost its peer does not show the cause.
                    cause = min(failures, key=lambda failure: "by peer" in failure.text)
                    text = partial.advice + cause.text + _advice(cause.text, work)
                    raise ProcessError(cause._replace(text=text))
                if all(ended for ended, _ in states):
                    break
                partial.save_if_due()
        lender.check()
        result = _result(team, work / "out", private, recording, recorder)
        lender.keep(result["folder"])
        return result


def _failure(
    running: program.Program, recording: Recording, arguments: list[str], private: PrivateFolder
) -> Failure | None:
    """Return why a program that has ended counts as failed, or None."""
    events = recording.events()
    if reason := refusal(events):
        advice = "" if "--rerun" in reason else f" {escapes.ADVICE}"
        return Failure(f"The step was stopped, because {reason}.{advice}")
    crash = crashes.first(events, arguments, private.path, private.root, running.has_traceback)
    failure = running.failure(crash)
    return failure and failure._replace(text=failure.text.replace(private.root, ""))


def _with_credentials(command: Command) -> Command:
    """Return the command with the sweep file's credentials in place of their stand-ins."""
    texts = {name: getattr(command, name) for name in ("run", "settings", "args", "env")}
    if reason := stand_ins.refusal(texts):
        raise ProcessError(f"The step can't start: {reason}")
    return replace(command, **stand_ins.reveal(texts))


def _advice(failure: str, work: Path) -> str:
    """Return a sentence to follow a failure that comes from how trialtree starts a program."""
    if _LACKS_LAUNCHER.search(failure):
        return " The script expects a launcher's variables. Give the step `distributed: true`."
    if "FileExistsError" in failure and f"{work / templates.OUT}'" in failure:
        return " {out} exists before the step starts. Give the script {out}/run instead."
    if set(_WORK_FOLDER.findall(failure)) <= {work.name}:
        return ""
    return (
        " That path was an earlier step's, and is gone. Paths are kept valid only in "
        f"{', '.join(stored_paths.SUFFIXES)} files, so save a relative one."
    )


@contextmanager
def _shared_folder(name: str, context: StageContext, team: Team, project: str) -> Iterator[Path]:
    """Yield a folder that this machine's ranks share, and keep it if the step does not finish.

    `project` is given for the private folder.
    """
    store = context.sweep_context.store
    with scratch.named(name) if team.leads else nullcontext() as own:
        if own and team.rank == 0:
            unfinished.mark(own, store, context.key, project)
        folder = team.gathered(own)[team.neighbours[0]]
        assert folder
        try:
            yield folder
        except ProcessError:
            if team.rank == 0:
                with suppress(OSError, StorageError):  # It then stays on this machine.
                    unfinished.save(folder, store)
            raise
        except Pruned:
            unfinished.release(folder)
            raise
        unfinished.release(folder)


def _paths(
    command: Command,
    work: Path,
    private: PrivateFolder,
    lender: Lender,
    context: StageContext,
    team: Team,
) -> dict[str, str]:
    """Return the paths that placeholders stand for, once each machine has filled its folders.

    An earlier step's folder is a private copy, so nothing that the program does can damage it.
    """
    paths = {name: work / name for name in (templates.OUT, *command.folders)}
    paths[templates.ARGS] = work / "args.json"
    if team.leads:
        checker, places = context.block.checker, paths | {stored_paths.PROJECT: private.path}
        assert checker.tree
        is_supervised = context.block.recording.is_supervised
        private.build(checker.tree, None if is_supervised else checker.locations.hidden)
        files = stored_paths.filled(command.changes["files"], places)
        private.apply(with_files(command.changes, revealed(files)))
        private.begin()
        paths[templates.OUT].mkdir(exist_ok=True)
        paths[templates.ARGS].write_text(json.dumps(templates.nested(command.args), indent=2))
        for name, folder in command.folders.items():
            folder = stored_paths.filled(folder, places | {templates.OUT: paths[name]})
            lender.give(revealed(folder), paths[name])
    team.gathered(None)
    return {name: str(path) for name, path in paths.items()}


def _declare(paths: list[str], work: Path) -> None:
    for path in map(os.path.expanduser, paths):
        if not os.path.exists(path):
            raise ProcessError(f"depends_on names {path}, which does not exist.")
        if not Path(path).is_relative_to(work):
            depends_on(path)


def _environment(
    own: dict[str, str], private: PrivateFolder, recording: Recording
) -> dict[str, str]:
    """Return this process's environment with a step's variables, and none of a launcher's."""
    dropped = (*LAUNCHER_VARIABLES, *mlflow_capture.OTHER_SERVERS_VARIABLES)
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= {"PYTHONUNBUFFERED": "1", "PWD": os.getcwd(), "GIT_OPTIONAL_LOCKS": "0"}
    environment |= {name: private.mapped(value) for name, value in own.items()}
    folders = [supervision.HOOKS, private.mapped(environment.get("PYTHONPATH", ""))]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return environment | {tracer.LOG_VARIABLE: recording.options.log}


def _result(
    team: Team, out: Path, private: PrivateFolder, recording: Recording, recorder: Recorder
) -> Result:
    logs, shown = Folder._of({}, (), ()), list[str]()
    if team.rank == 0:
        logs = recorder.finish(out)
        files = (path for path in sorted(out.glob("*")) if path.is_file())
        shown = [path.name for path in files if path.stat().st_size <= MAX_SHOWN_BYTES]
    written = team.gathered([event[1] for event in recording.events() if event[0] == "write"])
    changes = private.changes(chain(*written), take=True) if team.leads else no_changes()
    changes = with_files(changes, concealed(changes["files"]))
    for other in team.collected(changes, Changes):
        changes = combined(other, changes)
    folder = concealed(Folder.take(out)) if team.leads else Folder._of({}, (), ())
    for part in team.collected(folder, Folder):
        folder = folder._with(part)
    folders, named = team.gathered((out.parent, private.path, private.root)), set[str]()
    if team.rank == 0:
        folder, named = stored_paths.portable(folder, folders)
        changes = with_files(changes, stored_paths.portable(changes["files"], folders)[0])
    refers_to = sorted(named - {templates.OUT, templates.ARGS, stored_paths.PROJECT})
    shown = shown[:MAX_SHOWN_FILES]
    return Result(folder=folder, logs=logs, changes=changes, shown=shown, refers_to=refers_to)
