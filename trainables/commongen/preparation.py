"""The checks, loading and notes that come before a trial starts."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

from trainables.common import pretrained
from trainables.commongen import corpus, ratings, study, synthetic
from trainables.commongen.backbone import Backbone, Family, Tiny
from trainables.commongen.config import CommonGenConfig
from trainables.commongen.masking import MASK
from trainables.commongen.metrics import toolkit
from trainables.commongen.metrics.official import SCORES
from trainables.training.config import Engine
from trialtree import Blob, InputError, Prepared, Setup

TINY: dict[str, Family] = {f"tiny-{family}": family for family in get_args(Family)}
WARM_UP_SENTENCES = 12_800
SMOKE_STEPS = 3


@dataclass(frozen=True)
class Inputs:
    """The model, data, metrics and ratings that `prepare` passes to a trial."""

    backbone: Backbone
    background: Blob[list[str]] | None
    """The sentences on which a tiny model is warmed up, or None for a pretrained model."""
    study: study.Study
    metrics: dict[str, str]
    """The metrics that can run, as in `Toolkit.ready`."""
    ratings: Blob[dict[str, list[int]]]
    """The human ratings of each sentence, by its id in the rating sheets."""
    engine: Engine
    """The config's engine, with the choices of `auto` made."""


def prepare(config: CommonGenConfig, setup: Setup) -> Prepared:
    """Load and check a trial's inputs, and collect the notes to print with its results."""
    is_synthetic = config.data.source == "synthetic"
    sheet_ratings = ratings.read_sheets(config.ratings or ())
    splits = synthetic.splits() if is_synthetic else corpus.load(setup)
    data, data_notes = study.build(config.data, *splits.values(), setup.purpose == "search")
    if setup.purpose == "smoke":
        batch = max(config.pretraining.batch_size, config.finetuning.batch_size)
        data = study.longest(data, SMOKE_STEPS * batch, config.decoding.batch_size)
    rows = min(domain.train_rows for domain in data.domains)
    if config.n is not None and config.n > rows:
        raise InputError(f"n is {config.n}, but there are only {rows} rows to draw from.")
    backbone, tools = _resolve_backbone(config), toolkit.detect(setup)
    engine, engine_notes = config.engine.choose(setup, graphs=_family(backbone) == "bart")

    chosen = config.model_copy(update={"engine": engine})
    if config.pretrain and chosen.pretraining_engine() != engine:
        engine_notes += (f"Stage one uses fp32, as its rate is too low for {engine.precision}.",)

    sources = {path: sha for split in splits.values() for path, sha in split.checksums}
    if isinstance(backbone, pretrained.Pretrained):
        sources[backbone.name] = backbone.revision
    background = _background() if isinstance(backbone, Tiny) else None
    return Prepared(
        Inputs(backbone, background, data, tools.ready, Blob(sheet_ratings), engine),
        (*_notes(config, data), *data_notes, *tools.notes, *engine_notes),
        sources,
        () if config.data.continual else _objectives(tools.ready),
    )


def _objectives(ready: dict[str, str]) -> tuple[str, ...]:
    """Return the names of the scores that a search can optimise."""
    return tuple(f"valid/{name}" for name in SCORES if name.partition("_")[0] in ready)


def _resolve_backbone(config: CommonGenConfig) -> Backbone:
    """Return the backbone that `config.model` names, after checking that it suits the config."""
    backbone: Backbone
    if config.model in TINY:
        if config.data.source != "synthetic":
            raise InputError(
                f"{config.model} knows only the demo's words. Set data.source to synthetic, or "
                "name a pretrained model."
            )
        backbone = Tiny(TINY[config.model], synthetic.vocabulary())
        has_mask_token = backbone.family == "bart"
    else:
        backbone = pretrained.resolve(config.model)
        has_mask_token = _has_mask_token(backbone)
    if not has_mask_token and (config.pretrain or config.masks not in ("none", "spaced")):
        raise InputError(
            f"{config.model} has no {MASK} token, which both stages need. Use BART, or "
            "set `pretrain: false` and `masks: none` for plain fine-tuning."
        )
    return backbone


def _family(backbone: Backbone) -> str:
    if isinstance(backbone, Tiny):
        return backbone.family
    return str(json.loads(Path(backbone.folder(), "config.json").read_bytes())["model_type"])


@cache
def _has_mask_token(model: pretrained.Pretrained) -> bool:
    """Return whether the model can read the mask token. Unsupported models raise an error."""
    folder = Path(model.folder())
    try:
        settings = json.loads((folder / "config.json").read_text())
        if (family := settings.get("model_type")) not in get_args(Family):
            raise InputError(f"{model.name} is a {family} model. Use a BART, T5 or GPT-2.")
        if family != "bart":
            return False
        if (folder / "vocab.json").is_file():
            tokens = json.loads((folder / "vocab.json").read_bytes())
        else:
            added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
            tokens = {token["content"]: token["id"] for token in added}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the model {model.name}: {error}") from None
    # bart-large-cnn's tokeniser has the token, but the model has no embedding for it.
    return tokens.get(MASK, math.inf) < settings["vocab_size"]


@cache
def _background() -> Blob[list[str]]:
    return Blob(synthetic.background(WARM_UP_SENTENCES))


def _notes(config: CommonGenConfig, data: study.Study) -> Iterator[str]:
    """Yield the notes that a reader needs to interpret the results."""
    if config.data.source == "synthetic":
        yield "Synthetic data: these numbers say nothing about CommonGen or the paper."
    else:
        yield (
            f"Beam search uses {config.decoding.beams} beams. The paper gives no beam size, and "
            "its code uses 5. ROUGE is computed by rouge_score, whereas CommonGen's official "
            "evaluation runs the Perl script."
        )
    if config.n is not None:
        per_size = " of each size" if config.data.continual else ""
        yield f"Stage two trains on n = {config.n} rows{per_size}, drawn by the seed."
    if config.pretrain and (config.n is not None or config.data.continual):
        if config.pretrain_on == "sampled":
            yield "Stage one sees only the sentences that stage two trains on."
        else:
            held_out = " except the held-out ones" if config.data.continual else ""
            yield (
                f"Stage one sees all training sentences{held_out}, not only those of stage two. "
                "`pretrain_on: sampled` limits it to those."
            )
    training = config.finetuning
    rows = config.n or min(domain.train_rows for domain in data.domains)
    steps = training.epochs * math.ceil(rows / training.batch_size)
    if steps < training.warmup_steps:
        yield (
            f"Fine-tuning ends after {steps} of its {training.warmup_steps} warm-up steps, so "
            "the learning rate never reaches its peak."
        )
    if config.ratings == ():
        yield (
            "human is missing: export a sheet with `trialtree sheet`, have it filled in, and "
            "list the copies under `ratings`."
        )
    elif config.ratings:
        yield (
            f"human is the mean over {len(config.ratings)} rating sheet(s). It is missing for a "
            "trial with a sentence that no sheet rates."
        )
