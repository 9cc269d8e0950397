"""Writes a report as a LaTeX document, or one of its tables as a file for a paper to include."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from trialtree.report.document import Block, Cell, Picture, Report, Table
from trialtree.report.formats.panels import panels

ROWS_PER_PAGE = 40
PAGE_WIDTH = 125
"""The characters of a table that fit across a page, at no less than about 80% of their size."""
COLUMN_WIDTH = 60
"""The characters that fit likewise across one column of a two-column paper."""
LABEL = re.compile(r"[A-Za-z0-9:._/+-]+")
"""The pattern of a label that is safe in any document."""
_PANEL_ROWS = 2
"""The height of a panel's header and rules, in rows."""
_REPLACED = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # LaTeX's default font encoding has no \textquotedbl.
    "±": r"$\pm$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    # At the start of a row, LaTeX would read these as arguments of the preceding line break.
    "[": "{[}",
    "*": "{*}",
}
_LIGATURE = re.compile(r"([-,])(?=\1)")
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{iftex,array,booktabs,longtable,graphicx,float}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
  % pdfLaTeX fails on characters that it doesn't support. Print their code points instead.
  \newcommand\lacking[2]{\ifcsname u8:\detokenize{#1}\endcsname\else
    \DeclareUnicodeCharacter{#2}{[U+#2]}\fi}
\else
  \newcommand\lacking[2]{}
\fi
\setlength\parindent{0pt}
\setlength\parskip{1ex}
\raggedbottom
"""


def document(report: Report, folder: str = "") -> str:
    """Return the report as a complete LaTeX document. `folder` prefixes the figures' paths."""
    parts = [rf"\section*{{{escape(report.title)}}}"]
    body = "\n\n".join(parts + [_block(block, folder, report.latex) for block in report.blocks])
    fallbacks = "".join(
        rf"\lacking{{{c}}}{{{ord(c):04X}}}" + "\n" for c in sorted(set(body)) if c > "~"
    )
    return f"{_PREAMBLE}{fallbacks}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def fragment(table: Table, label: str, sources: Mapping[str, str]) -> str:
    """Return one table as floats for `\\input`, with its title as the caption.

    A table that is too wide for one column of a two-column paper spans both. `sources` has the
    LaTeX that stands for some labels.
    """
    environment = "table*" if table.prose or sum(_widths(table)) > COLUMN_WIDTH else "table"
    packages = "array and booktabs" if table.prose else "booktabs and graphicx"
    if table.prose:
        columns, header, rows = _prose_parts(table)
        lines = [rf"\begin{{tabular}}{{{columns}}}", header, *rows, r"\bottomrule\end{tabular}"]
        bodies = [[*lines, r"\par\smallskip"]]
    else:
        bodies = list(_numeric_pages(table, sources))
    floats = _floats(table, bodies, environment, "tp", rf"\label{{{label}}}")
    return f"% This table needs the packages {packages}.\n{floats}\n"


def escape(plain: str) -> str:
    """Escape text for LaTeX, collapsing whitespace and replacing control characters."""
    line = unicodedata.normalize("NFC", " ".join(plain.split()))
    printable = (c if unicodedata.category(c)[0] != "C" else "\ufffd" for c in line)
    return _LIGATURE.sub(r"\1{}", "".join(_REPLACED.get(c, c) for c in printable))


def _wrapped(plain: str) -> str:
    """Escape text and allow line breaks inside long words, such as paths and hashes."""
    words = (re.findall(r"[^_/]{1,14}[_/]?|.", word) for word in plain.split())
    return " ".join(r"\allowbreak{}".join(map(escape, parts)) for parts in words)


def _block(block: Block, folder: str, sources: Mapping[str, str]) -> str:
    if isinstance(block, str):
        return escape(block)
    if isinstance(block, Picture):
        size = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
        lines = [
            r"\begin{figure}[H]",
            r"\centering",
            rf"\includegraphics[{size}]{{{folder}{block.file}}}",
            rf"\caption{{{escape(block.title)}}}",
            r"\end{figure}",
        ]
        return "\n".join(lines)
    if block.prose:
        return _prose_table(block) + _notes(block)
    return _floats(block, list(_numeric_pages(block, sources)), "table", "H")


def _notes(table: Table) -> str:
    notes = "".join(f"{escape(note)}\\par\n" for note in table.notes)
    return notes and f"{{\\footnotesize\\raggedright\\setlength\\parskip{{0pt}}\n{notes}}}\n"


def _label(plain: str, sources: Mapping[str, str]) -> str:
    """Escape a label, but give those of its names that have a LaTeX source as that."""
    if not sources:
        return escape(plain)
    names = "|".join(map(re.escape, sorted(sources, key=len, reverse=True)))
    parts = re.split(rf"(?:^|(?<=[=(])|(?<=, ))({names})(?=$|[=,)]| [(↓])", plain)
    return "".join(
        f"{{{sources[part]}}}" if index % 2 else escape(f"x{part}x")[1:-1]  # It keeps the spaces.
        for index, part in enumerate(parts)
    )


def _cell(cell: Cell, sources: Mapping[str, str]) -> str:
    main = _label(cell.text, sources)
    if main == escape(cell.text):
        main = re.sub(r"(?<![\w-])(?<!-\{\})-(?=\d)", "$-$", main)
    main = rf"\textbf{{{main}}}" if cell.bold else main
    return rf"{main} {{\scriptsize ({escape(cell.aside)})}}" if cell.aside else main


def _floats(
    table: Table, bodies: Sequence[list[str]], environment: str, place: str, label: str = ""
) -> str:
    """Return a float for each body. The first has the label, and the last has the notes."""
    lines = []
    for number, body in enumerate(bodies, 1):
        caption = escape(table.title) + (" (continued)" if number > 1 else "")
        lines += [
            rf"\begin{{{environment}}}[{place}]",
            rf"\caption{{{caption}}}{label if number == 1 else ''}",
            r"\smallskip\small\centering",
            *body,
            (_notes(table) if number == len(bodies) else "") + rf"\end{{{environment}}}",
        ]
    return "\n".join(lines)


def _widths(table: Table) -> list[int]:
    """Return each column's approximate width in characters, including the space around it."""
    return [
        3 + max([len(heading), *(len(row[i].text) + len(row[i].aside) for row in table.rows)])
        for i, heading in enumerate(table.header)
    ]


def _numeric_pages(table: Table, sources: Mapping[str, str]) -> Iterator[list[str]]:
    """Yield the lines of each page of a table of numbers.

    A long table is split by rows, and a wide one into panels that stand below each other.
    """
    page: list[str] = []
    height = 0
    for columns in panels(_widths(table), table.labels, PAGE_WIDTH):
        for start in range(0, len(table.rows) or 1, ROWS_PER_PAGE):
            rows = range(start, min(start + ROWS_PER_PAGE, len(table.rows)))
            if page and height + len(rows) > ROWS_PER_PAGE:
                yield page
                page, height = [], 0
            page += _tabular(table, rows, columns, sources)
            height += len(rows) + _PANEL_ROWS
    yield page


def _tabular(
    table: Table, rows: range, columns: Sequence[int], sources: Mapping[str, str]
) -> list[str]:
    """Return some rows and columns of a table, scaled down if they are still too wide."""
    width, outline = len(columns), table.outline()
    lines: list[str] = []
    for number in rows:
        rule, row = outline[number] if lines else (False, table.rows[number])
        heading = table.sections.get(number)
        if (heading or rule) and lines:
            lines.append(r"\midrule")
        if heading:
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\emph{{{escape(heading)}}}}} \\")
        texts = (_cell(row[i], sources if i < table.labels else {}) for i in columns)
        lines.append(" & ".join(texts) + r" \\")
    # The other tables' headers are fixed words, one of which may also be a user's name.
    named = len(table.header) if table.kind in ("results", "published") else table.labels
    header = [_label(table.headings[i], sources if i < named else {}) for i in columns]
    spanner = []
    if table.across:
        name = rf"\multicolumn{{{width - table.labels}}}{{c}}{{{_label(table.across, sources)}}}"
        spanner = ["& " * table.labels + rf"{name} \\ \cmidrule(l){{{table.labels + 1}-{width}}}"]
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (width - table.labels)}}}",
        r"\toprule",
        *spanner,
        " & ".join(header) + r" \\",
        r"\midrule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}}\par\smallskip",
    ]


