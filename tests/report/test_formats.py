"""Every format escapes text so that a real parser of that format reads it back unchanged."""

import csv
import io
import os
import pty
import re
import shutil
import subprocess
import termios
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.report.made import run_report, store_sweep
from trialtree.report.document import Cell, Report, Table
from trialtree.report.formats import csv_json, html, latex, markdown, terminal
from trialtree.store.records import MetricPoint, StageUse

PIECES = [*"ab1 _*|`\\<>&#~$%[]()!=+-.:\"'\n", "<mask>", "&amp;", "<script>", "](x)", "é", "1."]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join).filter(str.strip)
NASTY = r"=1+1 <mask> a_b 5% x|y {z} $m$ #3 ~ ^ \input{x} & [o] *s* --go"


def everywhere(text):
    """Return a report that has `text` in every position that can hold text."""
    rows = [[Cell(text), Cell(text, runs=["r"])]]
    return Report(
        text, [text, Table("samples", text, [text] * 2, rows, 1, [text], experiment="1")]
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text)


@given(TEXT)
@example(NASTY)
def test_markdown(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    read, plain = (Page(parser.render(markdown.document(everywhere(t)))) for t in (text, "a"))
    assert read.texts == [" ".join(text.split())] * 8 and read.tags == plain.tags


def test_a_note_keeps_its_code():
    table = Table("results", "", ["a"], [], 1, ["*Run* `trialtree x_ <y>` (`n: 1`), or `"])
    assert markdown.text([table]).endswith(r"- \*Run\* `trialtree x_ <y>` (`n: 1`), or \`")


@given(TEXT)
@example(NASTY)
def test_html(text):
    read, plain = (Page(html.document(everywhere(t), "http://m")) for t in (text, "a"))
    assert read.texts.count(text) == 9 and read.tags == plain.tags


@given(TEXT)
@example(NASTY)
def test_csv(text):
    rows = list(csv.reader(io.StringIO(csv_json.as_csv(everywhere(text)), newline="")))
    cells = [cell for row in rows for cell in row if cell]
    assert len({len(row) for row in rows}) == 1 and len(cells) == 7
    for cell in cells:
        assert text.strip() in (cell.strip(), cell[1:].strip())
        assert cell.lstrip()[0] not in "=+-@" or float(cell) < 0


@pytest.fixture
def awkward(tmp_path):
    """Store a wide, long sweep with special characters in all text from users or models."""

    def trial(variant, n, seed):
        score = n + seed * len(variant) - 20
        files = {
            "predictions/test/t_1.txt": f"{NASTY} 中文 ā\x07\n",
            "m.json": [[seed, 2], [3, 4]],
        }
        fields = {
            "artifacts": files,
            "points": [MetricPoint("s_%", i, score + i, 0) for i in (1, 2)],
        }
        fields["stages"] = [
            StageUse("a/$train_", f"k{seed}", 2.0),
            StageUse("end", f"{variant}{n}{seed}", 1),
        ]
        return {"s_%": score, **{f"metric/{i}": 1e3 * i for i in range(9)}, "_": fields}

    spec = {
        "description": NASTY,
        "variants": dict.fromkeys([NASTY, "[b]", "*c"]),
        "grid": {"n": list(range(15))},
        "seeds": [1, 2],
        "claims": {NASTY: {"better": "[b]"}},
        "figures": {NASTY: {"kind": "sensitivity", "of": "s_%", "x": "n", "y": r"$\bad{"}},
    }
    store_sweep(tmp_path, spec, trial, notes=[NASTY])
    return tmp_path


def test_the_html_is_self_contained_and_every_result_links_to_its_runs(awkward, capsys):
    html = run_report(capsys, awkward, "made", "--format", "html", "--mlflow-url", "http://m:1/")
    read = Page(html)
    assert "script" not in read.tags and "link" not in read.tags
    assert sum(link.startswith("data:image/png") for link in read.links) == 2
    assert all(link.startswith(("data:", "http://m:1/#/experiments/7/")) for link in read.links)
    results = html[html.index('<table class="results ') : html.index("</table>")]
    assert results.count("<td ") == len(re.findall("<td [^>]*><a ", results)) == 3 * 15 * 10


needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and pdftotext (texlive-latex-recommended, lmodern, poppler-utils)",
)


@pytest.mark.slow
@needs_latex
def test_the_latex_compiles_and_prints_the_text(awkward, capsys):
    run_report(capsys, awkward, "made", "--output", awkward / "out" / "a 100%.tex")
    shutil.move(awkward / "out" / "a 100%.tex", awkward / "out" / "paper.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=awkward / "out", capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    assert b"Overfull \\vbox" not in done.stdout and b"figures/stages.pdf" in done.stdout
    read = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=awkward / "out")
    text = "".join(read.decode().split())
    assert "".join(NASTY.split()) in text and "[U+4E2D]" in text and "c0de5" in text


