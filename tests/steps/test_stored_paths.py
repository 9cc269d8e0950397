"""Absolute paths that a step writes into its folder."""

import json

import pytest

from trialtree.errors import Failure

pytestmark = pytest.mark.slow

CHAIN = """
steps:
  prep: python prep.py {out}
  prep2: python train.py {prep} {out}
  last: python last.py {prep2} {out}
"""


def test_paths_lead_to_the_copies_in_later_steps_and_in_an_export(scripts, run, tmp_path):
    prep = """
    (out / "vocab").write_text("7")
    (out / "meta.json").write_text(json.dumps({"vocab": str(out.resolve() / "vocab")}))
    """
    last = """
    base = Path(words[0], "adapter.yaml").read_text().removeprefix("base: ")
    vocab = json.loads(Path(base, "meta.json").read_text())["vocab"]
    score(size=int(Path(vocab).read_text()))
    """
    train = '(out / "adapter.yaml").write_text(f"base: {words[0]}")'
    scripts.write(CHAIN, prep=prep, train=train, last=last)
    assert run("sweep", "s.yaml", "--json").json["trials"][0]["metrics"] == {"size": 7}

    model = tmp_path / 'a "modèle"'
    run("export", "s", "--output", model)
    assert json.loads((model / "prep/meta.json").read_text()) == {"vocab": f"{model}/prep/vocab"}
    assert (model / "prep2/adapter.yaml").read_text() == f"base: {model}/prep"

    scripts.edit("prep.py", '("7")', '("7" * 1)  # The folder is the same.')
    assert scripts.sweep().executed == {"prep": 1}


def test_a_path_in_another_kind_of_file_is_left_alone_and_its_failure_is_explained(scripts):
    prep = '(out / "vocab").touch(); (out / "index.bin").write_text(str(out / "vocab"))'
    train = 'open(Path(words[0], "index.bin").read_text())'
    error = scripts.write(CHAIN, prep=prep, train=train, last="").sweep().record.error
    assert "That path was an earlier step's, and is gone." in Failure(error).cause