def _prose_parts(table: Table) -> tuple[str, str, list[str]]:
    """Return the column types, header and rows of a table of text.

    Each column's width is in proportion to its longest text.
    """
    sizes = [
        min(max(26, len(heading), *(len(row[i].text) for row in table.rows)), 70)
        for i, heading in enumerate(table.header)
    ]
    if table.kind == "samples":
        sizes = [1] * len(sizes)
    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr{size / sum(sizes) - 0.0005:.3f}"
        r"\linewidth-2\tabcolsep}"
        for size in sizes
    )

    def cell(one: Cell) -> str:
        main = rf"\textbf{{{_wrapped(one.text)}}}" if one.bold else _wrapped(one.text)
        return rf"{main} \emph{{({_wrapped(one.aside)})}}" if one.aside else main

    end = r" \\" if table.kind == "provenance" else r" \\ \addlinespace"
    header = rf"\toprule {' & '.join(map(_wrapped, table.header))} \\ \midrule"
    return columns, header, [" & ".join(map(cell, row)) + end for row in table.rows]


def _prose_table(table: Table) -> str:
    """Return a table of text that can run over several pages."""
    columns, header, rows = _prose_parts(table)
    lines = [
        r"{\footnotesize",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{escape(table.title)}}} \\",
        rf"{header} \endfirsthead",
        rf"{header} \endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}}",
    ]
    return "\n".join(lines) + "\n"
