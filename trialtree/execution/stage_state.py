"""Gives a stage the state of its trial, and collects the stage's effects on that state."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from trialtree.core import redaction
from trialtree.processes import generators, process_state, sending, stranded
from trialtree.processes.observed import Observed
from trialtree.reuse import variables
from trialtree.values import codec, in_place
from trialtree.values.blob import Blob


class StageState:
    """The state of a process that runs a stage. `TrialState` is the other side."""

    def __init__(
        self,
        block: Observed,
        state: sending.State,
        open_blob: Callable[[str], Blob[Any]],
        device: str,
    ) -> None:
        """Make the changes that the trial had made to its process when it called the stage."""
        self._block, workspace = block, block.workspace
        process_state.apply(state.settings)
        sending.receive(state.globals, state.patches, workspace.libraries, open_blob)
        if state.globals:
            workspace.state.accept(workspace.state.changed(self._names(), if_unsure=False))
            workspace.invalidate()
        if device != "cpu" and "torch.cuda" in state.generators:
            import torch

            if torch.cuda.is_available():
                torch.cuda.init()  # Until then, its generator can take only a seed.
        block.checker.generators = state.generators
        self._settings, self._patches = process_state.capture(), workspace.libraries.patches()
        self.generators = generators.Watch(state.generators)

    def inputs(self) -> dict[str, str]:
        """Return the generators that the stage has drawn from without seeding them, as inputs."""
        entries = [f"generator {name}" for name in sorted(self.generators.used())]
        return {entry: self._block.checker.value(entry) for entry in entries}

    def effects(
        self, result: Any, assigned: Collection[str], blobs: dict[str, Blob[Any]]
    ) -> dict[str, Any]:
        """Return what the stage has changed. `assigned` holds the variables that it has set."""
        workspace, project = self._block.workspace, self._block.workspace.snapshot.sources
        globals_, patches, left = {}, {}, []
        for change in workspace.state.changes(self._names()):
            if not change.is_cached:  # A cache is emptied without a new import.
                workspace.invalidate()
            try:
                _refuse_credential(change.place, change.value)
                globals_[change.place] = sending.of_global(change, blobs, set())
            except TypeError:
                left.append(stranded.of_global(change, project))
        for place, value in workspace.libraries.since(self._patches).items():
            try:
                _refuse_credential(place, value)
                patches[place] = sending.of_patch(value, blobs, set())
            except TypeError:
                left.append(stranded.of_patch(place, value, project))
        effects = {
            "generators": self.generators.left(),
            "settings": self._changed_settings(assigned),
            "globals": globals_,
            "patches": patches,
            "returned": type(result) in (list, dict, set) and not left and self._global(result),
            "stranded": [list(item) for item in left if item],
        }
        return {kind: found for kind, found in effects.items() if found}

    def _global(self, value: Any) -> str | None:
        """Return the place of the global that is this very object, if there is one."""
        modules = self._block.workspace.modules
        names = (n for n in sorted(self._block.reach.at_run_time.names) if n[0] in modules)
        return next((f"{m}:{n}" for m, n in names if vars(modules[m]).get(n) is value), None)

    def _names(self) -> frozenset[tuple[str, str]]:
        return self._block.workspace.state.reached(self._block.reach)

    def _changed_settings(self, assigned: Collection[str]) -> process_state.State:
        changes = process_state.changes(self._settings, now := process_state.capture())
        # In another shell, an assignment that has changed nothing here may do so.
        changes |= {f"${name}": now.get(f"${name}") for name in sorted(assigned)}
        changes.pop("torch.threads", None)  # Each stage's resources decide it.
        if not {"sys", "path"} <= self._block.reach.at_run_time.words:
            changes.pop("sys.path", None)  # Some libraries extend it when they are imported.
        if not os.path.isdir(changes.get("cwd") or ""):
            changes.pop("cwd", None)
        for name in [name[1:] for name in changes if name[0] == "$"]:
            is_own = name in assigned and variables.is_input(name)
            if not is_own or redaction.is_credential(name, changes[f"${name}"] or ""):
                del changes[f"${name}"]
        return changes


def _refuse_credential(place: str, value: Any) -> None:
    entries = value if isinstance(value, dict) and len(value) < 100 else {place: value}
    for name, text in entries.items():
        if isinstance(text, str) and len(text) < 4096 and redaction.is_credential(str(name), text):
            raise TypeError("the store holds no credentials")


class Arguments:
    """A stage's own copies of its arguments."""

    def __init__(self, sent: dict[str, Any], decode: Callable[[str], Any]) -> None:
        self._sent, self._decode = sent, decode
        self.values = {name: decode(name) for name in sent}
        self._objects = in_place.objects_in(list(self.values.values()))

    def effects(
        self, stage: str, result: Any, blobs: dict[str, Blob[Any]], digest: Callable[[Any], str]
    ) -> dict[str, Any]:
        """Return how the stage has changed them, and which of their objects it has returned."""
        numbers = [number for number, item in enumerate(self._objects) if item is result]
        effects: dict[str, Any] = {"returned": numbers[0]} if numbers else {}
        if (now := self._encoded()) is not None and codec.digest(now) == codec.digest(self._sent):
            return effects
        copies = in_place.objects_in([self._decode(name) for name in self._sent])
        in_place.forget_properties(copies, self._objects)
        try:
            changes = in_place.changes(copies, self._objects, blobs)
        except TypeError as error:
            raise TypeError(
                f"stage {stage} has changed an argument in place, and the trainable can't be "
                f"given that change: {error} Or make the stage change a copy."
            ) from None
        if changes:
            effects["arguments"] = {"changes": changes, "digest": digest(self._encoded())}
        return effects

    def _encoded(self) -> dict[str, Any] | None:
        with suppress(TypeError):
            return {name: codec.encode(value) for name, value in self.values.items()}
        return None
