"""`init` on each library's style. The library itself parses the command that is written."""

import pytest

from tests.starters.running import received

pytestmark = pytest.mark.slow

SHOW = "import json\ndef show(values): print(json.dumps(values, default=str, sort_keys=True))\n"
CLICK = """
import click
@click.group()
def cli(): ...
@cli.command()
def prepare(): ...
@cli.command("train")
@click.argument("data", default="my data")
@click.option("-l", "--lr", default=1e-3, show_default=True)
@click.option("--batch-size", "batch", type=click.IntRange(min=1), default=4)
@click.option("--mirror", type=bool, default=True)
@click.option("--aug", type=click.Choice(["no", "ada"]), default="no")
@click.option("--amp/--no-amp", default=True)
@click.option("--fast", is_flag=True)
@click.option("--tag", multiple=True, default=["a", "b"])
@click.option("--betas", nargs=2, type=float, default=(0.9, 0.99))
@click.option("--gamma", type=float)
@click.option("--seed", default=0)
@click.option("--outdir", type=click.Path(file_okay=False), default="runs")
def fit(**options): show(options)
cli()
"""
TYPER = """
import typer
from pathlib import Path
from typing import Annotated, List, Optional
app = typer.Typer()
@app.command()
def main(
    ctx: typer.Context,
    data: Annotated[str, typer.Argument()] = "my data",
    lr: Annotated[float, typer.Option("--rate", "-r", help="The rate.")] = 1e-3,
    batch_size: int = typer.Option(4, help="The batch."),
    amp: bool = True,
    fast: bool = typer.Option(False, "--fast"),
    tag: List[str] = typer.Option(["a", "b"]),
    gamma: Optional[float] = None,
    seed: int = 0,
    output_dir: Path = Path("runs"),
): show({k: v for k, v in locals().items() if k != "ctx"})
app()
"""
ABSL = """
from absl import app, flags
flags.DEFINE_float("lr", 1e-3, "The rate.")
flags.DEFINE_enum("aug", "no", ["no", "ada"], "The kind.")
flags.DEFINE_bool(name="amp", default=True, help="Mixed precision.")
flags.DEFINE_list("tasks", ["a", "b"], "The tasks.")
flags.DEFINE_multi_integer("sizes", [1, 2], "The sizes.")
flags.DEFINE_integer("seed", 0, "The seed.")
flags.DEFINE_string("workdir", None, "The folder.")
own = flags.FLAGS.get_key_flags_for_module(__import__("sys").argv[0])
app.run(lambda _: show({flag.name: flag.value for flag in own}))
"""
FIRE = """
import fire
def train(lr=1e-3, version="1.0", name="gpt", amp: bool = True, modules=["q", "v"], gamma=None,
          *, seed=0, output_dir="runs"):
    show(locals())
def evaluate(model): ...
fire.Fire({"evaluate": evaluate, "train": train})
"""
TYRO = """
import tyro
from dataclasses import asdict, dataclass, field
@dataclass
class Optimizer:
    learning_rate: float = 1e-3
    '''The rate.'''
    use_nesterov: bool = True
    betas: tuple[float, float] = (0.9, 0.99)
@dataclass
class Args:
    optim: Optimizer = field(default_factory=Optimizer)
    critic: Optimizer = field(default_factory=lambda: Optimizer(learning_rate=0.5))
    capture_video: bool = False
    target_kl: float | None = None
    seed: int = 1
    output_dir: str = "runs"
show(asdict(tyro.cli(Args)))
"""
GLOBALS = """
out_dir = "out"
lr = 6e-4
steps = 5 * 8
bias = False
seed = 1
exec(open("configurator.py").read())
show(dict(out_dir=out_dir, lr=lr, steps=steps, bias=bias, seed=seed))
"""
CONFIGURATOR = """
import ast, sys
for key, text in (word[2:].split("=") for word in sys.argv[1:]):
    globals()[key] = text if isinstance(globals()[key], str) else ast.literal_eval(text)
"""
CONFIG = """
from dataclasses import dataclass, fields
@dataclass
class Config:
    lr: float = 1e-3
    tie: bool = True
    seed: int = 0
    out_dir: str = "runs"
"""
LOOP = """
import argparse
p = argparse.ArgumentParser()
for f in fields(Config):
    p.add_argument("--" + f.name.replace("_", "-"), type=f.type, default=f.default)
show(vars(p.parse_args()))
"""
OMEGACONF = """
from omegaconf import OmegaConf
show(dict(OmegaConf.merge(OmegaConf.structured(Config), OmegaConf.from_cli())))
"""
OPTIM = {"learning_rate": 0.25, "use_nesterov": False, "betas": [0.1, 0.2]}
CASES = {
    "click": (
        CLICK,
        "outdir",
        {"data": "x", "lr": 0.5, "mirror": False, "amp": False, "fast": True, "gamma": 2.0}
        | {"tag": ["c"], "betas": [0.1, 0.2]},
    ),
    "typer": (TYPER, "output_dir", {"data": "x", "amp": False, "fast": True, "tag": ["c", "d"]}),
    "absl": (ABSL, "workdir", {"lr": 0.5, "amp": False, "sizes": [3], "aug": "ada"}),
    "fire": (FIRE, "output_dir", {"lr": 0.5, "amp": False, "modules": ["k"], "gamma": 2}),
    "tyro": (TYRO, "output_dir", {"optim": OPTIM, "capture_video": True, "target_kl": 0.1}),
    "loop": (CONFIG + LOOP, "out_dir", {"lr": 0.5, "tie": False}),
    "omegaconf": (CONFIG + OMEGACONF, "out_dir", {"lr": 0.5, "tie": False}),
    "globals": (GLOBALS, "out_dir", {"lr": 0.5, "bias": True}),
}


