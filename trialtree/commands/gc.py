"""The `gc` command."""

import sys
from functools import partial

import typer

from trialtree.commands.requests import Answer, GcRequest
from trialtree.core.console import size
from trialtree.errors import InputError
from trialtree.steps.trainer_checkpoints import spare_blobs
from trialtree.steps.unfinished import salvage
from trialtree.store.gc import survey
from trialtree.store.leases import live_leases


def gc(request: GcRequest) -> Answer:
    """List the files that no result needs, and delete them if the user agrees."""

    def refuse_if_in_use() -> None:
        if leases := live_leases(store):
            raise InputError(
                f"process {leases[0].pid} on {leases[0].host} is using {store.uri}. Wait for it "
                "to end, then run gc again."
            )

    store = request.open_store()
    refuse_if_in_use()
    salvage(store, is_idle=True)
    sweeps_before = store.sweeps()
    garbage = survey(
        store,
        models=request.models,
        results=request.results,
        unfinished=request.unfinished,
        spare=partial(spare_blobs, store),
    )
    sizes = {kind: sum(entry.size for entry in found) for kind, found in garbage.files.items()}
    lines = [f"In {store.uri}:"] + [
        f"  {kind.replace('_', ' '):22}{size(sizes[kind]):>8} in {len(found):,} files"
        for kind, found in garbage.files.items()
        if found
    ]
    if kept := garbage.kept_for_unfinished:
        lines.append(
            f"  {size(kept)} is kept so that unfinished sweeps can resume. Give --unfinished to "
            "delete it too."
        )
    screen = sys.stderr if request.as_json else sys.stdout
    print("\n".join(lines), file=screen)
    deleted = False
    if not any(garbage.files.values()) and not garbage.without_model:
        outcome = "Nothing to free."
    elif request.yes or (sys.stdin.isatty() and typer.confirm("Delete these files?", err=True)):
        refuse_if_in_use()
        if store.sweeps() != sweeps_before:
            raise InputError("a sweep has run since these files were listed. Run gc again.")
        garbage.delete(store)
        deleted = True
        outcome = f"Freed {size(sum(sizes.values()))}."
    else:
        outcome = f"Nothing was deleted. Give --yes to free {size(sum(sizes.values()))}."
    print(outcome, file=screen)
    return Answer(data={"bytes": sizes, "kept_for_unfinished": kept, "deleted": deleted})
