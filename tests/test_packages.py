"""`trialtree-engine` is the full package without what only the papers need."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness import ROOT, plan_of
from trialtree import InputError
from trialtree.environment import torch_build
from trialtree.values.function import find

FULL, ENGINE = (
    tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "engine")
)
FOR_PAPERS = {
    *("adapters", "datasets", "deepspeed", "evaluate", "huggingface-hub", "lemminflect", "nltk"),
    *("openpyxl", "pycocoevalcap", "rouge-score", "spacy", "tokenizers", "torch", "transformers"),
}


def name_of(requirement):
    return canonicalize_name(Requirement(requirement).name)


def test_the_two_packages_differ_only_in_what_the_papers_need():
    shared = [line for line in FULL["project"]["dependencies"] if name_of(line) not in FOR_PAPERS]
    assert ENGINE["project"]["dependencies"] == shared
    for key in ("requires-python", "scripts"):
        assert ENGINE["project"][key] == FULL["project"][key]
    for key in ("dynamic", "package-data"):
        assert ENGINE["tool"]["setuptools"][key] == FULL["tool"]["setuptools"][key]


@pytest.mark.slow
def test_the_engine_imports_nothing_of_the_papers_but_torch_and_that_only_on_demand():
    providers, found = packages_distributions(), set()
    for path in (ROOT / "trialtree").rglob("*.py"):
        module = ast.parse(path.read_text())
        for node in ast.walk(module):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for top in {name.partition(".")[0] for name in names}:
                if FOR_PAPERS & set(map(canonicalize_name, providers.get(top, ()))):
                    found.add((top, "at the top" if node in module.body else "on demand"))
    assert found == {("torch", "on demand")}


def test_asking_the_engine_for_a_papers_code_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("trainables.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "trainables", None)
    with pytest.raises(InputError, match="Install trialtree in place of trialtree-engine"):
        find("trainables.lifelong:run")


def test_a_gaussian_process_is_refused_without_torch(monkeypatch, tmp_path):
    monkeypatch.setattr(torch_build, "IS_INSTALLED", False)
    with pytest.raises(InputError, match="gp needs torch"):
        plan_of(ROOT / "examples/digits_search.yaml", tmp_path, "search.sampler=gp")