@pytest.mark.slow
@needs_latex
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_single_tables_compile_inside_a_paper_at_a_readable_size(awkward, capsys, layout):
    tables = {
        "narrow": ["--caption", "Only 5% & more", "--label", "tab:a_b", "--metrics", "s_%"],
        "wide": ["--table", "results", "--columns", "n", "--only", "variant=*c"],
        "claims": ["--table", "claims"],
    }
    tables["narrow"] += ["--only", "n=1", "--only", "variant=[b],*c"]
    for name, options in tables.items():
        run_report(capsys, awkward, "made", *options, "--output", awkward / f"{name}.tex")
    assert "{table}" in (awkward / "narrow.tex").read_text()
    assert "{table*}" in (awkward / "wide.tex").read_text()
    (awkward / "paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage[margin=2.5cm]{{geometry}}"
        r"\usepackage{array,booktabs,graphicx}\begin{document}"
        r"See \ref{tab:a_b}, \ref{tab:made-results} and \ref{tab:made-claims}."
        r"\input{narrow}\input{wide}\input{claims}\end{document}"
    )
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        log = subprocess.run(command, cwd=awkward, capture_output=True).stdout.decode("latin-1")
        assert "Output written" in log, log[-2000:]
    assert not re.search("Overfull|too large|undefined", log), log[-2000:]
    page = subprocess.check_output(["pdftotext", "-bbox", "paper.pdf", "-"], cwd=awkward).decode()
    words = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">([^<]+)<', page)
    text = " ".join(word for *_, word in words)
    assert "See 1, 2 and" in text and "Table 1: Only 5% &amp; more" in text
    # At its full size, a heading is about 8 points high.
    heights = {w: float(end) - float(top) for top, end, w in words if re.fullmatch(r"n=\d+", w)}
    assert len(heights) == 15 and min(heights.values()) > 6


@given(st.integers(40, 160), st.integers(1, 30), st.sampled_from(["results", "claims"]))
def test_a_table_fits_the_terminal_and_keeps_every_cell(width, columns, kind):
    columns = min(columns, 3) if kind == "claims" else columns
    words = " and 中文 a|b" * 9 if kind == "claims" else " ± 0.25"
    rows = [[Cell(f"r{r}"), *(Cell(f"{r}.{c}{words}") for c in range(columns))] for r in range(3)]
    header = ["name", *(f"m{c}" for c in range(columns))]
    table = Table(kind, "Title", header, rows, 1, ["A note."], {2: "A long heading " * 4})
    lines = markdown.text([table], draw=lambda table: terminal.fit(table, width)).split("\n")
    assert max(map(terminal.cell_len, lines)) <= width and lines[-1] == "- A note."
    for r, c in ((r, c) for r in range(3) for c in range(columns)):
        cell = f" {r}.{c}{words if kind == 'results' else ''} "
        [line] = [line for line in lines if cell in line]
        assert line.startswith(f"| r{r} ")


def test_only_a_terminal_gets_fitted_tables():
    blocks = [Table("results", "", ["a"] * 20, [[Cell("1.00")] * 20], 1)]
    assert terminal.text(blocks, io.StringIO()) == markdown.text(blocks)
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs, "w") as screen:
        termios.tcsetwinsize(screen, (24, 50))
        assert 30 < max(map(len, terminal.text(blocks, screen).split("\n"))) <= 50


def test_latex_sets_a_negative_bound_with_a_minus_sign_and_leaves_hyphens():
    assert latex._cell(Cell("[-7.57, -4.20]"), {}) == "{[}$-$7.57, $-$4.20]"
    assert latex._cell(Cell("gpt-2 --3"), {}) == "gpt-2 -{}-3"


def test_a_label_is_escaped_unless_it_has_a_latex_source(tmp_path, capsys):
    source = r"$\lambda=0.5$ \cite{smith}"
    table = {"labels": {"half": "λ half", "raw": "$x$"}, "latex": {"half": source, "p": "$p$"}}
    spec = {"variants": {"raw": {}, "half": {}}, "grid": {"p": [1, 2]}, "seeds": [1, 2, 3]}
    store_sweep(tmp_path, spec | {"table": table}, lambda seed, p, **_: {"f1": seed * p})
    tex = run_report(capsys, tmp_path, "made", "--format", "tex", "--table", "results")
    assert f"{{{source}}} &" in tex and r"\$x\$ &" in tex and "& {$p$}=1 & {$p$}=2" in tex
    assert "cite" not in run_report(capsys, tmp_path, "made", "--format", "html")
