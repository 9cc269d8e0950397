"""Writes a report as a self-contained HTML page."""

import base64
import hashlib
import math
from collections.abc import Callable
from html import escape

from trialtree.report import mlflow_links
from trialtree.report.document import Block, Cell, Picture, Report, Table

LOCAL_MLFLOW = "http://127.0.0.1:5000"
WIDEST_STACKED = 56
"""In a window of more than this many em, a table that does not fit scrolls instead."""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232a; background: #fff;
  max-width: 78rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap; vertical-align: baseline }
thead th { border-bottom: 1px solid; white-space: normal; vertical-align: bottom }
thead .across { text-align: center; font-weight: normal } thead td { padding: 0 }
tbody th { font-weight: normal } .repeated { visibility: hidden }
.label, .prose th, .prose td { text-align: left }
.prose { width: 100%; font-size: .9rem } .samples { table-layout: fixed }
.prose th, .prose td { white-space: pre-wrap }
.provenance th, .provenance td { overflow-wrap: anywhere } .provenance th { width: 30% }
.provenance td { font-family: ui-monospace, monospace }
.prose tbody tr + tr, .rule { border-top: 1px solid #d5dae0 }
.section { border-top: 1px solid; font-style: italic } .section th { white-space: normal }
.section, .section ~ tr { background: #f4f5f7 }
a { color: inherit; text-decoration: none }
a:hover, a:focus { color: #1a5fb4; text-decoration: underline }
small, ul, figcaption { color: #555f6b } ul, figcaption { font-size: .85rem }
ul { margin: .5rem 0; padding-left: 1.1rem } .samples small { display: block }
figure { margin: 2rem 0; position: relative } figure label { display: block; overflow-x: auto }
figure input { position: absolute; opacity: 0 } :focus-visible + img { outline: 2px solid }
img { max-width: 100%; cursor: zoom-in }
:checked + img { max-width: none; min-width: 100%; cursor: zoom-out }
"""
_STACKED = """@media (max-width: WIDTHem) {
.wWIDTH, .wWIDTH tbody, .wWIDTH td { display: block } .wWIDTH thead { display: none }
.wWIDTH tr { display: flex; flex-wrap: wrap; border-top: 1px solid #d5dae0; padding: .3rem 0 }
.wWIDTH tbody th { font-weight: 600; white-space: normal; overflow-wrap: anywhere }
.wWIDTH td { text-align: left; white-space: normal; overflow-wrap: anywhere }
.wWIDTH.prose td { flex-basis: 100% } .wWIDTH .repeated { visibility: visible }
.wWIDTH tbody tr:has(td)::after { content: ""; flex-basis: 100%; order: 1 }
.wWIDTH td { order: 2 } .wWIDTH td:empty { display: none }
.wWIDTH td::before { content: attr(data-label); display: block; font-size: .75rem; color: #555f6b }
}
"""
"""Turns each row into a card, in a window that is narrower than the table."""
_FOLLOW_SERVER = """
const server = location.href.match(/^blob:(https?:[/][/][^/]+)/);
for (const link of server ? document.links : []) link.href = server[1] + "/" + link.hash;
"""
"""MLflow shows a page under a blob URL, which names the server and the port that the user has."""

Link = Callable[[Table, Cell], str | None]


def document(report: Report, mlflow: str, *, for_mlflow: bool = False) -> str:
    """Return the report as an HTML page whose cells link to the MLflow UI at the URL `mlflow`.

    Only a page that is `for_mlflow` has a script, which points the links at whatever serves it.
    """

    def link(table: Table, cell: Cell) -> str | None:
        # One page of MLflow lists the runs of one experiment.
        own = {report.experiments.get(run, table.experiment) for run in cell.runs}
        if len(own) != 1 or not all(own):
            return None
        is_exact = table.kind == "results"
        view = mlflow_links.view_of(cell.runs, report.views, is_exact)
        return f"{mlflow.rstrip('/')}/{mlflow_links.address(own.pop(), cell.runs, view)}"

    title, policy, script = escape(report.title), _POLICY, ""
    body = "\n".join(_block(block, link) for block in report.blocks)
    widths = {_width(block) for block in report.blocks if isinstance(block, Table)}
    style = _STYLE + "".join(_STACKED.replace("WIDTH", str(width)) for width in sorted(widths))
    hint = f"Cells link to their MLflow runs at {escape(mlflow)}."
    if for_mlflow:
        hint = "Ctrl-click a cell to open its runs."
    if for_mlflow and mlflow == LOCAL_MLFLOW:
        digest = base64.b64encode(hashlib.sha256(_FOLLOW_SERVER.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
        script = f"<script>{_FOLLOW_SERVER}</script>\n"
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n"
        f"<small>{hint}</small>\n{body}\n{script}</body>\n</html>\n"
    )


def _block(block: Block, link: Link) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Picture):
        data, title = base64.b64encode(block.data).decode(), escape(block.title)
        image = f'<img src="data:image/png;base64,{data}" alt="{title}">'
        zoomable = f'<label title="Click to enlarge"><input type="checkbox">{image}</label>'
        return f"<figure>{zoomable}<figcaption>{title}</figcaption></figure>"
    notes = "".join(f"<li>{escape(note)}</li>" for note in block.notes)
    if notes:
        notes = f"<ul>{notes}</ul>"
    table = f'<div class="scroll">{_table(block, link)}</div>'
    return f"<h2>{escape(block.title)}</h2>\n{table}\n{notes}"


def _width(table: Table) -> int:
    """Return the width of the window, in em, below which a table's rows become cards."""
    em = 2.0
    for index, heading in enumerate(table.headings):
        texts = [row[index].text + row[index].aside for row in table.rows]
        longest = max(map(len, [*texts, *heading.split(), ""]))
        # This allows for a wide font, and for bold digits.
        em += 1.2 + 0.6 * (min(longest, 16) if table.prose else longest)
    return min(math.ceil(em), WIDEST_STACKED)


def _table(table: Table, link: Link) -> str:
    def content(cell: Cell) -> str:
        text = f"<b>{escape(cell.text)}</b>" if cell.bold else escape(cell.text)
        text += f" <small>({escape(cell.aside)})</small>" if cell.aside else ""
        if not (address := link(table, cell)):
            return text
        return f'<a href="{escape(address)}" target="_blank" rel="noopener">{text}</a>'

    left, labels, headings = ' class="label"', table.labels, table.headings
    classes = f"{table.kind} w{_width(table)}" + " prose" * table.prose
    lines = [f'<table class="{classes}"><thead>']
    if table.across:
        span = f'<th class="across" colspan="{len(headings) - labels}">{escape(table.across)}</th>'
        lines.append(f"<tr>{'<td></td>' * labels}{span}</tr>")
    header = "".join(
        f"<th{left if index < labels else ''}>{escape(text)}</th>"
        for index, text in enumerate(headings)
    )
    lines.append(f"<tr>{header}</tr></thead><tbody>")
    prefix = f"{table.across}: " if table.across else ""
    for number, (rule, shown) in enumerate(table.outline()):
        row = table.rows[number]
        if heading := table.sections.get(number):
            span = f'<th{left} colspan="{len(row)}">{escape(heading)}</th>'
            lines.append(f'<tr class="section">{span}</tr>')
        line = '<tr class="rule">' if rule else "<tr>"
        for cell, outlined in zip(row[:labels], shown, strict=False):
            kind = "label" if outlined is cell else "label repeated"
            line += f'<th class="{kind}">{content(cell)}</th>'
        for cell, name in zip(row[labels:], headings[labels:], strict=True):
            line += f'<td data-label="{escape(prefix + name)}">{content(cell)}</td>'
        lines.append(f"{line}</tr>")
    return "\n".join([*lines, "</tbody></table>"])
