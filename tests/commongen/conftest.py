import shutil
from importlib.util import find_spec

import pytest

from trainables.commongen import synthetic
from trainables.commongen.concepts import concept_lines, sentences
from trialtree import Setup


@pytest.fixture
def setup(tmp_path):
    """Return a setup whose data folder holds the synthetic data, laid out as CommonGen's files."""
    folder = tmp_path / "data" / "commongen"
    folder.mkdir(parents=True)
    for name, split in synthetic.splits().items():
        (folder / f"{name}_src.txt").write_text("\n".join(concept_lines(split.sets)))
        (folder / f"{name}_trg.txt").write_text("\n".join(sentences(split.sets)))
    return Setup(tmp_path / "home", tmp_path / "data")


@pytest.fixture
def java():
    if not shutil.which("java"):
        pytest.skip("needs Java")


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))


@pytest.fixture
def spacy_model():
    if not find_spec("en_core_web_sm"):
        pytest.skip("needs spaCy's en_core_web_sm: run scripts/install-spacy-model")


@pytest.fixture
def save_model(tmp_path):
    """Return a function that saves a tiny untrained checkpoint and returns its folder."""

    def save(family, **generation):
        import torch

        from trainables.commongen.backbone import Tiny
        from trainables.commongen.writer import Writer

        torch.manual_seed(0)
        writer, folder = Writer(Tiny(family, synthetic.vocabulary())), tmp_path / family
        writer.model.generation_config.update(**generation)
        writer.model.save_pretrained(folder)
        writer.tokenizer.save_pretrained(folder)
        return folder

    return save
