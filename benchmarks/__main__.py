"""Time trialtree against its baselines: `python -m benchmarks --json [--device cuda]`."""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from benchmarks import dmea, search, sweep
from benchmarks.agreement import TOLERANCE, Comparison
from benchmarks.setting import Setting, positive, require_gpu
from benchmarks.timing import matmul_rate
from trainables.training.config import Engine
from trialtree import InputError


def _bart_train(setting: Setting) -> Comparison:
    from benchmarks import bart  # Imported late because the trainer takes seconds to load.

    return bart.training(setting)


def _lora_train(setting: Setting) -> Comparison:
    from benchmarks import lora

    return lora.training(setting)


SWEEPS: dict[str, Callable[[Setting], Comparison]] = {
    "small_sweep": sweep.digits,
    "sweep": sweep.ablations,
    "steps": sweep.two_steps,
    "search": search.against_unshared,
}
"""The pairs that time whole commands on the CPU."""
NEEDS = {
    "bart_train": ("accelerate",),
    "lora_train": ("accelerate", "peft"),
    "steps": ("hydra-joblib-launcher",),
}
"""The packages that a pair's baseline needs, beyond trialtree's own."""
PAIRS: dict[str, Callable[[Setting], Comparison]] = SWEEPS | {
    "dmea_train": dmea.training,
    "dmea_single_pass": partial(dmea.training, single_pass=True),
    "dmea_expand": partial(dmea.training, owners=dmea.CANDIDATES),
    "generate": dmea.generation,
    "bart_train": _bart_train,
    "lora_train": _lora_train,
}
"""The function that times both sides of each pair, by the pair's key in the output's `ratios`."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the chosen pairs, print the results and return the exit status.

    If the two sides of a pair disagree, or one fails, that pair gets no ratio and the status is 1.
    """
    parser = _parser()
    options = parser.parse_args(arguments)
    on_gpu = options.device == "cuda"
    left_out = SWEEPS if on_gpu else ["search"] if options.tiny else []
    keys = options.only or [key for key in PAIRS if key not in left_out]
    if on_gpu:
        require_gpu(parser)
        if on_cpu := [key for key in keys if key in SWEEPS]:
            parser.error(f"{on_cpu[0]} times a sweep on the CPU, so run it with --device cpu")
    for key in keys:
        if missing := [name for name in NEEDS.get(key, ()) if not any(distributions(name=name))]:
            parser.error(f"the baseline of {key} needs more: pip install {' '.join(missing)}")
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
    # The trainer may import DeepSpeed before our loop has set its device.
    os.environ["DS_ACCELERATOR"] = setting.device
    results, ratios = {}, dict[str, float | None].fromkeys(keys)
    for key in keys:
        try:
            with redirect_stdout(sys.stderr):
                result = PAIRS[key](setting)
        except InputError as error:
            if len(keys) == 1:
                parser.error(str(error))
            print(f"{key}: failed: {error}", file=sys.stderr)
            continue
        except Exception:
            print(f"{key}: failed:\n{traceback.format_exc()}", file=sys.stderr)
            continue
        results[key] = result
        agrees = result.agreement["error"] <= TOLERANCE[setting.precision]
        ratios[key] = result.ratio if agrees else None
        print(_format_result(key, result, agrees), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        pairs = {key: asdict(result) for key, result in results.items()}
        report: dict[str, Any] = {"ratios": ratios, "pairs": pairs, "engine": engine.model_dump()}
        if not on_gpu:
            report["matmul_gflop_per_second"] = matmul_rate() / 1e9
        print(json.dumps(report | setting.describe()))
    else:
        print("On {hardware}; weights: {weights}; rows: {rows}.".format_map(setting.describe()))
    return 1 if None in ratios.values() else 0


def _format_result(key: str, result: Comparison, agrees: bool) -> str:
    verdict = f"{result.ratio:.2f}×" if agrees else "the results differ"
    error = result.agreement["error"]
    memory = f"{result.ours['peak_gib']:.1f} against {result.baseline['peak_gib']:.1f} GiB"
    speed = f"{result.ours['round_seconds']:.2f} against {result.baseline['round_seconds']:.2f} s"
    return f"{key}: {verdict} ({speed}, {memory}, error {error:.1e})"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print all measurements as one JSON object")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="the device to run on")
    add(
        "--precision",
        choices=["fp32", "bf16"],
        help="the precision of both sides (default: bf16 on a GPU, fp32 on a CPU)",
    )
    add("--defaults", action="store_true", help="leave engine.compile off on a GPU")
    add("--only", nargs="+", choices=list(PAIRS), metavar="KEY", help="run only these pairs")
    add(
        "--data-dir",
        type=Path,
        default=os.environ.get("TRIALTREE_DATA_DIR") or None,
        help="use real rows from this data folder, which needs three tokenisers from the Hub "
        "(default: TRIALTREE_DATA_DIR)",
    )
    add(
        "--batches",
        type=positive,
        help="the number of batches in a round (default: 4 on a CPU, 16 on a GPU)",
    )
    add(
        "--rounds",
        type=positive,
        default=3,
        help="the number of timed rounds to take the median of (default: 3; sweeps run once)",
    )
    add(
        "--tiny",
        action="store_true",
        help="use tiny models and random rows, to check that the benchmarks run",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
