"""Each pair in turn: `python -m benchmarks --json [--device cuda]`."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks import dmea, sweep
from benchmarks.agreement import TOLERANCE, Comparison
from benchmarks.setting import Setting, positive, require_gpu
from trainables.training.config import Engine
from trialtree import InputError


def _bart_train(setting: Setting) -> Comparison:
    from benchmarks import bart  # The trainer takes seconds to import.

    return bart.training(setting)


PAIRS: dict[str, Callable[[Setting], Comparison]] = {
    "sweep": sweep.ablations,
    "dmea_train": dmea.training,
    "dmea_single_pass": partial(dmea.training, single_pass=True),
    "dmea_expand": partial(dmea.training, owners=dmea.CANDIDATES),
    "generate": dmea.generation,
    "bart_train": _bart_train,
}
"""Each key of the output's `ratios`, with the function that times both of its sides."""


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 1 if the two sides of a pair disagree. That pair gets no ratio."""
    parser = _parser()
    options = parser.parse_args(arguments)
    on_gpu = options.device == "cuda"
    keys = options.only or [key for key in PAIRS if not (on_gpu and key == "sweep")]
    if on_gpu:
        require_gpu(parser)
        if "sweep" in keys:
            parser.error("sweep times the demo, which runs on the CPU")
    if "bart_train" in keys and not find_spec("accelerate"):
        parser.error("bart_train's baseline needs accelerate: pip install accelerate")
    engine = Engine(
        precision=options.precision or ("bf16" if on_gpu else "fp32"),
        compile=on_gpu and not options.defaults,
    )
    setting = Setting(
        device=options.device,
        engine=engine,
        batches=options.batches or (16 if on_gpu else 4),
        rounds=options.rounds,
        tiny=options.tiny,
        data_dir=None if options.tiny else options.data_dir,
    )
    # The trainer may import DeepSpeed before our loop has told it the device.
    os.environ["DS_ACCELERATOR"] = setting.device
    results, ratios = {}, {}
    for key in keys:
        try:
            with redirect_stdout(sys.stderr):
                results[key] = result = PAIRS[key](setting)
        except InputError as error:
            parser.error(str(error))
        agrees = result.agreement["error"] <= TOLERANCE[setting.precision]
        ratios[key] = result.ratio if agrees else None
        print(_line(key, result, agrees), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        pairs = {key: asdict(result) for key, result in results.items()}
        report = {"ratios": ratios, "pairs": pairs, "engine": engine.model_dump()}
        print(json.dumps(report | setting.describe()))
    else:
        print("On {hardware}; weights: {weights}; rows: {rows}.".format_map(setting.describe()))
    return int(None in ratios.values())


def _line(key: str, result: Comparison, agrees: bool) -> str:
    verdict = f"{result.ratio:.2f}×" if agrees else "the results differ"
    error = result.agreement["error"]
    memory = f"{result.ours['peak_gib']:.1f} against {result.baseline['peak_gib']:.1f} GiB"
    speed = f"{result.ours['round_seconds']:.2f} against {result.baseline['round_seconds']:.2f} s"
    return f"{key}: {verdict} ({speed}, {memory}, error {error:.1e})"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print one object, with every figure")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--precision", choices=["fp32", "bf16"], help="of both sides: bf16 on a GPU, else fp32")
    add("--defaults", action="store_true", help="leave engine.compile off on a GPU")
    add("--only", nargs="+", choices=list(PAIRS), metavar="KEY")
    add(
        "--data-dir",
        type=Path,
        default=os.environ.get("TRIALTREE_DATA_DIR") or None,
        help="for real rows, with two tokenisers from the Hub; TRIALTREE_DATA_DIR by default",
    )
    add("--batches", type=positive, help="in a round: 4 on a CPU, 16 on a GPU")
    add("--rounds", type=positive, default=3, help="to take the median of; sweep runs once")
    add("--tiny", action="store_true", help="tiny models and random rows, to see that it runs")
    return parser


if __name__ == "__main__":
    sys.exit(main())
