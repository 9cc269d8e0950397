import subprocess
import sys

import pytest

from trainables.commongen.config import CommonGenConfig
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import merge

SWEEPS = ["main", "ablations", "mask_probability", "few_shot", "continual"]


def configs(name, profile):
    spec = schema.load(f"bart_{name}", profile).spec
    return {
        variant: CommonGenConfig(**merge(spec.config, changes or {}))
        for variant, changes in spec.variants.items()
    }


@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.parametrize(
    ("profile", "model"),
    [("demo", "tiny-bart"), ("small", "facebook/bart-base"), ("paper", "facebook/bart-large")],
)
def test_every_sweep_has_its_profiles_and_distinct_variants(name, profile, model):
    variants = configs(name, profile)
    assert variants["ours"].model == model
    assert len(set(variants.values())) == len(variants)
    assert {config.data.source == "synthetic" for config in variants.values()} == {
        profile == "demo"
    }


def test_the_paper_profile_has_the_settings_of_section_3_1():
    ours = configs("main", "paper")["ours"]
    one, two = ours.pretraining, ours.finetuning
    assert (one.optimiser.lr, one.epochs, one.warmup_steps) == (1e-7, 10, 0)
    assert (two.optimiser.lr, two.epochs, two.warmup_steps) == (2e-5, 10, 10_000)
    assert {(s.batch_size, s.source_tokens, s.target_tokens) for s in (one, two)} == {
        (32, 48, 128)
    }
    assert (ours.mask_probability, ours.masking, ours.masks) == (0.5, "independent", "around")


def test_the_authors_code_differs_from_the_paper_in_four_settings():
    variants = configs("ablations", "paper")
    one = variants["ours"].pretraining.model_dump() | {"source_tokens": 64, "target_tokens": 96}
    changes = {"masks": "before", "masking": "fixed_count", "pretraining": one}
    assert variants["authors_code"].model_dump() == variants["ours"].model_dump() | changes


def test_a_trials_driver_imports_no_heavy_library():
    code = "import sys, trainables.commongen; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"trainables.commongen.trial" in loaded.split()
    assert not {b"torch", b"transformers", b"spacy", b"evaluate", b"nltk"} & set(loaded.split())
