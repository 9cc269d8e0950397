"""Decoding with a trained model."""

from typing import Any

from trainables.commongen.backbone import Backbone
from trainables.commongen.settings import Decoding
from trainables.training.config import Precision
from trialtree import Blob, stage


@stage(on="device")
def predict(
    backbone: Backbone,
    weights: Blob[dict[str, Any]],
    prompts: Blob[list[str]],
    concepts: Blob[list[list[str]]],
    source_tokens: int,
    decoding: Decoding,
    precision: Precision,
) -> Blob[list[str]]:
    """Generate one sentence for each prompt, which holds the `concepts` of the same index."""
    from trainables.commongen.writer import Writer

    writer = Writer(backbone, weights)
    sources = writer.encode_sources(prompts.load(), source_tokens)
    return Blob(writer.write(sources, decoding, precision, concepts.load()))
