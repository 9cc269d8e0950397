"""Measure throughput and GPU memory at the papers' sizes: `python -m benchmarks.sizes`."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import product

from benchmarks import bart, dmea, models, rows
from benchmarks.models import MAX_TOKENS, TASK
from benchmarks.setting import Setting, require_gpu
from benchmarks.timing import Clock, time_our_loop
from trainables.commongen.fitting import batch_loss
from trainables.commongen.settings import Decoding
from trainables.lifelong import decoding
from trainables.lifelong.batches import DECODING_BATCH
from trainables.lifelong.tokens import SPECIAL_TOKENS
from trainables.training.config import Engine

PLAIN = [Engine(), Engine(precision="bf16")]
TUNED = [Engine(precision="bf16", compile=True, zero_stage=stage) for stage in (0, 2)]
BATCHES = 6
SUMMARY_TOKENS = 64
SENTENCE_TOKENS = 20
PROMPT_TOKENS = MAX_TOKENS - SPECIAL_TOKENS - SUMMARY_TOKENS


def gpt2_step(owners: Sequence[str], long: bool, setting: Setting) -> dict[str, float]:
    """Time GPT-2's training with both losses, on E2E's rows or `long` rows of maximum length."""
    count = setting.batches * dmea.BATCH_SIZE
    samples = (
        rows.articles(count, PROMPT_TOKENS, SUMMARY_TOKENS) if long else rows.e2e(setting, count)
    )
    model, batches = models.gpt2(setting, owners), rows.batched(samples, dmea.BATCH_SIZE)
    return time_our_loop(model, partial(dmea.our_loss, model), batches, setting)


def gpt2_decoding(setting: Setting) -> dict[str, float]:
    """Time GPT-2's decoding of one batch of long rows."""
    model = models.gpt2(setting).requires_grad_(False)
    prompts = [row.prompt for row in rows.articles(DECODING_BATCH, PROMPT_TOKENS, 0)]
    clock = Clock(setting)
    for batch in clock.rounds([prompts]):
        decoding.generate(model, TASK, batch, max_new_tokens=SUMMARY_TOKENS)
    return clock.summary(len(prompts))


def bart_step(setting: Setting) -> dict[str, float]:
    """Time BART-large's training."""
    writer = models.bart(setting, "large")
    pairs = rows.commongen(setting, setting.batches * bart.BATCH_SIZE)
    batches, loss = rows.batched(pairs, bart.BATCH_SIZE), partial(batch_loss, writer)
    return time_our_loop(writer.model, loss, batches, setting)


def bart_beam_search(setting: Setting) -> dict[str, float]:
    """Time BART-large's decoding of one batch with five beams."""
    writer = models.bart(setting, "large")
    search = Decoding(beams=5, max_tokens=SENTENCE_TOKENS, batch_size=bart.BATCH_SIZE)
    sources = [source for source, _ in rows.commongen(setting, bart.BATCH_SIZE)]
    clock = Clock(setting)
    for batch in clock.rounds([sources]):
        writer.write(batch, search, setting.precision)
    return clock.summary(len(sources))


TRAINING: dict[str, Callable[[Setting], dict[str, float]]] = {
    "gpt2_modules": partial(gpt2_step, [TASK], False),
    "gpt2_modules_long": partial(gpt2_step, [TASK], True),
    "gpt2_whole_long": partial(gpt2_step, [], True),
    "bart_large": bart_step,
}
DECODING = {"gpt2_decoding": gpt2_decoding, "bart_large_beam_search": bart_beam_search}


def main() -> None:
    """Print a line of JSON for each measurement."""
    parser = argparse.ArgumentParser("python -m benchmarks.sizes", description=__doc__)
    parser.parse_args()
    require_gpu(parser)
    print(json.dumps(Setting("cuda", Engine(), BATCHES).describe()))
    for works, engines in ((TRAINING, PLAIN + TUNED), (DECODING, PLAIN)):
        for (name, measure), engine in product(works.items(), engines):
            with redirect_stdout(sys.stderr):
                figures = measure(Setting("cuda", engine, BATCHES))
            print(json.dumps({"work": name, "engine": engine.model_dump()} | figures), flush=True)


if __name__ == "__main__":
    main()
