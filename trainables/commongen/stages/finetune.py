"""Stage two: fine-tuning on concepts (section 2.2), with selection by validation ROUGE-L."""

from dataclasses import dataclass
from random import Random
from typing import Any

from trainables.common.seeds import derive
from trainables.commongen.backbone import Backbone
from trainables.commongen.concepts import ConceptSet, per_row, sentences
from trainables.commongen.masking import Layout, prompt
from trainables.commongen.settings import Decoding, Training
from trainables.training.config import Engine
from trialtree import Blob, log_metrics, stage


@dataclass(frozen=True)
class Validation:
    sets: Blob[list[ConceptSet]]
    prompts: Blob[list[str]]
    decoding: Decoding
    every: int
    """In epochs. The last epoch is always validated."""


@dataclass(frozen=True)
class Selected:
    """The epoch that validated best; of equals, the first."""

    weights: Blob[dict[str, Any]]
    epoch: int
    rouge_l: float


@stage(on="group")
def finetune(
    backbone: Backbone,
    weights: Blob[dict[str, Any]] | None,
    train: Blob[list[ConceptSet]],
    layout: Layout,
    training: Training,
    validation: Validation,
    engine: Engine,
    seed: int,
) -> Selected:
    """Learn to write each reference from its concepts."""
    from trainables.commongen.fitting import fit
    from trainables.commongen.metrics.rouge import Rouge
    from trainables.commongen.writer import Writer

    sets, valid = train.load(), validation.sets.load()
    writer = Writer(backbone, weights)
    sources = writer.encode_sources(validation.prompts.load(), training.source_tokens)
    found: dict[str, Any] = {"validated": 0}

    def prompts(rng: Random) -> list[str]:
        return [prompt(s["concepts"], layout, rng) for s in sets for _ in s["references"]]

    def validate(epoch: int) -> None:
        skipped = epoch % validation.every and epoch < training.epochs
        if skipped or epoch <= found["validated"]:
            return
        mine = writer.write(_my_part(sources), validation.decoding, engine.precision)
        score = Rouge().compute(
            predictions=per_row(_gather(mine), valid), references=sentences(valid)
        )["rouge_l"]
        log_metrics({"valid_rouge_l": score}, step=epoch)
        if "score" not in found or score > found["score"]:
            found.update(score=score, epoch=epoch, weights=Blob(writer.weights()))
        found["validated"] = epoch

    fit(
        writer,
        prompts,
        sentences(sets),
        training,
        engine,
        derive(seed, "finetune"),
        validate,
        found,
    )
    return Selected(found["weights"], found["epoch"], found["score"])


def _my_part(rows: list[list[int]]) -> list[list[int]]:
    import torch.distributed as dist

    rank, workers = dist.get_rank(), dist.get_world_size()
    return rows[len(rows) * rank // workers : len(rows) * (rank + 1) // workers]


def _gather(mine: list[str]) -> list[str]:
    import torch.distributed as dist

    parts: list[list[str]] = [[] for _ in range(dist.get_world_size())]
    dist.all_gather_object(parts, mine)
    return [text for part in parts for text in part]
