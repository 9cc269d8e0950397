"""The commands in the `sh` blocks of the README and the docs, and the map of the papers.

Every trialtree command is parsed by the real command line. It is also run, without Ray, unless
`why_not_run` objects. Shipped sweeps and searches are cut down to a few tiny trials.
"""

import ast
import re
import shlex
import shutil
from itertools import takewhile
from typing import get_args

import pytest
import typer.main

import trialtree
from tests.harness import ROOT
from trialtree import cli
from trialtree.core.trial import label
from trialtree.sweep_file import schema

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
READERS_OWN = {"mine.yaml", "ada.csv", "cluster.yaml", "train.py", "train.yaml", "sweep.yaml"}
"""Files that the reader would bring."""
ELSEWHERE = ("--cluster", "--address", "s3://", "postgresql://", "http://", "https://")
PLANNING = ("sweep", "plan", "sheet")
SHORT_SEARCH = ["--set=search.trials=2", "--set=search.confirm_seeds=1"]
CUTS = {
    "dmea": [
        "config.first_tasks=2",
        "config.data={train_rows: 8, eval_rows: 2, max_tokens: 32}",
        "config.epochs=1",
    ],
    "bart": [
        "config.data={source: synthetic, valid_sets: 2, test_sets: 2}",
        "config.n=8",
        "config.decoding={beams: 2, max_tokens: 6}",
    ],
}


def commands_in(block):
    """Yield the arguments of each trialtree command in a shell's lines."""
    demo = re.search(r"-m (platform\.sweep .*)", (ROOT / "Makefile").read_text())[1]
    for line in block.replace("\\\n", " ").splitlines():
        line = re.sub(r"^make demo\b", f"python -m {demo}", line)
        line = re.sub(r"^python -m platform\.sweep\b", "trialtree sweep", line)
        if line.startswith("trialtree "):
            words = shlex.split(line, comments=True)[1:]
            yield list(takewhile(lambda word: word not in (">", "|", "&&", "&"), words))


def commands(page):
    for kind, block in BLOCK.findall((ROOT / page).read_text()):
        yield from commands_in(block) if kind == "sh" else ()


def why_not_run(words):
    line = " ".join(words)
    if re.search(r"--profile[ =](small|paper)|dmea_(replication|lora|cause)", line) or words[
        0
    ] in (
        "data",
        "score",
    ):
        return "needs real data"
    if words[0] == "ui" or any(sign in line for sign in ELSEWHERE):
        return "is or needs a server"
    if any(name in line for name in READERS_OWN) or any(re.match("[A-Z_]+$", w) for w in words):
        return "needs the reader's own input"
    return None


def cut_down(name, settings=()):
    """The first and the last variant, at the grid's first point, with one seed."""
    spec = schema.load(name, "demo", settings).spec
    cuts = CUTS[name.partition("_")[0]] + ["seeds=[1]"]
    first, *others = spec.variants
    only = [f"variant={','.join([first, *others[-1:]])}"]
    only += [f"{axis}={label(values[0])}" for axis, values in spec.grid.items()]
    options = ["--profile=demo", *(f"--set={c}" for c in cuts), *(f"--only={o}" for o in only)]
    return options + (SHORT_SEARCH if spec.search else [])


@pytest.fixture(scope="module")
def reader(shipped):
    """Has the examples, and each file that a page spells out under a `# name` line."""
    shutil.copytree(ROOT / "examples", shipped.folder / "examples")
    for page in PAGES:
        for _, block in BLOCK.findall((ROOT / page).read_text()):
            if named := re.match(r"# (\w+\.(py|yaml))\n", block):
                (shipped.folder / named[1]).write_text(block)
    ran = set()

    def follow(words):
        name = next(iter(words[1:]), "").partition("@")[0]
        if words[0] in PLANNING and words[1] in schema.shipped():
            settings = [words[i + 1] for i, word in enumerate(words) if word == "--set"]
            cuts = cut_down(name, settings)
        else:
            cuts = SHORT_SEARCH if words[0] == "sweep" and "_search" in name else []
        if name in schema.shipped() and name not in ran and words[0] != "plan":
            ran.add(name)
            if words[0] != "sweep" or not cuts:
                shipped("sweep", name, *cut_down(name))
        return shipped(*words, *cuts)

    return follow


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_the_commands_of_a_page_parse_and_its_demo_commands_run(page, reader):
    known = typer.main.get_command(cli.app).commands
    for words in commands(page):
        known[words[0]].make_context(words[0], words[1:])
        if not why_not_run(words):
            done = reader(words)
            assert done.out or done.err, words


def test_the_guide_to_tuning_gives_the_table_that_it_shows(reader, shipped):
    reader(next(commands("docs/tuning.md")))
    reader(["report", "optimizers", "--table=results", "--output=shown.tex"])
    written = (shipped.folder / "shown.tex").read_text()
    page = (ROOT / "docs/tuning.md").read_text()
    assert (ROOT / "examples/tuning/optimizers.yaml").read_text() in page
    shown = re.findall(r"^\| (?:SGD|AdaGrad) .*", page, re.M)
    assert len(shown) == 2
    for cell in (cell.strip() for row in shown for cell in row.split("|")):
        assert cell.replace("±", r"$\pm$") in written


@pytest.mark.parametrize(("page", "package"), [("dmea", "lifelong"), ("bart", "commongen")])
def test_the_map_of_a_paper_names_what_exists(page, package):
    text = (ROOT / f"docs/{page}.md").read_text()
    places = re.findall(r"`(\S+\.py)`: (`\w+`(?:, `\w+`)*)", text)
    assert len(places) == text.count(".py`:") > 5
    for path, names in places:
        nodes = ast.walk(ast.parse((ROOT / "trainables" / package / path).read_text()))
        defined = {
            node.id if isinstance(node, ast.Name) else node.name
            for node in nodes
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }
        assert set(re.findall(r"\w+", names)) <= defined, path
    assert set(re.findall(r"`((?:dmea|bart)_\w+)`", text)) <= set(schema.shipped())


def keys_of(annotation):
    for name, field in getattr(annotation, "model_fields", {}).items():
        yield field.alias or name
        yield from keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from keys_of(argument)


def test_the_reference_names_the_whole_api_and_every_key_of_a_sweep_file():
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference.md").read_text())
    named = {word for span in spans for word in re.findall(r"\w+", span)}
    assert {*keys_of(schema.SweepFile), *trialtree.__all__} <= named
