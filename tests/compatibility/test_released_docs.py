"""What the last release's docs show still works: its names, commands, sweep files and programs."""

import pkgutil
import re

import pytest
import typer.main
import yaml

import trialtree
from tests.compatibility import names
from tests.end_to_end.test_docs import commands_in
from tests.harness import ROOT, inline, plan_of
from trainables.catalog import OwnTask
from trainables.settings import Engine
from trialtree import cli
from trialtree.sweep_file import schema

WITHDRAWN = set()
"""The commands and options that are gone. CHANGELOG.md says what takes the place of each."""
SHORT_DMEA = (
    "grid.order=[[res, hotel]]",
    "config.data={train_rows: 16, eval_rows: 2, max_tokens: 32}",
    "config.epochs=1",
    "config.expansion_epochs=1",
)


def blocks(release, kind):
    return [text for page in release.docs.values() for found, text in page if found == kind]


@pytest.fixture(scope="module")
def copied(last):
    """Has the release's examples, and each file that a page spells out under a `# name` line."""
    for text in blocks(last, "python") + blocks(last, "yaml"):
        if named := re.match(r"# (\w+\.(py|yaml))\n", text):
            (last.copied / named[1]).write_text(text)
    return last.copied


def finished(file, home, *settings, **options):
    records = inline(file, home, *settings, **options).records.values()
    return {record.error or record.status for record in records} == {"finished"}


def test_the_names_of_the_api_and_of_commands_and_options_remain(last):
    assert set(last.names["api"]) <= set(trialtree.__all__)
    assert set(last.names["commands"]) - set(names.commands()) == WITHDRAWN


def test_every_command_parses(last):
    known = typer.main.get_command(cli.app).commands
    lines = [words for text in blocks(last, "sh") for words in commands_in(text)]
    assert len(lines) > 50
    for words in lines:
        if not WITHDRAWN & {words[0], *(f"{words[0]} {word}" for word in words)}:
            known[words[0]].make_context(words[0], words[1:])


def test_every_sweep_file_and_every_part_of_one_is_valid(last, tmp_path):
    for text in blocks(last, "yaml"):
        data = yaml.safe_load(text)
        if data.keys() == {"engine"}:
            Engine(**data["engine"])
        elif "train" in data:
            OwnTask(**data, input="a", target="b", metric="em")
        elif not data.keys() & schema.SweepFile.model_fields.keys():
            OwnTask(**next(iter(data.values())))
        else:
            is_whole = data.keys() & {"trainable", "steps", "command", "extends"}
            base = "extends: dmea_search" if "search" in data else "trainable: line:run"
            (tmp_path / "s.yaml").write_text(text if is_whole else f"{base}\n{text}")
            schema.load(str(tmp_path / "s.yaml"), "demo")


def test_the_cluster_files_name_what_exists(copied):
    # Users keep copies of these files.
    for config in ("cluster.yaml", "lab.yaml"):
        text = (copied / config).read_text()
        assert all((ROOT / path).exists() for path in re.findall(r"~/trialtree/([\w./-]+)", text))
        [module] = re.findall(r"python -m (trialtree\S+)", text)
        assert pkgutil.resolve_name(module)


@pytest.mark.parametrize("name", ["line", "examples/digits"])
@pytest.mark.slow
def test_a_sweep_runs(copied, tmp_path, name):
    assert finished(copied / f"{name}.yaml", tmp_path, "seeds=[1]")


@pytest.mark.parametrize("name", ["examples/digits_search", "examples/two_steps/lora"])
def test_a_long_sweep_is_planned(copied, tmp_path, name):
    assert plan_of(copied / f"{name}.yaml", tmp_path).id


@pytest.mark.slow
@pytest.mark.parametrize("name", ["epochs", "parts"])
def test_a_program_that_trains_in_parts_runs(copied, tmp_path, name):
    (copied / "s.yaml").write_text(f"trainable: {name}:run")
    assert finished(copied / "s.yaml", tmp_path)


@pytest.mark.slow
def test_the_program_for_larger_models_runs(copied, tmp_path):
    from transformers import ByT5Tokenizer, LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=384, num_hidden_layers=1, **sizes)
    for part in (LlamaForCausalLM(config), ByT5Tokenizer()):
        part.save_pretrained(tmp_path / "model")
    settings = ("resources.workers=1", f"config.model={tmp_path / 'model'}")
    assert finished(copied / "tune.yaml", tmp_path / "home", *settings)


@pytest.mark.slow
def test_a_lifelong_method_and_a_similarity_run(copied, warm_home):
    (copied / "s.yaml").write_text(
        "extends: {file: dmea_ablations, without: [variants, claims, table]}\n"
        "variants: {a: {method: 'anchored:learn'}, b: {similarity: 'overlap:jaccard'}}"
    )
    assert finished(copied / "s.yaml", warm_home(), "seeds=[1]", *SHORT_DMEA)
