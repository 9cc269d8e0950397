"""Writes a report as Markdown, with aligned tables that are also readable in a terminal."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from trialtree.report.document import Block, Cell, Picture, Report, Table

MAX_WIDTH = 60
"""A cell longer than this does not widen its column."""
_SPECIAL = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_TAG = re.compile(r"&(?=#?\w+;)|<(?! )")
_CODE = re.compile(r"(?<=[ (])(`[a-z][^`]{2,}`)(?=[ ).,]|$)")
_BLOCK = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+#>=\[])")
Draw = Callable[[Table], str]
"""A function that draws a table's header and rows."""


def document(report: Report, folder: str = "", draw: Draw | None = None) -> str:
    """Return the report as a Markdown document. `folder` prefixes the figures' paths."""
    blocks = [
        replace(block, notes=[f"The columns are values of {block.across}.", *block.notes])
        if isinstance(block, Table) and block.across
        else block
        for block in report.blocks
    ]
    title = f"# {_heading(report.title)}\n\n" if report.title else ""
    return f"{title}{text(blocks, folder, draw)}\n"


def text(blocks: Iterable[Block], folder: str = "", draw: Draw | None = None) -> str:
    """Return the blocks as Markdown, without a title. `folder` prefixes the figures' paths."""
    return "\n\n".join(_block(block, folder, draw or aligned) for block in blocks)


def escape(plain: str) -> str:
    """Escape only the characters that would be read as markup, so `no_replay` is unchanged."""
    return _escaped(" ".join(plain.split()))


def _escaped(line: str) -> str:
    line = _SPECIAL.sub(r"\\\g<0>", line)
    return _TAG.sub(lambda match: "&amp;" if match[0] == "&" else "&lt;", line)


def _heading(plain: str) -> str:
    return escape(plain).replace("#", "\\#")


def _paragraph(plain: str) -> str:
    return _BLOCK.sub(r"\1\\\2", escape(plain))


def _note(plain: str) -> str:
    """Escape a note, but keep settings and commands in backticks as inline code."""
    parts = _CODE.split(" ".join(plain.split()))  # The code spans are at the odd indices.
    parts[::2] = map(_escaped, parts[::2])
    return _BLOCK.sub(r"\1\\\2", "".join(parts))


def _block(block: Block, folder: str, draw: Draw) -> str:
    if isinstance(block, str):
        return _paragraph(block)
    if isinstance(block, Picture):
        return f"![](<{folder}{block.file}>)\n\n{_paragraph(block.title)}"
    notes = "\n".join(f"- {_note(note)}" for note in block.notes)
    title = f"## {_heading(block.title)}" if block.title else ""
    return "\n\n".join(filter(None, [title, draw(block), notes]))


def _cell(cell: Cell) -> str:
    main = f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)
    return f"{main} ({escape(cell.aside)})" if cell.aside else main


def cells_of(table: Table) -> list[list[str]]:
    """Return the text of each cell, row by row, beginning with the header."""
    return [list(map(escape, table.headings)), *(list(map(_cell, row)) for row in table.rows)]


def with_sections(table: Table, rows: list[list[str]]) -> list[list[str]]:
    """Return the rows of `cells_of` below the header, with the sections' headings among them."""
    rows = list(rows)
    for row, heading in sorted(table.sections.items(), reverse=True):
        rows.insert(row, [f"*{escape(heading)}*", *[""] * (len(table.header) - 1)])
    return rows


def aligned(table: Table) -> str:
    """Return the table's header and rows, with each column as wide as its cells."""
    header, *rows = lines = cells_of(table)
    widths = [
        max(3, *(len(cell) for cell in column if len(cell) <= MAX_WIDTH), 0)
        for column in zip(*lines, strict=True)
    ]
    left = len(widths) if table.prose else table.labels
    rule = ["-" * w if i < left else "-" * (w - 1) + ":" for i, w in enumerate(widths)]
    return "\n".join(
        "| "
        + " | ".join(
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        + " |"
        for line in [header, rule, *with_sections(table, rows)]
    )