@pytest.mark.parametrize("library", CASES)
def test_a_script_gets_its_own_defaults_and_each_change(init, library):
    script, out, changes = CASES[library]
    made = init({"t.py": SHOW + script, "configurator.py": CONFIGURATOR})
    subcommand = ["train"] * (library in ("click", "fire"))
    expected = received(["python", "t.py", *subcommand]) | {"seed": 7, out: "OUT"}
    assert repr(received(made.command())) == repr(expected)
    assert received(made.command(**changes)) == expected | changes
    assert made.spec.seeds == (1, 2, 3) and len(made.spec.config) > 1


def test_each_switch_says_what_the_script_sees(init):
    script = """
import argparse
from options import add_common
p = argparse.ArgumentParser()
p.add_argument("--shuffle", action="store_false")
p.add_argument("--pretrained", action="store_true", default=True)
p.add_argument("--amp", action="store_true")
p.add_argument("--no-amp", dest="amp", action="store_false")
p.set_defaults(amp=True)
add_common(p)
show(vars(p.parse_args()))
"""
    options = "def add_common(parser):\n    parser.add_argument('--crf', action='store_true')"
    made = init({"t.py": SHOW + script, "options.py": options})
    assert made.spec.config == {"shuffle": True, "amp": True, "crf": False}
    for settings in (made.spec.config, {k: not v for k, v in made.spec.config.items()}):
        assert received(made.command(**settings)) == settings | {"pretrained": True}
    assert "--pretrained was left out" in made.notes


def test_an_option_that_the_script_writes_to_gets_the_steps_folder(init):
    script = """
    p.add_argument("--save", default="net.pt")
    p.add_argument("--best", default="models/best.pt")
    p.add_argument("--data_dir", default="data")
    p.add_argument("--output", type=int, default=10)
    torch.save(net, args.best)
    torch.save(rows, os.path.join(args.data_dir, "cached.pt"))
    """
    words = init({"t.py": script}).command()[2:]
    assert words == ["--save=OUT/net.pt", "--best=OUT/best.pt", "--data_dir=data", "--output=10"]
