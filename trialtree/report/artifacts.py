"""The report files that a finished sweep writes to the store and to its parent MLflow run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from trialtree.core.imports import quick_imports
from trialtree.report import build, selection
from trialtree.report.document import Block, Picture, Report, Table
from trialtree.report.formats import csv_json, html, latex, markdown
from trialtree.report.tables import provenance
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.schema import SweepFile
from trialtree.values.blob import Blob

_LINK = re.compile(r'/#/experiments/[^"]*')
_RUN = re.compile(r'[0-9a-f]{32}(?=[?%"-])')


def mlflow_url_of(sweep: StoredSweep, local: str = html.LOCAL_MLFLOW) -> str:
    """Return the MLflow UI's URL: the tracking server if there is one, or else `local`."""
    uri = sweep.record.mlflow.get("uri", "")
    return uri if uri.startswith(("http://", "https://")) else local


def files(
    sweep: StoredSweep, spec: SweepFile, own: Mapping[str, bytes], pictures: str | None = "png"
) -> dict[str, bytes]:
    """Return the report in every format, its figures and the sweep's `own` files, by name.

    The `own` files are also written to the store, because a search's report is built from them.
    If `pictures` is None, no figures are drawn.
    """
    blobs = {name: Blob.of_bytes(content) for name, content in own.items()}
    sweep.store.put_blobs(blobs.values())
    record = replace(sweep.record, files={name: blob.name for name, blob in blobs.items()})
    with quick_imports():  # Of Matplotlib.
        report = build.report(StoredSweep(sweep.store, record), spec, [], pictures=pictures)

    def signed(form: str) -> Report:
        """Return the report, ending with the command that writes it in this format."""
        command = [*provenance.selection(record, record.name), "--format", form]
        command += ["--output", f"report.{form}", "--store", sweep.store.uri]
        return replace(report, blocks=[*report.blocks[:-1], provenance.provenance(sweep, command)])

    texts = {
        "report.html": html.document(signed("html"), mlflow_url_of(sweep), for_mlflow=True),
        "report.md": markdown.document(signed("md")),
        "report.tex": latex.document(signed("tex")),
        "report.csv": f"\ufeff{csv_json.as_csv(signed('csv'))}",
        "trials.csv": f"\ufeff{csv_json.table_as_csv(selection.plain_table(sweep, 'trials', ()))}",
    }
    tables = (block for block in report.blocks if isinstance(block, Table))
    if main := next((table for table in tables if table.kind == "results"), None):
        label = "tab:" + "-".join(latex.LABEL.findall(f"{record.name} results"))
        texts["table.tex"] = latex.fragment(main, label, report.latex)
    return {
        **own,
        **pictures_of(report.blocks),
        **{name: text.encode() for name, text in texts.items()},
    }


def relink(sweep: StoredSweep, run_ids: Mapping[str, str | None], place: dict[str, str]) -> None:
    """Update a stored sweep and the links in its reports after its MLflow runs were recreated.

    `run_ids` maps trial ids to the new run ids, and `place` is the sweep's new location in MLflow.
    """
    record, store = sweep.record, sweep.store
    moved = {t.run_id: new for t in record.trials if t.run_id and (new := run_ids.get(t.id))}
    old_experiment = record.mlflow.get("experiment")

    def update_experiment(match: re.Match[str]) -> str:
        link = match[0]
        if record.id not in link and not any(run in moved for run in _RUN.findall(link)):
            return link
        return link.replace(f"/{old_experiment}/", f"/{place['experiment']}/", 1)

    for name in record.files.keys() & {"report.html", build.FINDINGS}:
        text = _LINK.sub(update_experiment, store.blob(record.files[name]).read().decode())
        blob = Blob.of_bytes(_RUN.sub(lambda run: moved.get(run[0], run[0]), text).encode())
        store.put_blobs([blob])
        record.files[name] = blob.name
    record.trials = [trial._replace(run_id=run_ids.get(trial.id)) for trial in record.trials]
    record.mlflow = place
    store.put_sweep(record)


def pictures_of(blocks: Iterable[Block]) -> dict[str, bytes]:
    """Return the image data of each picture among the blocks, by file name."""
    return {block.file: block.data for block in blocks if isinstance(block, Picture)}
