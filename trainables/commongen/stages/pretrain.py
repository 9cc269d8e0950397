"""Stage one: domain-specific pre-training (section 2.1)."""

from random import Random
from typing import Any

from trainables.common.seeds import derive
from trainables.commongen.backbone import Backbone
from trainables.commongen.masking import Corruption, corrupt
from trainables.commongen.settings import Training
from trainables.training.config import Engine
from trialtree import Blob, stage


@stage(on="group")
def pretrain(
    backbone: Backbone,
    weights: Blob[dict[str, Any]] | None,
    sentences: Blob[list[str]],
    corruption: Corruption,
    training: Training,
    engine: Engine,
    seed: int,
) -> Blob[dict[str, Any]]:
    """Train the model to restore masked and shuffled sentences, and return its last weights."""
    from nltk.tokenize import NLTKWordTokenizer

    from trainables.commongen.fitting import fit
    from trainables.commongen.writer import Writer

    targets = sentences.load()
    # `word_tokenize` would first split sentences, which needs a downloaded model.
    words = NLTKWordTokenizer().tokenize_sents(targets)

    def corrupted(rng: Random) -> list[str]:
        return [" ".join(corrupt(sentence, corruption, rng)) for sentence in words]

    writer = Writer(backbone, weights)
    fit(writer, corrupted, targets, training, engine, derive(seed, "pretrain"))
    return Blob(writer.weights())
