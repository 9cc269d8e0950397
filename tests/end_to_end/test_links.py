"""The links between the Markdown files, and the pages that the source names."""

import re

from tests.harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("skills/*/*.md")]
SOURCES = ("trialtree/**/*.py", "trainables/**/*.py", "benchmarks/*.py", "*.yaml")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_every_page_that_the_source_names_exists():
    texts = (file.read_text() for pattern in SOURCES for file in ROOT.glob(pattern))
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| .*?\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md"), re.M))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
