"""Runs a trial's or a stage's code in a workspace, and works out what it has used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trialtree.dependencies import libraries
from trialtree.dependencies.inputs import Checker, merge
from trialtree.dependencies.reach import Reach
from trialtree.dependencies.recording import Recording, Used, recording, still_current, used
from trialtree.isolation import generators
from trialtree.isolation.workspace import Workspace


@dataclass
class Observed:
    """A block of running code, of which `reach` is the part that its key already covers."""

    workspace: Workspace
    reach: Reach
    recording: Recording
    checker: Checker

    def used(self) -> Used:
        """Return what the code, and the import of the project before it, have used so far."""
        workspace, snapshot, checker = self.workspace, self.workspace.snapshot, self.checker
        result = used(self.recording.events(), self.recording.environment, checker)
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
        return result

    def load(self, function: Callable[[], Any], slot: dict[str, Any]) -> Any:
        """Return the value that `slot` remembers if its inputs are the same, or else load it."""
        if "events" not in slot or not self._holds(slot):
            slot.clear()
            try:
                with generators.aside(), recording() as loading:
                    slot["value"] = function()
            finally:
                self.recording.replay(loading.events())
            slot["events"], slot["environment"] = loading.events(), loading.environment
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
        prefixes = tuple(event[1] for event in slot["events"] if event[0].startswith("variable"))
        then, now = slot["environment"], self.checker.environment
        same = all(then.get(n) == now.get(n) for n in {*then, *now} if n.startswith(prefixes))
        return same and still_current(slot["events"], self.checker)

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


@contextmanager
def observed(workspace: Workspace, reach: Reach, checker: Checker) -> Iterator[Observed]:
    """Record a block in a workspace that has been entered and reset."""
    with recording() as current:
        block = Observed(workspace, reach, current, checker)
        try:
            yield block
        finally:
            block.release()
