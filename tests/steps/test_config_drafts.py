"""The sweep that `init` writes for a script with a config file of its own."""

from pathlib import Path

import pytest

from trialtree import InputError
from trialtree.starters.create import create

BASE = "optim: {lr: 1e-3}\nepochs: 3\nsave_dir: runs\nseed: 0\n"
REST = """
import yaml
c = yaml.safe_load(open(path))
out = Path(c["save_dir"])
score(lr=float(c["optim"]["lr"]), length=c["epochs"] + 100 * given, seed_seen=c["seed"])
"""
BY_OPTION = """
import argparse
p = argparse.ArgumentParser()
p.add_argument("--config", default="configs/base.yaml")
p.add_argument("--epochs", type=int, default=1)
path, given = p.parse_args().config, p.parse_args().epochs
"""
BY_POSITION = "path, given = sys.argv[1], 5  # As in configs/base.yaml.\n"


@pytest.mark.parametrize(
    ("start", "named"),
    [(BY_OPTION, "t.py"), (BY_POSITION, "t.py"), (BY_POSITION, "configs/base.yaml")],
)
def test_its_keys_can_be_varied_and_it_gets_the_seed_and_folder(
    scripts, monkeypatch, start, named
):
    scripts.write("", t=start + REST).put("configs/base.yaml", BASE)
    monkeypatch.chdir(scripts.path)
    Path("s.yaml").unlink()
    create(Path(named), Path("s.yaml"))
    assert "# optim.lr: 0.001" in Path("s.yaml").read_text()
    outcome = scripts.sweep("seeds=[4]", "config.optim.lr=0.5", "config.epochs=5")
    assert outcome.metrics == {"lr": 0.5, "length": 505, "seed_seen": 4}


def test_the_program_of_a_lone_config_file_must_be_filled_in(scripts, monkeypatch):
    scripts.put("sft.toml", "output_dir = 'runs'\nlr = 0.1")
    monkeypatch.chdir(scripts.path)
    create(Path("sft.toml"), Path("s.yaml"))
    with pytest.raises(InputError, match="replace CHANGE_ME"):
        scripts.planned()
    step = scripts.planned("command.run=cat {config:sft.toml}").sweep.spec.command
    assert step.config == {"output_dir": "{out}"}
