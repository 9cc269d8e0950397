"""Runs a trial's or a stage's code in a workspace, and works out what it has used."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trialtree.processes import generators
from trialtree.processes.workspace import Workspace
from trialtree.reuse import installed, libraries, supervision
from trialtree.reuse.inputs import Checker, merge
from trialtree.reuse.reach import Reach
from trialtree.reuse.recording import Recording, recording
from trialtree.reuse.used import Used, file_reads, still_current, used


@dataclass
class Observed:
    """A block of running code, of which `reach` is the part that its key already covers."""

    workspace: Workspace
    reach: Reach
    recording: Recording
    checker: Checker

    def given(self, texts: Iterable[str]) -> None:
        """Note the texts in the code's arguments. A step notes those of its command instead."""
        if not self.workspace.project.runs_steps:
            self.recording.texts.update(texts)

    def used(self) -> Used:
        """Return what the code, and the import of the project before it, have used so far."""
        with supervision.paused():
            result = used(self.recording, self.checker)
            if self.workspace.project.runs_steps:
                merge(result.inputs, result.libraries)
            else:
                self._add_code(result)
        return result

    def _add_code(self, result: Used) -> None:
        """Add what follows from code that runs in this process, which may be loaded already."""
        workspace, snapshot, checker = self.workspace, self.workspace.snapshot, self.checker
        on_import = workspace.used_on_import()
        merge(result.inputs, on_import.inputs)
        result.sources |= on_import.sources
        modules, others = self._found_at_run_time(result.imports | on_import.imports)
        result.sources |= snapshot.texts(modules)
        for source in (snapshot.sources[name] for name in sorted(modules)):
            if source.path:
                result.inputs[f"module {checker.locations.name(source.path)}"] = source.digest
        for top in libraries.computing(others):
            result.inputs[f"library {top}"] = checker.value(f"library {top}")
        workspace.installed |= on_import.libraries | result.libraries
        known = (self.reach.loaded, self.reach.libraries, frozenset(modules), frozenset(others))
        key = (*known, len(sys.modules), len(workspace.installed))
        if key not in workspace.implied:
            workspace.implied[key] = self._implied(modules, others)
        result.inputs |= workspace.implied[key]
        result.inputs |= {entry: checker.value(entry) for entry in result.libraries}

    def _implied(self, modules: set[str], others: set[str]) -> dict[str, str]:
        """Return the libraries that the code may compute with, and the variables that it names."""
        snapshot, variables = self.workspace.snapshot, self.checker.variables
        own = installed.required_by({*self.reach.libraries, *others})
        # A library that no requirement explains may be one that any stage needs.
        explained = installed.required_by(snapshot.add(snapshot.root)[1]) - own
        entries = self.workspace.installed.keys() - {f"installed {name}" for name in explained}
        entries |= {f"installed {name}" for name in own}
        texts = (snapshot.sources[name].text for name in {*self.reach.loaded, *modules})
        names = set().union(*(variables.named_in(text, is_python=True) for text in texts))
        return {e: self.checker.value(e) for e in (*sorted(entries), *variables.entries(names))}

    def load(self, function: Callable[[], Any], slot: dict[str, Any]) -> Any:
        """Return the value that `slot` remembers if its inputs are the same, or else load it."""
        if "events" not in slot or not self._holds(slot):
            slot.clear()
            try:
                locations, key = self.checker.locations, self.recording.options.key
                with generators.aside(), recording(locations, key) as loading:
                    slot["value"] = function()
            finally:
                self.recording.replay(loading.events())
            slot["events"] = loading.events()
            slot["reads"] = file_reads(loading.events(), self.checker.locations)
            slot["environment"] = _values(loading.events())
        else:
            self.recording.replay(slot["events"])
        return slot["value"]

    def release(self) -> None:
        """Tell the workspace which globals the code may have changed."""
        workspace, events = self.workspace, self.recording.events()
        imports = {
            event[1] for event in (*events, *workspace.import_events) if event[0] == "import"
        }
        modules, _ = self._found_at_run_time(imports)
        if not self.reach.loaded.issuperset(workspace.executed):
            workspace.invalidate()  # Otherwise the next use of such a module would not be seen.
        workspace.release([*self.reach.names, *workspace.state.names(modules)])

    def _holds(self, slot: dict[str, Any]) -> bool:
        return slot["environment"] == _values(slot["events"]) and still_current(slot["reads"])

    def _found_at_run_time(self, imports: set[str]) -> tuple[set[str], set[str]]:
        """Return the project modules and the libraries that the analysis could not foresee."""
        snapshot = self.workspace.snapshot
        modules = set(self.workspace.executed) - self.reach.loaded
        looked_up = (reference.partition(":") for reference in imports)
        roots = {m for m, _, name in looked_up if (m, name.split(".")[0]) not in self.reach.names}
        others: set[str] = set()
        for root in roots | modules:
            own, external = snapshot.add(root)
            modules, others = modules | own, others | external
        return modules, others - modules


def _values(events: list[list[Any]]) -> dict[str, str]:
    """Return the variables that the events have looked up, as they are now."""
    names = {event[1] for event in events if event[0] == "variable"}
    return {name: value for name, value in os.environ.items() if name in names}


@contextmanager
def observed(
    workspace: Workspace, reach: Reach, checker: Checker, key: str = ""
) -> Iterator[Observed]:
    """Record a block in a workspace that has been entered and reset. `key` is a stage's."""
    with recording(checker.locations, key, of_program=workspace.project.runs_steps) as current:
        block = Observed(workspace, reach, current, checker)
        try:
            yield block
        finally:
            block.release()
