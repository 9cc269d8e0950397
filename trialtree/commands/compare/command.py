"""Carries out `trialtree compare`."""

import difflib
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trialtree import sites
from trialtree.commands.compare import history, measure
from trialtree.commands.compare.referee import IDENTICAL, Referee
from trialtree.commands.compare.side import Side, Stopped
from trialtree.commands.plans import plan_of
from trialtree.commands.requests import Answer, CompareRequest, SweepChoice
from trialtree.commands.setting import Setting, opened
from trialtree.core import redaction, splits
from trialtree.errors import InputError
from trialtree.planning.plan import Plan
from trialtree.report.numbers import listed
from trialtree.reuse import file_hashes, revision
from trialtree.reuse.locations import is_below
from trialtree.reuse.tree import SCRIPTS, SETTINGS
from trialtree.store.records import Cost, Try
from trialtree.tracking import tries as tracked
from trialtree.tracking.client import embedded_uri

MAX_DIFF_BYTES = 200_000
"""The size above which a diff only says that a file has changed."""


def compare(request: CompareRequest) -> Answer:
    """Judge the working tree against a revision, or list the earlier tries."""
    name = Path(request.name).stem
    if request.history:
        store = request.open_store()
        return history.of_series(request, store.tries(store.series(name)))
    with opened(request) as setting:
        choice = SweepChoice.within(request)
        new = setting.plan(choice)
        tries = setting.store.tries(series := setting.store.series(name))
        against = _first_version(tries, request) if request.final else request.against or "HEAD"
        old = plan_of(replace(choice, code=against))
        if request.debug and old.group_spec.variables() != new.group_spec.variables():
            raise InputError("the edit changes `resources`, so leave out --debug.")
        measure.check_scoring(old.sweep.spec, new.sweep.spec)
        base = old.snapshot.revision
        entry = Try(series, name, base.commit, _diff(base), is_final=request.final)
        note = _untracked(old)
        if note and not base.files:
            raise InputError(f"git sees no edit. {note} Commit them before you edit them.")
        if all(map(_is_comment_only, base.files.items())):
            entry.verdict, entry.effect, _, entry.reason = IDENTICAL
            entry.interval = [0.0, 0.0]
            return history.of_try(entry, Cost(), False, note)
        referee = _referee(old, new, entry, setting)
        with suppress(Stopped):
            _judge(referee, old, new, request, tries)
        if referee.entry.verdict and not referee.entry.run_id:
            uri = request.tracking_uri or embedded_uri(setting.databases)
            referee.entry.run_id = tracked.add(referee.entry, uri, setting.databases)
            referee.save()
    cost = referee.old.cost + referee.new.cost
    answer = history.of_try(referee.entry, cost, referee.is_repeat, note)
    assert answer.data
    answer.data["stopped_by"] = setting.stopped_by
    if setting.stopped_by:
        remarks = f"Stopped by {setting.stopped_by}. Run the same command again to resume."
        return replace(answer, remarks=remarks, status=setting.status)
    return answer


def _referee(old: Plan, new: Plan, entry: Try, setting: Setting) -> Referee:
    before = Side.of(f"commit {entry.against[:7]}", old, setting, with_test=entry.is_final)
    after = Side.of("the working tree", new, setting, with_test=entry.is_final)
    if before.grid != after.grid:
        raise InputError(
            "the edit changes the grid, over which scores are averaged, so the two sides would "
            "not be comparable. Commit that change by itself first, or use --only."
        )
    entry.sweep_ids = [before.plan.id, after.plan.id]
    return Referee(before, after, entry, setting.store)


def _judge(
    referee: Referee, old: Plan, new: Plan, request: CompareRequest, tries: list[Try]
) -> None:
    """Choose the metric from a run of the old code, and reach the verdict."""
    entry, seed = referee.entry, referee.first_run()
    names = list(referee.old.records(seed)[0].metrics)
    specs = old.sweep.spec, new.sweep.spec
    judged_by = [each.metric for each in tries if entry.is_final and not each.is_final]
    given = request.metric or next(reversed(judged_by), None)
    entry.metric, entry.sign = measure.chosen(*specs, names, given)
    if entry.is_final:
        if not (on_test := splits.counterpart(entry.metric, names)):
            raise InputError(f"--final needs {entry.metric} on test data, which no run gives.")
        entry.metric = on_test
        looked = next((each for each in tries if each.is_final and each.seeds), None)
        if looked and not referee.recall():
            raise InputError(
                f"try {looked.number} has used the test data, for other code. A second look would "
                "make them validation data. For a new series, give the sweep file another name."
            )
    referee.judge()


def _first_version(tries: list[Try], request: CompareRequest) -> str:
    if not tries:
        raise InputError(f"no edit of {request.name} has been judged, so it has no first version.")
    first = tries[0].against
    if request.against and sites.current().revision(request.name, request.against).commit != first:
        raise InputError(f"--final tests against the series' first version, {first[:7]}.")
    return first


def _is_comment_only(item: tuple[str, revision.File | None]) -> bool:
    path, file = item
    is_script = file is not None and path.endswith(".py")
    return bool(
        file and is_script and file_hashes.of_code(file.data) == file_hashes.of_script(path)
    )


def _diff(base: revision.Revision) -> str:
    """Return the edit as a unified diff, without any credential."""
    lines: list[str] = []
    for path, file in sorted(base.files.items()):
        name, before, after = os.path.relpath(path), file.data if file else b"", b""
        with suppress(OSError), open(path, "rb") as opened_file:
            after = opened_file.read(MAX_DIFF_BYTES + 1)
        is_text = max(len(before), len(after)) <= MAX_DIFF_BYTES and b"\0" not in before + after
        if not is_text or redaction.is_key_file(path):
            lines.append(f"{name} has changed.")
        else:
            # The signs of a diff would hide a key of several lines from the masking.
            texts = (redaction.masked(data.decode(errors="replace")) for data in (before, after))
            old, new = map(str.splitlines, texts)
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
    return "\n".join(lines)


def _untracked(plan: Plan) -> str:
    """Return a sentence about the sweep's code and settings that git has no earlier version of."""
    sweep, steps = plan.sweep, plan.sweep.spec.all_steps.values()
    words = [
        word for step in steps for word in (*step.run, *(f.detail for f in step.config_files))
    ]
    paths = [sweep.path, *sweep.bases.values()]
    paths += [Path(source.path) for source in plan.snapshot.sources.values()]
    paths += [sweep.folder / word for word in words if word.endswith(SCRIPTS + SETTINGS)]
    with suppress(InputError):  # A job has no repository.
        root = revision.git(sweep.folder, "rev-parse", "--show-toplevel").rstrip("\n")
        real = (os.path.realpath(path) for path in paths if os.path.isfile(path))
        own = [path for path in real if is_below(path, root) and "-packages/" not in path]
        others = partial(revision.git, sweep.folder, "ls-files", "--others")
        found = others("--", *own) if own else ""
        # What a step imports is not known before it has run.
        found += others("--exclude-standard", "--", "*.py") if steps else ""
        if names := list(dict.fromkeys(found.splitlines())):
            return f"Git does not track {listed(names)}, so both sides use today's version."
    return ""
