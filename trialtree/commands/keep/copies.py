"""Stores copies of earlier results under today's keys. The earlier records stay as they are."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from trialtree.commands.keep.survey import Chain
from trialtree.commands.replay import Match, inputs_of, value_of
from trialtree.errors import DamageError, Signal
from trialtree.estimates import cache_misses
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.trial_runner import run_trial
from trialtree.reuse import coarse, supervision
from trialtree.reuse.inputs import EARLIER_RELEASE, Checker
from trialtree.reuse.snapshot import Source
from trialtree.store import logs
from trialtree.store.records import StageRecord, TrialRecord
from trialtree.values import codec
from trialtree.values.blob import Blob

TRAINABLE = ""
"""The name under which `Copier.seen` has the inputs of a trainable without stages."""


class _NotKept(Signal):
    """Ends a trial at a stage that would have to be computed, and leaves it without a record."""


class Copier:
    """Runs trials with copies of their earlier results in the place of computed stages."""

    def __init__(
        self, sweep_context: SweepContext, sweep_file: Path, seen: Mapping[str, Iterable[str]]
    ) -> None:
        """`seen` holds the inputs that a check has seen each stage use, by the stage's path."""
        self._sweep_context, self._store, self.seen = sweep_context, sweep_context.store, seen
        # Adding a seed or a claim to the sweep file must not outdate what was kept.
        self._coarse = partial(coarse.inputs, without=str(sweep_file))
        self._outdated: list[Match] = []
        self.stages: list[StageRecord] = []
        """The copies so far."""

    def keep(self, chain: Chain) -> TrialRecord | None:
        """Copy a trial's stages, and return the trial's new record if they complete it."""
        self._outdated = chain.outdated
        if chain.matches or not (chain.whole or chain.obstacle):
            with suppress(_NotKept):
                trial = chain.earlier.trial
                return run_trial(self._sweep_context, trial, self._copy_stage, lambda _: None)
        return self._copy_trial(chain) if chain.whole else None

    @supervision.paused()  # It runs within the trial, whose inputs its own reads are not.
    def _copy_stage(self, request: Request) -> None:
        if (match := next((m for m in self._outdated if m.answers(request)), None)) is None:
            raise _NotKept
        store, workspace, old = self._store, self._sweep_context.project.trials, match.record
        blobs: dict[str, Blob[Any]] = {}
        with workspace.entered():
            checker, result = workspace.checker(), old.result
            checker.generators = request.state.generators
            if old.inputs is None:  # The first release had another encoding.
                result = codec.encode(value_of(match.call, old, store), blobs)
            is_covered = bool(old.observed) and request.stage in self.seen
            inputs = _valued([*inputs_of(old.inputs), *self.seen.get(request.stage, ())], checker)
            if not is_covered:
                given = [*request.arguments.values(), *request.state.globals.values()]
                inputs |= self._coarse(checker, codec.strings(given))
            changes = _changes(match, checker)
        texts = request.texts | self._current_texts(old.sources)
        sources = [Blob(texts)] if texts else []
        record = replace(
            old,
            stage=request.stage,
            result=result,
            blobs=old.blobs | store.put_blobs([*blobs.values(), *sources]),
            recipe=request.recipe,
            inputs=inputs,
            sources=sources[0].name if sources else None,
            follows=request.follows,
            observed=old.observed if is_covered else "coarse",
            kept=list(dict.fromkeys([*old.kept, *changes])),
        )
        for part in logs.parts(store, logs.of_stage(match.key)):
            path = f"{logs.of_stage(request.key)}/{PurePosixPath(part.name).name}"
            store.files.write(path, logs.read(store, part), replace=True)
        store.commit_stage(request.key, record)
        self.stages.append(record)

    def _copy_trial(self, chain: Chain) -> TrialRecord:
        trial, old = chain.earlier.trial, chain.earlier.record
        workspace = self._sweep_context.project.trials
        # A pruned trial gives no number, and each change of its inputs would start a new study.
        is_covered = old.status == "pruned" or bool(old.observed and TRAINABLE in self.seen)
        with workspace.entered():
            checker = workspace.checker()
            seen = [entry for entries in self.seen.values() for entry in entries]
            inputs = _valued([*inputs_of(old.inputs), *seen], checker)
            if not is_covered:
                inputs |= self._coarse(checker, codec.strings([trial.config, trial.inputs]))
            changes = [checker.explain(entry) for entry in checker.outdated(old)]
        changes = changes or ["the code, its libraries or the hardware changed"]
        record = replace(
            old,
            inputs=inputs,
            observed=(is_covered and old.observed) or "coarse",
            kept=list(dict.fromkeys([*old.kept, *changes])),
        )
        self._store.commit_trial(trial.id, trial.version, record)
        return record

    def _current_texts(self, sources: str | None) -> dict[str, dict[str, str]]:
        """Return the modules and scripts that a stage found as it ran, as they are today."""
        texts: dict[str, dict[str, str]] = {}
        with suppress(DamageError):
            for name, source in (self._store.blob(sources).load() if sources else {}).items():
                with suppress(OSError, ValueError):
                    texts[name] = Source.read(source["path"]).stored()
        return texts


def _valued(entries: Iterable[str], checker: Checker) -> dict[str, str]:
    return {entry: checker.value(entry) for entry in entries}


def _changes(match: Match, checker: Checker) -> list[str]:
    """Describe what has changed since a stage was stored."""
    request, changes = match.call.request, match.changed_inputs
    if not match.record.observed:
        return [checker.explain(EARLIER_RELEASE), *changes]
    if match.key in request.follows or (changes and match.record.recipe == request.recipe):
        return changes
    return [cache_misses.explain(match.record.recipe, request.recipe), *changes]
