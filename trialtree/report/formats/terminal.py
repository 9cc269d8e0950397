"""Draws a report in a terminal: as Markdown, with tables that fit the screen's width."""

import io
import os
from collections.abc import Iterable
from functools import partial
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from trialtree.report.document import Block, Report, Table
from trialtree.report.formats import markdown
from trialtree.report.formats.panels import panels

_FRAME = 3
"""The characters that a column takes beyond its text."""


def document(report: Report, stream: TextIO) -> str:
    """Return the report as it is to be printed on `stream`."""
    return markdown.document(report, draw=partial(fit, width=_width_of(stream)))


def text(blocks: Iterable[Block], stream: TextIO) -> str:
    """Return the blocks as they are to be printed on `stream`."""
    return markdown.text(blocks, draw=partial(fit, width=_width_of(stream)))


def fit(table: Table, width: int) -> str:
    """Split a wider table of numbers into panels, and wrap the cells of one of text.

    A width of 0 sets no limit.
    """
    plain = markdown.aligned(table)
    if not width or max(map(cell_len, plain.split("\n"))) <= width:
        return plain
    header, *rows = measured = markdown.cells_of(table)
    labels = len(header) if table.prose else table.labels
    # The heading of a section may wrap, so it does not widen the first column.
    widths = [max(1, *map(cell_len, column)) for column in zip(*measured, strict=True)]
    parts = []
    for columns in panels([w + _FRAME for w in widths], labels, width - 1):
        panel = RichTable(box=box.MARKDOWN)
        for i in columns:
            panel.add_column(
                Text(header[i]),
                justify="left" if i < labels else "right",
                overflow="fold",
                max_width=widths[i],
            )
        for row in markdown.with_sections(table, rows):
            panel.add_row(*(Text(row[i]) for i in columns))
        file = io.StringIO()
        screen = Console(file=file, width=width, height=1, color_system=None, force_terminal=False)
        screen.print(panel)
        parts.append("\n".join(filter(str.strip, file.getvalue().split("\n"))))
    return "\n\n".join(parts)


def _width_of(stream: TextIO) -> int:
    """Return 0 for a file or a pipe, which must get valid Markdown."""
    return os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
