"""`ablate` and `extends`."""

import zipfile

import pytest

from trialtree import InputError
from trialtree.sites.cluster.bundle import JobBundle
from trialtree.sites.cluster.job_spec import JobSpec
from trialtree.sweep_file import schema

BASE = """\
trainable: a:b
config: {lr: 1.0, model: {depth: 2, width: 8}}
variants: {one: {}, v1.5: {lr: 2.0}}
profiles:
  demo: {config: {lr: 3.0, model: {depth: 1}}, seeds: [7]}
  paper: {}
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/base.yaml").write_text(BASE)

    def load(text, *settings, profile="demo"):
        (tmp_path / "s.yaml").write_text(text)
        return schema.load(str(tmp_path / "s.yaml"), profile, settings)

    return load


def test_ablate_gives_the_full_variant_and_one_without_each_part(load):
    text = "trainable: a:b\nablate: {dropout: 0.0, augment: false, adam.clip: null}\n"
    assert load(text).spec.variants == {
        "full": {},
        "no_dropout": {"dropout": 0.0},
        "no_augment": {"augment": False},
        "no_adam.clip": {"adam": {"clip": None}},
    }
    text = "trainable: a:b\nvariants: {other: , no_a: {b: 2}}\nablate: {a: 0}"
    assert list(load(text, "ablate.c=1").spec.variants.items()) == [
        ("full", {}),
        ("no_a", {"a": 0, "b": 2}),
        ("no_c", {"c": 1}),
        ("other", {}),
    ]


def test_a_files_own_keys_win_over_inherited_ones_in_every_profile(load):
    text = "extends: common/base.yaml\nconfig: {lr: 5.0}\nprofiles: {small: {seeds: [9]}}"
    demo, small = (load(text, profile=profile).spec for profile in ("demo", "small"))
    assert (demo.config, demo.seeds) == ({"lr": 5.0, "model": {"depth": 1, "width": 8}}, (7,))
    assert (small.config, small.seeds) == ({"lr": 5.0, "model": {"depth": 2, "width": 8}}, (9,))
    assert list(demo.profiles) == ["demo", "paper", "small"]


def test_without_leaves_keys_out(load):
    spec = load("extends: {file: common/base.yaml, without: [config.lr, variants.v1.5]}").spec
    assert "lr" not in spec.config and list(spec.variants) == ["one"]


def test_a_shipped_sweep_can_be_extended(load):
    mine = load("extends: {file: dmea_ablations, without: variants}\nablate: {replay: false}")
    assert mine.spec.config == schema.load("dmea_ablations", "demo").spec.config
    assert list(mine.spec.variants) == ["full", "no_replay"] and not mine.bases


def test_a_folder_is_relative_to_the_file_that_names_it(load, tmp_path):
    assert load("extends: common/base.yaml").folder == tmp_path
    (tmp_path / "common/base.yaml").write_text(BASE + "folder: .")
    assert load("extends: common/base.yaml").folder == tmp_path / "common"


def test_a_job_gets_every_extended_file(load, tmp_path):
    (tmp_path / "common/middle.yaml").write_text("extends: base.yaml\ntrainable: tests.toy:run")
    bundle = JobBundle(JobSpec())
    bundle.add_sweep(str(load("extends: common/middle.yaml").path), "demo", [])
    bundle.write(tmp_path / "job.zip")
    names = {name.rpartition("/")[2] for name in zipfile.ZipFile(tmp_path / "job.zip").namelist()}
    assert {"middle.yaml", "base.yaml", "dmea.yaml"} <= names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extends: s.yaml", "extend each other without end: s.yaml, s.yaml"),
        ("extends: dmea_ablation", "Did you mean 'dmea_ablations'"),
        ("extends: [a, b]", "extends.file is"),
        ('extends: "a\\x00"', "does not exist"),
        ("extends: {file: common/base.yaml, without: config.lr.x}", "has no key config.lr.x"),
        ("trainable: a:b\nprofiles: {demo: {extends: dmea_long}}", "Put it at the top"),
        ("trainable: a:b\nablate: [dropout]", "the value that turns it off"),
    ],
)
def test_mistakes_are_explained(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)
