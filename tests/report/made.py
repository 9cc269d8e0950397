"""Helpers that store sweeps with made-up trials and read their reports."""

import itertools
import json

from trialtree import Blob, cli
from trialtree.report import build
from trialtree.report.document import Table
from trialtree.store.records import SweepRecord, TrialRecord, TrialRef
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.schema import SweepFile

PROVENANCE = {"commit": "c0de5", "uncommitted_edits": "true", "data.rows": "ab" * 32}


def store_sweep(home, spec, trial, *, name="made", profile="paper", notes=()):
    """Store a sweep whose trials are made up by `trial(**axes)`, and return it.

    `trial` returns a dict of metrics, with any other fields of the record under the key `_`. It
    may instead return `failed` or `stopped`, or None for a trial that the sweep doesn't list.
    """
    spec, store, listed = {"trainable": "gone:run", **spec}, Store(home / "store"), []
    file = SweepFile.model_validate(spec)
    axes = {"variant": list(file.variants), **file.grid, "seed": file.all_seeds}
    for values in itertools.product(*axes.values()):
        at = dict(zip(axes, values, strict=True))
        if (made := trial(**at)) is None:
            continue
        id_ = Blob([name, profile, values]).name[:16]
        listed.append(TrialRef(id_, "v", at, "-".join(map(str, values))))
        if made == "stopped":
            continue
        record = TrialRecord(at, {}, PROVENANCE, "failed", "boom")
        if made != "failed":
            fields = made.pop("_", {})
            blobs = {file: Blob(value) for file, value in fields.pop("artifacts", {}).items()}
            store.put_blobs(blobs.values())
            names = {file: blob.name for file, blob in blobs.items()}
            fields.setdefault("inputs", {})
            record = TrialRecord(
                at, {}, PROVENANCE, "finished", metrics=made, artifacts=names, **fields
            )
        store.commit_trial(id_, "v", record)
    sweep = SweepRecord(
        id=f"{name}-{profile}",
        name=name,
        profile=profile,
        share=True,
        spec=spec,
        folder="gone",
        command=["sweep", name],
        notes=list(notes),
        provenance=PROVENANCE,
        resources={},
        code="",
        source="",
        libraries={},
        trials=listed,
        total=len(listed),
        time=0.0,
        mlflow={"uri": "sqlite://", "experiment": "7", "parent": "p"},
    )
    store.put_sweep(sweep)
    return StoredSweep(store, sweep)


def report_of(sweep, **options):
    """Build the report of a stored sweep."""
    return build.report(sweep, SweepFile.model_validate(sweep.record.spec), ["made"], **options)


def tables(sweep, kind="results"):
    """Return the tables of one kind in a sweep's report."""
    return [b for b in report_of(sweep).blocks if isinstance(b, Table) and b.kind == kind]


def shown(table):
    """Return a table's header and rows as text, with `*` after each bold cell."""
    rows = [
        [c.text + ("*" if c.bold else "") + (f" ({c.aside})" if c.aside else "") for c in row]
        for row in table.rows
    ]
    return [table.header, *rows]


def records(table):
    """Return a table's exported rows as dicts by column header."""
    header, rows = table.flat()
    return [dict(zip(header, row, strict=True)) for row in rows]


def run_report(capsys, home, *arguments, status=0):
    """Run `trialtree report` and return its output, which is parsed if `--json` is given.

    If the expected `status` is not 0, return the standard error instead.
    """
    capsys.readouterr()
    try:
        cli.main(["report", *map(str, arguments), "--home", str(home)])
    except SystemExit as end:
        out, err = capsys.readouterr()
        assert end.code == status, err
    return err if status else json.loads(out) if "--json" in arguments else out
