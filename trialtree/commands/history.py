"""The commands that revisit a stored sweep: `versions` and `source`."""

import time
from typing import Any

from trialtree.commands.export_source import unpack
from trialtree.commands.inference import new_folder
from trialtree.commands.requests import Answer, SourceRequest, VersionsRequest
from trialtree.report.document import Table, cells
from trialtree.report.formats import markdown
from trialtree.store.store import skipping_newer
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.titles import profile_of


def versions(request: VersionsRequest) -> Answer:
    """List the stored versions of a sweep."""
    store = request.open_store()
    name = StoredSweep.find(store, request.name).record.name
    rows, shown = [], []
    for record in store.versions(name):
        with skipping_newer():
            rows.append(_version_row(StoredSweep(store, record)))
            shown.append(rows[-1] | {"profile": profile_of(record) or "-"})
    header, lines = list(rows[0] if rows else ()), [cells(map(str, r.values())) for r in shown]
    table = Table("provenance", f"Versions of {name}", header, lines, len(header))
    return Answer(data={"versions": rows}, text=markdown.text([table] if rows else []))


def source(request: SourceRequest) -> Answer:
    """Write out the code and settings that a stored sweep ran with."""
    sweep = StoredSweep.find(request.open_store(), request.name, request.profile)
    with new_folder(request.output) as draft:
        unpack(sweep, draft)
    record = sweep.record
    return Answer(remarks=f"Wrote version {record.version} of {record.name} to {request.output}")


def _version_row(sweep: StoredSweep) -> dict[str, Any]:
    """Return one version's row in the output of `versions`."""
    record = sweep.record
    commit = record.provenance["commit"][:10]
    if record.provenance.get("uncommitted_edits") == "true":
        commit += " with edits"
    finished = [r.axes["seed"] for r in sweep.records.values() if r.status == "finished"]
    return {
        "version": record.version,
        "last run": time.strftime("%Y-%m-%d %H:%M", time.localtime(record.time)),
        "profile": record.profile,
        "commit": commit,
        "finished": f"{len(finished)} of {record.total}",
        "seeds": sorted(set(finished)),
    }
