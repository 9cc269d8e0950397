"""Running and exporting a trial's final model, through the module that `keep_model` named."""

import inspect
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

from trialtree.commands.requests import Answer, ExportRequest, GenerateRequest
from trialtree.commands.text_input import read_lines
from trialtree.core.stage import Context
from trialtree.core.trainable import STEPS, STEPS_HANDLER
from trialtree.core.trial import Trial, label, restrict
from trialtree.environment import torch_build
from trialtree.errors import InputError
from trialtree.steps import unfinished
from trialtree.steps.result import all_files
from trialtree.steps.trainer_checkpoints import collected
from trialtree.store import logs
from trialtree.store.leases import live_leases
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.values import codec, untagged
from trialtree.values.blob import Blob
from trialtree.values.function import find, import_from


def generate(request: GenerateRequest) -> Answer:
    """Run the selected trial's model on the request's inputs."""
    if bool(request.texts) == bool(request.input):
        raise InputError("give the inputs either as arguments or with --input FILE.")
    inputs = read_lines(request.input) if request.input else list(request.texts)
    if not inputs:
        raise InputError(f"{request.input} is empty.")
    sweep = StoredSweep.find(request.open_store(), request.name, request.profile)
    model = Model(sweep, request.only)
    # A blank line stays blank, so that the outputs line up with the file.
    non_blank = [text for text in inputs if text.strip()]
    if not non_blank:
        raise InputError("every input is blank.")
    options = {"task": request.task, "question": request.question}
    with redirect_stdout(sys.stderr):
        generated = iter(model.generate(non_blank, request.device, **options))
    outputs = [next(generated) if text.strip() else "" for text in inputs]
    data = {"axes": model.trial.axes, "inputs": inputs, "outputs": outputs}
    return Answer(data=data, document="".join(f"{output}\n" for output in outputs))


def export(request: ExportRequest) -> Answer:
    """Write the selected trial's model into a folder."""
    sweep = StoredSweep.find(request.open_store(), request.name, request.profile)
    model = Model(sweep, request.only)
    with redirect_stdout(sys.stderr):
        model.export(request.output)
    return Answer(remarks=f"Wrote the model of '{model.trial.name}' to {request.output}")


class Model:
    """The final model of the one trial that `only` selects from a stored sweep."""

    def __init__(self, sweep: StoredSweep, only: Sequence[str]) -> None:
        self._store, self.trial = sweep.store, _select_trial(sweep, only)
        self._blobs: dict[str, Blob[Any]] = {}
        record, name = sweep.records[self.trial.id], self.trial.name
        if record.status != "finished" and sweep.record.spec.get("trainable", STEPS) == STEPS:
            record = replace(record, model=self._unfinished(record))
        elif record.status != "finished":
            raise InputError(f"the trial '{name}' is {record.status}, so it has no model.")
        if record.model is None:
            raise InputError(
                f"the trial '{name}' has no model: its trainable didn't call `keep_model`, or "
                "`gc --models` has deleted it."
            )
        self._model_record = record.model
        import_from(sweep.record.folder)

    def generate(self, inputs: list[str], device: str, **options: str | None) -> list[str]:
        """Return the model's output for each input. Options that are None are not passed on."""
        if device != "cpu" and torch_build.IS_INSTALLED:
            _check_device(device)
        context = Context()
        context.device = device
        with context.installed():
            return [str(output) for output in self._call("generate", inputs, None, **options)]

    def export(self, folder: Path) -> None:
        """Write the model into `folder`, which must be new or empty."""
        with new_folder(folder) as draft:
            self._call("export", draft, folder.resolve())

    def _unfinished(self, record: TrialRecord) -> dict[str, Any]:
        """Return the folders of a trial's steps, as far as it has got."""
        store, trial, folders = self._store, self.trial, {}
        unfinished.salvage(store, is_idle=not live_leases(store))
        used = {use.label: use.key for use in record.stages}
        for step, key in (used | logs.called(store, trial.id, trial.version)).items():
            if stored := store.stage(key):
                folders[step] = all_files(codec.decode(stored.result, Any, store.blob))
            elif (files := unfinished.files_of(store, key)).names:
                folders[step] = files
        if not folders:
            raise InputError(
                f"the trial '{trial.name}' is {record.status}, and has left no files."
            )
        return {"handler": STEPS_HANDLER, "value": codec.encode(folders, self._blobs)}

    def _call(
        self, name: str, argument: Any, moved_to: Path | None = None, **options: str | None
    ) -> Any:
        """Call the handler module's function `name` with the decoded model and `argument`.

        A function that has the parameter `moved_to` also learns where its folder will end up.
        """
        function = find(f"{self._model_record['handler']}:{name}")
        parameters = list(inspect.signature(function).parameters)
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        if unsupported := sorted(given.keys() - parameters):
            raise InputError(
                f"the model of '{self.trial.name}' takes no --{unsupported[0]}. Leave it out."
            )
        if moved_to and "moved_to" in parameters:
            given["moved_to"] = moved_to
        kind = get_type_hints(function).get(parameters[0], Any)
        value = self._model_record["value"]
        # A value without tags may be an older record, whose types only the annotation can give.
        decode = codec.decode if codec.is_tagged(value) else untagged.decode
        model = decode(value, kind, lambda blob: self._blobs.get(blob) or self._store.blob(blob))
        if self._model_record["handler"] == STEPS_HANDLER:
            model = {
                step: own._without(collected(self._store, own)) for step, own in model.items()
            }
        return function(model, argument, **given)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder whose contents become `folder` if the block succeeds.

    `folder` must be new or empty. If the block fails, no partial output is left behind.
    """
    folder = folder.expanduser().resolve()
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists already. Name a new or empty folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    except OSError as error:
        raise InputError(f"can't write {folder}: {error.strerror}.") from error
    try:
        draft = scratch / "draft"
        draft.mkdir()
        yield draft
        if folder.is_dir():  # It may be the working folder, which a rename would replace.
            for entry in draft.iterdir():
                shutil.move(entry, folder)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _check_device(device: str) -> None:
    import torch

    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device}: {str(error).splitlines()[0]}") from error


def _select_trial(sweep: StoredSweep, only: Sequence[str]) -> Trial:
    """Return the one trial that matches `only`, or raise an error that lists the choices."""
    trials, name = list(sweep.trials.values()), sweep.record.name
    if not trials:
        raise InputError(f"{name} has no trials yet.")
    matching = restrict([trial.axes for trial in trials], only)
    if not matching:
        raise InputError(f"no trial of {name} has {' and '.join(only)}.")
    if len(matching) > 1:
        values = {
            axis: dict.fromkeys(label(axes[axis]) for axes in matching if axis in axes)
            for axis in matching[0]
        }
        choices = [
            f"--only {axis}={'|'.join(known)}" for axis, known in values.items() if len(known) > 1
        ]
        raise InputError(
            f"{len(matching)} trials of {name} match. Choose one: {' '.join(choices)}"
        )
    return next(trial for trial in trials if trial.axes == matching[0])
