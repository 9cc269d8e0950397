"""The demo's substitute for a pretrained checkpoint."""

from random import Random
from typing import Any

from trainables.common.seeds import derive
from trainables.commongen.backbone import Tiny
from trainables.commongen.masking import mask_spans, select
from trainables.commongen.settings import Training
from trainables.training.config import AdamW, Engine
from trialtree import Blob, stage

TRAINING = Training(optimiser=AdamW(lr=4e-3, clip=1.0), epochs=1, warmup_steps=40)
MASK_PROBABILITY = 0.3


@stage(on="group")
def warm_up(tiny: Tiny, sentences: Blob[list[str]]) -> Blob[dict[str, Any]]:
    """Train a tiny model to fill gaps in unshuffled sentences, as BART's own pre-training does.

    The stage takes no seed, because every trial starts from the same checkpoint.
    """
    import torch

    from trainables.commongen.fitting import fit
    from trainables.commongen.writer import Writer

    targets = sentences.load()

    def with_gaps(rng: Random) -> list[str]:
        return [
            " ".join(mask_spans(words, select(len(words), MASK_PROBABILITY, "independent", rng)))
            for words in map(str.split, targets)
        ]

    seed = derive(0, "warm_up")
    torch.manual_seed(seed)
    writer = Writer(tiny)
    fit(writer, with_gaps, targets, TRAINING, Engine(), seed)
    return Blob(writer.weights())
