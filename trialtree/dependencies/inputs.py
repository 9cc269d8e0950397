"""Checks whether the inputs that a result was computed from are still the same.

A result's inputs map `KIND NAME` to a hash. The kinds are `file`, `folder` (all its files),
`listing` (its names), `module`, `library`, `installed` (a library that a program has loaded),
`variable`, `variables` (all with a prefix), `generator` (a global random generator) and
`location` (the result spells out the project's folder).
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from trialtree.core import codec
from trialtree.dependencies import file_hashes, installed
from trialtree.dependencies.locations import Locations
from trialtree.dependencies.snapshot import CodeSnapshot, source_digest
from trialtree.store.records import StageRecord, TrialRecord

R = TypeVar("R", StageRecord, TrialRecord)

PATH_KINDS = ("file", "folder", "listing", "module")
UNSTABLE = "changed while it was in use"
"""The value of an input that had several. It equals no later value."""
EARLIER_RELEASE = "release earlier"
"""The change that outdates every record that does not say how its inputs were found."""
_NOT_AN_INPUT = re.compile(
    r"(LOCAL_|GROUP_|NODE_|ROLE_|CROSS_)?(RANK|WORLD_SIZE)|LOCAL_SIZE|MASTER_(ADDR|PORT)"
    r"|(SLURMD?|SBATCH|SRUN|PBS|LSB|OMPI|PMIX?|RAY|TUNE|TORCHELASTIC|NCCL|GLOO|KUBERNETES|SSH"
    r"|TRIALTREE|MLFLOW|AWS|XDG|PYTEST)_.*|JOB_ID|CUDA_VISIBLE_DEVICES|(OMP|MKL|OPENBLAS)_NUM_THREADS"
    r"|PYTHON(PATH|HASHSEED|UNBUFFERED|USERBASE)|TOKENIZERS_PARALLELISM|HF_HUB_DISABLE_TELEMETRY"
    r"|(LD_LIBRARY_)?PATH|HOME|HOSTNAME|(OLD)?PWD|TMPDIR|TERM|COLUMNS|LINES|HF_HOME|.*_CACHE(_DIR)?"
    r"|(.*_)?(SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|SECRET|PRIVATE)_?KEY(_ID)?)"
    r"|(?!(.*_)?(PAD|EOS|BOS|SEP|MASK|UNK|CLS|STOP|START|END|SPECIAL)_)(.*_)?TOKEN"
)
"""The variables that a launcher or trialtree sets, the locations of caches, and credentials."""


def is_input_variable(name: str) -> bool:
    """Return whether an environment variable can be an input."""
    return not _NOT_AN_INPUT.fullmatch(name)


def merge(inputs: dict[str, str], more: Mapping[str, str]) -> None:
    """Add `more` to `inputs`. An input that has two values becomes `UNSTABLE`."""
    for name, value in more.items():
        inputs[name] = value if inputs.get(name, value) == value else UNSTABLE


@dataclass
class Found(Generic[R]):
    """The outcome of a lookup."""

    key: str
    record: R | None
    passed: list[str]
    """The keys of the earlier results that no longer hold."""
    changes: list[str]
    """Why the last of those does not."""


@dataclass
class Checker:
    """Computes the current values of inputs. Use it within the project's `Workspace`."""

    locations: Locations
    snapshot: CodeSnapshot
    retired: Collection[str] = ()
    """The keys of the stages that `--rerun` has replaced."""
    remembered: dict[str, str] | None = None
    """The values computed so far, if nothing can change them while this checker is used."""
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    generators: Mapping[str, object] = field(default_factory=dict)
    """The states of the global random generators that the trial has seeded."""

    def value(self, entry: str) -> str:
        """Return the current value of an input."""
        if self.remembered is None:
            return self._compute(entry)
        if entry not in self.remembered:
            self.remembered[entry] = self._compute(entry)
        return self.remembered[entry]

    def changed(self, inputs: Mapping[str, str] | None) -> dict[str, str]:
        """Return the current value of each input that differs from its recorded value."""
        current = ((entry, old, self.value(entry)) for entry, old in (inputs or {}).items())
        return {entry: now for entry, old, now in current if now != old}

    def outdated(self, record: StageRecord | TrialRecord) -> dict[str, str]:
        """Return what has changed since a record was written, which is nothing if it holds."""
        if not record.observed:
            return {EARLIER_RELEASE: ""}
        uses = record.stages if isinstance(record, TrialRecord) else ()
        rerun = {f"rerun {use.label}": use.key for use in uses if use.key in self.retired}
        return self.changed(record.inputs) | rerun

    def follow(self, key: str, read: Callable[[str], R | None]) -> Found[R]:
        """Find the result for the current inputs, or the key to store it under.

        The first result for some code and arguments is stored under `key`. If its inputs have
        changed, the next key is a hash of that key and their new values. So every version of the
        inputs keeps its own result, and is found again if they change back.
        """
        changed: dict[str, str] = {}
        passed: list[str] = []
        while True:
            if key in self.retired:
                changed = {"rerun it": ""}
            elif (record := read(key)) and (outdated := self.outdated(record)):
                changed = outdated
            else:
                return Found(key, record, passed, [self.explain(entry) for entry in changed])
            passed.append(key)
            key = codec.digest([key, changed])[: len(key)]

    def explain(self, entry: str) -> str:
        """Describe the change of an input, in the words of a plan."""
        kind, name = entry.split(" ", 1)
        if kind in ("variable", "variables"):
            return f"the environment variable {name}{'*' if kind == 'variables' else ''} changed"
        if kind in ("library", "installed"):
            return f"the library {name} changed"
        if entry == EARLIER_RELEASE:
            return "an earlier release stored it, without recording all its inputs"
        if kind == "generator":
            return f"the random generator of {name} was seeded differently"
        if kind == "rerun":
            return f"--rerun asked for {name} to run again"
        if kind == "location":
            return "the project has moved, and the result holds one of its paths"
        noun = {"listing": "list of files in", "module": "code in"}.get(kind, kind)
        return f"the {noun} {self.locations.shown(name)} changed"

    def _compute(self, entry: str) -> str:
        kind, name = entry.split(" ", 1)
        if kind == "generator":
            return codec.digest(self.generators.get(name))[:32]
        if kind == "location":
            return codec.digest(self.locations.roots[name])[:32]
        if kind == "library":
            return codec.digest(self.snapshot.libraries([name]))[:32]
        if kind == "installed":
            return installed.version(name)
        if kind == "variable":
            return codec.digest([name, self.environment.get(name)])[:32]
        if kind == "variables":
            names = sorted(n for n in self.environment if n.startswith(name))
            return codec.digest([(n, self.environment[n]) for n in names if is_input_variable(n)])
        values = (self.of_path(kind, path) for path in self.locations.paths(name))
        return " or ".join(dict.fromkeys(values))

    def of_path(self, kind: str, path: str) -> str:
        """Return the value of an input of this kind at one absolute path."""
        if kind == "folder":
            return file_hashes.of_tree(path, self.locations.own)
        if kind == "listing":
            return file_hashes.of_listing(path, self.locations.own)
        if kind == "module":  # A sweep runs its snapshot, whatever the file holds by now.
            sources = list(self.snapshot.sources.values())
            return next((s.digest for s in sources if s.path == path), None) or source_digest(path)
        return file_hashes.of_file(path)
