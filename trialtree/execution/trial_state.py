"""Passes a trial's state to each of its stages, and repeats each stage's effects in the trial.

Plain functions share one process, so each finds what the earlier ones have left. A change that
can't be passed on fails the trial as soon as other code would miss it.
"""

import pkgutil
from collections.abc import Callable, Iterable
from inspect import BoundArguments
from typing import Any

from trialtree.core.stage import STAGES
from trialtree.processes import generators, process_state, sending, stranded
from trialtree.processes.observed import Observed
from trialtree.processes.stranded import Stranded
from trialtree.reuse.reach import Uses
from trialtree.values import codec, in_place
from trialtree.values.blob import Blob

_TRAINABLE = "the trainable"


class TrialState:
    """The state of the process that runs a trainable. `StageState` is the other side."""

    def __init__(self, block: Observed, references: Iterable[str]) -> None:
        """`references` lead to the trainable's code."""
        self._block, self._workspace, self._references = block, block.workspace, set(references)
        self._settings = process_state.capture()
        self._stranded: list[tuple[str, Stranded]] = []
        """What earlier stages have left in their workers, each with the stage's name."""
        self._workspace.libraries.import_mocked()
        self.generators = generators.Watch(self._workspace.seeded)

    def for_stage(
        self, stage: str, modules: list[str], blobs: dict[str, Blob[Any]], references: set[str]
    ) -> sending.State:
        """Return what a stage must be given, and add the code that it mentions to `references`.

        Raise `TypeError` if the stage would miss a change.
        """
        if self._workspace.project.runs_steps:  # Their trainable changes nothing.
            return sending.State(modules, {}, {}, {}, {})
        workspace, snapshot, user = self._workspace, self._workspace.snapshot, f"stage {stage}"
        globals_, patches, unsent = {}, {}, []
        for place, value in workspace.libraries.since(workspace.imported_patches).items():
            try:
                patches[place] = sending.of_patch(value, blobs, references)
            except TypeError:
                unsent.append(Stranded(place, "patched", {}))
        checked: frozenset[tuple[str, str]] = frozenset()
        while names := workspace.state.reached(reach := snapshot.reach(references)) - checked:
            checked |= names
            for change in workspace.state.changes(names):
                try:
                    globals_[change.place] = sending.of_global(change, blobs, references)
                except TypeError:
                    found = stranded.of_global(
                        change, snapshot.sources, strict=not change.is_cached
                    )
                    unsent += [found] if found else []
        uses = reach.at_run_time
        for item in unsent:
            if stranded.is_used(item, uses):
                raise _refusal(_TRAINABLE, item, user)
        for maker, item in self._stranded:
            if stranded.is_used(item, uses) and not stranded.can_make_up(item, uses):
                raise _refusal(maker, item, user)
        changed = process_state.changes(self._settings, process_state.capture())
        changed.pop("torch.threads", None)  # The stage's resources decide it.
        settings = {k: v for k, v in changed.items() if k[0] != "$" or k[1:] in self._assigned}
        return sending.State(modules, globals_, patches, settings, self.generators.chosen())

    def repeat(
        self,
        stage: str,
        references: Iterable[str],
        arguments: BoundArguments,
        effects: dict[str, Any],
        open_blob: Callable[[str], Blob[Any]],
    ) -> list[Any]:
        """Give this process a stage's effects. Raise `TypeError` if any code misses a change.

        If the stage returned a global or a part of its arguments, return a list of that object.
        """
        uses = self._workspace.snapshot.reach(references).at_run_time
        self._check_stranded(stage, uses, effects)
        objects = []
        if effects.keys() & {"arguments", "globals", "returned"}:
            objects = in_place.objects_in(list(arguments.arguments.values()))
            self._check_aliases(stage, uses, objects, effects)
        if changed := effects.get("arguments"):
            self._change_arguments(stage, arguments, objects, changed, open_blob)
        settings, changed = effects.get("settings", {}), effects.get("globals", {})
        process_state.apply(settings)
        self._assigned.update(name[1:] for name in settings if name[0] == "$")
        sending.receive(changed, effects.get("patches", {}), self._workspace.libraries, open_blob)
        self.generators.take(effects.get("generators", {}))
        if (returned := effects.get("returned")) is None:
            return []
        return [objects[returned] if isinstance(returned, int) else pkgutil.resolve_name(returned)]

    def _check_stranded(self, stage: str, uses: Uses, effects: dict[str, Any]) -> None:
        left = [Stranded(*item) for item in effects.get("stranded", ())]
        for maker, item in self._stranded:
            if stranded.is_used(item, uses) and not stranded.agrees(item, left):
                raise _refusal(maker, item, f"stage {stage}")
        for item in left:
            own = self._own_uses()
            is_cache = item.kind == "filled" and stranded.can_make_up(item, own)
            if stranded.is_used(item, own) and not is_cache:
                raise _refusal(f"stage {stage}", item, _TRAINABLE)
            if all(item != known for _, known in self._stranded):
                self._stranded.append((f"stage {stage}", item))

    def _check_aliases(
        self, stage: str, uses: Uses, objects: list[Any], effects: dict[str, Any]
    ) -> None:
        """Refuse a change of an object that the stage had both as a global and an argument."""
        given = set(map(id, objects))
        changed = {id(objects[n]) for n, _ in effects.get("arguments", {}).get("changes", ())}
        places = {p for p, (how, _) in effects.get("globals", {}).items() if how == "contents"}
        for module, name in uses.names:
            value = getattr(self._workspace.modules.get(module), "__dict__", {}).get(name)
            if id(value) in changed or (id(value) in given and f"{module}:{name}" in places):
                raise TypeError(
                    f"stage {stage} has changed {module}.{name}, which it uses both as a global "
                    "and as an argument. It gets a separate copy of each, so use only one of them."
                )

    def _change_arguments(
        self,
        stage: str,
        arguments: BoundArguments,
        objects: list[Any],
        changed: dict[str, Any],
        open_blob: Callable[[str], Blob[Any]],
    ) -> None:
        try:
            in_place.repeat(changed["changes"], objects, open_blob)
            encoded = {name: codec.encode(value) for name, value in arguments.arguments.items()}
            if self._workspace.locations.digest(encoded) != changed["digest"]:
                raise TypeError("they are read-only, or share their memory")
        except TypeError as error:
            raise TypeError(
                f"stage {stage} has changed its arguments in place, and that can't be repeated "
                f"in the trainable: {error}. Make the stage change a copy, and return it."
            ) from None

    @property
    def _assigned(self) -> set[str]:
        return self._block.recording.trace.assigned

    def _own_uses(self) -> Uses:
        """Return what the trainable uses, apart from what its stages do."""
        stages = (s for m in self._workspace.modules.values() for s in vars(m).get(STAGES, ()))
        left_out = {f"-{stage.place.module}:{stage.place.line}" for stage in stages}
        return self._workspace.snapshot.reach(self._references | left_out).at_run_time


def _refusal(maker: str, item: Stranded, user: str) -> TypeError:
    if item.kind == "patched":
        cause = f"{maker} has patched {item.name}, which {user} may use"
        remedy = "Patch it at the top level of a module, or assign a function defined there."
    else:
        cause = f"{maker} has changed {item.name}, which {user} uses"
        remedy = (
            "Pass what differs as an argument or a result instead. If it is a loaded model, get "
            "it from a @keep_loaded function."
        )
    return TypeError(
        f"{cause}. They run in different processes, and this change can't be sent. {remedy}"
    )
