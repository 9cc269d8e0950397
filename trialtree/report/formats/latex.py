"""A report as a LaTeX document. Each table can be copied into a paper that loads booktabs."""

import re
import unicodedata

from trialtree.report.document import Block, Cell, Picture, Report, Table

ROWS_A_PAGE = 40
_REPLACED = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\textquotedbl{}",
    "±": r"$\pm$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    # After a row's end, these would be read as its arguments.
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
  % pdfLaTeX stops at a character that it lacks. This prints the character's number instead.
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
    parts = [rf"\section*{{{escape(report.title)}}}"]
    body = "\n\n".join(parts + [_block(block, folder) for block in report.blocks])
    rare = "".join(
        rf"\lacking{{{c}}}{{{ord(c):04X}}}" + "\n" for c in sorted(set(body)) if c > "~"
    )
    return f"{_PREAMBLE}{rare}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def escape(plain: str) -> str:
    line = unicodedata.normalize("NFC", " ".join(plain.split()))
    printable = (c if unicodedata.category(c)[0] != "C" else "\ufffd" for c in line)
    return _LIGATURE.sub(r"\1{}", "".join(_REPLACED.get(c, c) for c in printable))


def _wrapped(plain: str) -> str:
    """With places to break inside a long word, such as a path or a hash."""
    words = (re.findall(r"[^_/]{1,14}[_/]?|.", word) for word in plain.split())
    return " ".join(r"\allowbreak{}".join(map(escape, parts)) for parts in words)


def _block(block: Block, folder: str) -> str:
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
    notes = "".join(f"{escape(note)}\\par\n" for note in block.notes)
    notes = notes and f"{{\\footnotesize\\raggedright\\setlength\\parskip{{0pt}}\n{notes}}}\n"
    return _prose(block) + notes if block.prose else _numbers(block, notes)


def _cell(cell: Cell) -> str:
    main = re.sub(r"(?<![\w}-])-(?=\d)", "$-$", escape(cell.text))
    main = rf"\textbf{{{main}}}" if cell.bold else main
    return rf"{main} {{\scriptsize ({escape(cell.aside)})}}" if cell.aside else main


def _numbers(table: Table, notes: str) -> str:
    """Shrunk if it is too wide, and continued if it is too long."""
    width = len(table.header)
    pages: list[list[str]] = [[]]
    for number, (rule, row) in enumerate(table.outline()):
        if number and not number % ROWS_A_PAGE:
            pages.append([])
            row = table.rows[number]
        if (heading := table.sections.get(number)) or rule:
            pages[-1] += [r"\midrule"] * bool(pages[-1])
        if heading:
            pages[-1].append(rf"\multicolumn{{{width}}}{{l}}{{\emph{{{escape(heading)}}}}} \\")
        pages[-1].append(" & ".join(map(_cell, row)) + r" \\")
    return "\n".join(
        "\n".join(
            [
                r"\begin{table}[H]",
                rf"\caption{{{escape(table.title)}{' (continued)' * (page is not pages[0])}}}",
                r"\smallskip\small\centering",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (width - table.labels)}}}",
                r"\toprule",
                " & ".join(map(escape, table.header)) + r" \\",
                r"\midrule",
                *page,
                r"\bottomrule",
                r"\end{tabular}}\par\smallskip",
                notes * (page is pages[-1]) + r"\end{table}",
            ]
        )
        for page in pages
    )


def _prose(table: Table) -> str:
    """Columns share the line by how much text they hold."""
    sizes = [
        min(max(14, len(heading), *(len(row[i].text) for row in table.rows)), 70)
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
    lines = [
        r"{\footnotesize",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{escape(table.title)}}} \\",
        rf"{header} \endfirsthead",
        rf"{header} \endhead",
        *(" & ".join(map(cell, row)) + end for row in table.rows),
        r"\bottomrule",
        r"\end{longtable}}",
    ]
    return "\n".join(lines) + "\n"
