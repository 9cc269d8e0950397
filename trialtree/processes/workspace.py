"""The project's modules, imported from a snapshot and kept apart from the rest of the process."""

import gc
import importlib
import importlib.util
import linecache
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from trialtree.core.stage import STAGES
from trialtree.processes import generators, process_state
from trialtree.processes.library_state import LibraryState, Patches
from trialtree.processes.module_state import ModuleState, Name
from trialtree.processes.project_files import ProjectFiles
from trialtree.reuse import recording, supervision
from trialtree.reuse.inputs import Checker
from trialtree.reuse.snapshot import Source
from trialtree.reuse.startup import trialtree_tracer as tracer
from trialtree.reuse.used import Used, file_reads, still_current, used
from trialtree.values.function import find

_entered: list["Workspace"] = []


class CannotReset(Exception):
    """The project can't be imported a second time in this process."""


class Workspace:
    """One copy of the project's modules, with the settings that their import has made.

    Libraries are imported once for the whole process. The project is imported again whenever code
    has changed its globals, so that no trial or stage finds the state of an earlier one.
    """

    def __init__(self, project: ProjectFiles, seed: int | None = None) -> None:
        """`seed` seeds the global generators, unless the project's import does.

        If it is None, they are as unpredictable as in a new process.
        """
        self.project, self.snapshot, self._seed = project, project.snapshot, seed
        self.modules: dict[str, ModuleType] = {}
        self.state = ModuleState(self.modules)
        self.libraries = LibraryState(self.snapshot)
        self._patches: Patches = {}
        """What the import of the trainable's module has patched."""
        self.imported_patches: Patches = {}
        """The same, with what later imports have patched since the last `reset`."""
        self.seeded: generators.States = {}
        """The states of the generators that the import has seeded."""
        self.executed: list[str] = []
        """The modules that have been imported since the last `reset`, in order."""
        self.touched = False
        """Whether code has run since then that `release` was not told about."""
        self.import_events: list[recording.Event] = []
        """What the import of the trainable's module has read."""
        self.installed: dict[str, str] = {}
        """The inputs for the libraries that the project's code has loaded in this process."""
        self.implied: dict[tuple[object, ...], dict[str, str]] = {}
        """The inputs that follow from some code alone, which `Observed` works out once."""
        self._loaded: dict[str, str] = {}
        self._import_reads: list[tuple[str, list[int] | None]] = []
        self._imported: recording.Recording | None = None
        self._settings: process_state.State = {}
        self._generators: dict[str, object] = {}
        self._outer: process_state.State = {}
        self._used_on_import: Used | None = None
        self._imports, self._stale, self._depth = 0, True, 0
        self._tried: set[str] = set()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make these the project's modules for the block, and undo all settings afterwards."""
        if _entered[-1:] == [self]:
            yield
            return
        tops = {name.partition(".")[0] for name in list(self.snapshot.sources)}
        prefixes = tuple(f"{top}." for top in tops)
        loaded = list(sys.modules) if tops & sys.modules.keys() else []
        names = [name for name in loaded if name in tops or name.startswith(prefixes)]
        hidden = {name: sys.modules.pop(name) for name in names}
        finders = [finder for finder in sys.meta_path if isinstance(finder, Workspace)]
        sys.meta_path[:] = [self, *(f for f in sys.meta_path if f not in finders)]
        sys.modules.update(self.modules)
        streams, settings = (sys.stdout, sys.stderr), process_state.capture()
        # Within another workspace, leave out the settings that were made there. The number of
        # threads is not one of them, because the caller has set it for this workspace.
        threads = {"torch.threads": settings["torch.threads"]}
        self._outer = _entered[0]._outer | threads if _entered else settings
        _entered.append(self)
        try:
            process_state.apply(process_state.changes(settings, self._outer) | self._settings)
            outer = _entered[-2].libraries if _entered[1:] else None
            with self.libraries.in_force(self._patches, outer):
                yield
        finally:
            _entered.pop()
            sys.stdout, sys.stderr = streams
            process_state.restore(settings)
            self._remove_modules()
            sys.modules.update(hidden)
            sys.meta_path[:] = [*finders, *(f for f in sys.meta_path if f is not self)]

    def reset(self) -> None:
        """Put the entered workspace in the state that importing the trainable's module gives."""
        if self.libraries.is_spoiled:
            raise CannotReset("it has changed a library's class")
        if self.touched and not self._stale:
            self.release(self.state.names(self.modules))
        self.touched = False
        was_unseen = self._imported and not self._imported.is_supervised
        if (
            self._stale
            or (was_unseen and supervision.order("ping"))
            or not still_current(self._import_reads)
        ):
            self._import()
        self.executed = []
        self.imported_patches = dict(self._patches)
        if self.libraries.since(self._patches):
            self.libraries.undo()
            self.libraries.apply(self._patches)
        if self._seed is None:
            generators.seed(None)
        else:
            generators.restore(self._generators)

    @property
    def has_stages(self) -> bool:
        """Whether the modules that have been imported define any stage, as steps always do."""
        return self.project.runs_steps or any(vars(m).get(STAGES) for m in self.modules.values())

    def used_on_import(self) -> Used:
        """Return what importing the trainable's module has used."""
        if self._used_on_import is None:
            assert self._imported
            self._used_on_import = used(self._imported, self.checker())
        return self._used_on_import

    def release(self, names: Iterable[Name]) -> None:
        """Note that code which can reach these globals has run, and may have changed them."""
        changed = any(self.state.changed(names, if_unsure=True))
        self._stale |= changed or not self.state.clear_caches()

    def invalidate(self) -> None:
        """Make the next `reset` import the project again."""
        self._stale = True

    def adopt(self, texts: Mapping[str, Mapping[str, str]]) -> None:
        """Run these texts of modules from the next `reset` on."""
        self._stale |= self.snapshot.adopt(texts)

    def checker(self, retired: Iterable[str] = ()) -> Checker:
        """Return a checker of inputs. The workspace must have been entered and reset."""
        parts = self.locations, self.snapshot, self.project.variables, self.project.tree
        return Checker(*parts, retired=frozenset(retired), loaded=self._loaded)

    def preload(self, libraries: Iterable[str]) -> None:
        """Import libraries now, so that no stage's time or random numbers include an import."""
        if missing := sorted(
            n for n in libraries if n not in sys.modules and n not in self._tried
        ):
            self._tried.update(missing)
            gc.disable()  # Collection would take a sixth of the time, and free almost nothing.
            try:
                with supervision.probes_unseen():
                    for name in missing:
                        # An optional import may fail. A required one fails again in the stage.
                        with suppress(Exception), generators.aside():
                            pkgutil.resolve_name(name)  # A library may import a name lazily.
            finally:
                gc.enable()
        self.libraries.extend()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Return the import spec of a project module, or None for any other module."""
        if (source := self.snapshot.source(name, path)) is None:
            return None
        if not source.path:  # The folder of a stored package may no longer exist.
            spec = PathFinder.find_spec(name, path)
            folders = list(spec.submodule_search_locations or ()) if spec else []
            spec = ModuleSpec(name, _Loader(self, name, source), is_package=True)
            spec.submodule_search_locations = folders
            return spec
        loader = _Loader(self, name, source)
        return importlib.util.spec_from_file_location(name, source.path, loader=loader)

    def execute(self, module: ModuleType, name: str, code: CodeType) -> None:
        """Run a module's code, and note whether it may stay imported for later stages."""
        self.modules[name] = module
        with self._late_import(name) if not self._depth else nullcontext():
            self._depth += 1
            try:
                with self.state.cached.watching():
                    exec(code, vars(module))
            except BaseException:
                del self.modules[name]
                raise
            finally:
                self._depth -= 1
            self.modules[name] = sys.modules.get(name, module)
            self.executed.append(name)

    @contextmanager
    def _late_import(self, name: str) -> Iterator[None]:
        """Watch an import that a running trial or stage makes.

        If it has any effect or input, it must happen again in each later one that makes it.
        """
        state, first, outer = self.state, len(self.executed), recording.current()
        snapshot, earlier = self.snapshot, state.names(self.modules)
        effects = any(
            map(snapshot.has_effects, snapshot.add(name)[0] - self.modules.keys() | {name})
        )
        changed = set(state.changed(earlier, if_unsure=False)) if effects else set()
        settings, states = process_state.capture(), generators.capture()
        patches = self.libraries.patches()
        stale, self._stale = self._stale, True  # It stays so if the import fails.
        try:
            with recording.recording(self.locations, outer.options.key if outer else "") as late:
                yield
        finally:
            if outer:
                outer.replay(late.events())
                outer.trace.assigned |= late.trace.assigned
        if effects:
            altered = set(state.changed(earlier, if_unsure=False)) - changed
            state.accept(altered)
            settings = process_state.changes(settings, process_state.capture())
            own = [k for k in settings if not k.startswith("$") or k[1:] in late.trace.assigned]
            drew, patches = states != generators.capture(), self.libraries.since(patches)
            self.imported_patches |= patches
            # A trial passes such modules on to its stages, so every trial must see the import.
            stale |= bool(altered or own or patches) or drew or self._seed is None
        looked_up = any(event[0] in ("variable", "import", "declared") for event in late.events())
        self._stale = stale or looked_up or bool(file_reads(late.events(), self.locations))
        for module in self.executed[first:]:
            state.save(module)

    def _import(self) -> None:
        if self._imports and self.snapshot.reach(()).patches:
            raise CannotReset("its import changes a library")
        self.libraries.undo()
        process_state.restore(self._outer)
        if self.project.runs_steps:
            os.chdir(self.project.folder)
        self._remove_modules()
        self.modules.clear()
        self.state, self.executed = ModuleState(self.modules), []
        self._imports += 1
        self._depth += 1
        generators.seed(self._seed)
        try:
            block = recording.recording(
                self.project.locations(), of_program=self.project.runs_steps
            )
            with block as imported, generators.Watch() as watch:
                find(self.snapshot.root)
        except Exception as error:
            if self._imports > 1:  # For example, a library refuses a second registration.
                raise CannotReset(str(error)) from error
            self._imports = 0
            raise
        finally:
            self._depth -= 1
        if not self.snapshot.imported:
            self.snapshot.settle(self.executed)
        root = self.snapshot.root
        imported.events()[:] = [event for event in imported.events() if event != ["import", root]]
        self.import_events, self._imported = imported.events(), imported
        self.locations, self._used_on_import = self.project.locations(), None
        self._import_reads = file_reads(self.import_events, self.locations)
        self._settings = process_state.changes(self._outer, process_state.capture())
        self._generators, self.seeded = generators.capture(), watch.chosen()
        self._patches = self.libraries.patches()
        for name in self.modules:
            self.state.save(name)
        self._stale = False

    def _remove_modules(self) -> None:
        for name in self.modules:
            sys.modules.pop(name, None)


class _Loader(SourceFileLoader):
    """A loader that runs the snapshot's text instead of the file's."""

    def __init__(self, workspace: Workspace, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self._execute, self._text = workspace.execute, source.text

    def get_source(self, fullname: str | None) -> str:
        return self._text

    def get_code(self, fullname: str | None) -> CodeType:
        # Tracebacks and `inspect` read source through linecache, which never reloads
        # an entry that has no modification time.
        lines = self._text.splitlines(True)
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)
        tracer.served.add(self.path)
        return _compiled(self._text, self.path)

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module, self.name, self.get_code(self.name))


@lru_cache(maxsize=4096)
def _compiled(text: str, path: str) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)
