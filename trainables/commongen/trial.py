"""The two-stage method, as a chain of stages."""

from functools import partial
from typing import Any

from trainables.common.explicit import explicit
from trainables.commongen import ratings, subsets, transfer
from trainables.commongen.backbone import Backbone, Tiny
from trainables.commongen.concepts import ConceptSet, concept_lines, per_row, sentences
from trainables.commongen.config import CommonGenConfig
from trainables.commongen.final import HANDLER, Final, fixed_prompt
from trainables.commongen.masking import Corruption, Layout
from trainables.commongen.metrics.official import SCORES
from trainables.commongen.preparation import Inputs, prepare
from trainables.commongen.settings import Training
from trainables.commongen.stages.finetune import Selected, Validation, finetune
from trainables.commongen.stages.predict import predict
from trainables.commongen.stages.pretrain import pretrain
from trainables.commongen.stages.score import score
from trainables.commongen.stages.warm_up import warm_up
from trainables.commongen.transfer import Scores
from trialtree import Blob, Prepared, Setup, keep_model, log_artifact, log_progress, one_run, scope

Sets = Blob[list[ConceptSet]]
Weights = Blob[dict[str, Any]]


class CommonGenTrial(CommonGenConfig):
    """The config that `run` takes. It adds `prepare` to the settings."""

    def prepare(self, setup: Setup) -> Prepared:
        """Load and check the corpus, the model and the metrics."""
        return prepare(self, setup)


def run(config: CommonGenTrial, seed: int, inputs: Inputs) -> dict[str, float | None]:
    """Pre-train, then fine-tune on each domain in turn, scoring all domains learnt so far.

    Each score is returned twice: under its split, as `test/bleu_4` or `valid/bleu_4`, and as
    plain `bleu_4`, so that one table serves users with and without the test references.
    """
    config = explicit(config.model_copy(update={"engine": inputs.engine}))
    backbone, study = inputs.backbone, inputs.study
    finetuning = _plain(config.finetuning)
    rounds = [_draw(domain.train, config.n, seed) for domain in study.domains]

    steps = int(config.pretrain) + len(rounds)
    weights = None
    if isinstance(backbone, Tiny) and inputs.background:
        weights = warm_up(backbone, inputs.background)
    if config.pretrain:
        texts = study.sentences
        if config.pretrain_on == "sampled":
            texts = Blob([text for train in rounds for text in sentences(train.load())])
        weights = _stage_one(config, backbone, weights, texts, seed)
        log_progress(1 / steps)

    limit, precision = config.finetuning.source_tokens, config.engine.precision
    beam_search = config.decoding.model_copy(update={"neurologic": None})

    def write(model: Selected, sets: Sets) -> list[str]:
        prompts = _prompts(sets, config.masks, seed)
        concepts = Blob([entry["concepts"] for entry in sets.load()])
        return predict(
            backbone, model.weights, prompts, concepts, limit, config.decoding, precision
        ).load()

    metrics: Scores = {}
    history: dict[str, dict[str, Scores]] = {}
    for index, (domain, train) in enumerate(zip(study.domains, rounds, strict=True)):
        prompts = _prompts(domain.valid, config.masks, seed)
        validation = Validation(domain.valid, prompts, beam_search, config.validate_every)
        with scope(domain.name if config.data.continual else "stage_two"):
            model = finetune(
                backbone,
                weights,
                train,
                config.masks,
                finetuning,
                validation,
                config.engine,
                seed,
            )
            learnt = study.domains[: index + 1]
            written = [write(model, seen.scored) for seen in learnt]
            history[domain.name] = {
                seen.name: _score(outputs, seen.scored, inputs.metrics)
                for seen, outputs in zip(learnt, written, strict=True)
            }
        weights = model.weights
        log_progress((int(config.pretrain) + index + 1) / steps)
        prefix = f"{domain.name}/" if config.data.continual else ""
        metrics[f"valid/{prefix}rouge_l"] = model.rouge_l
        metrics[f"{prefix}selected_epoch"] = model.epoch

    sets = [entry for domain in study.domains for entry in domain.scored.load()]
    outputs = [text for part in written for text in part]
    _log_predictions(study.scored_split, outputs, sets)
    _log_for_rescoring(study.scored_split, outputs, sets)
    final = Final(backbone, model.weights, config.masks, seed, limit, config.decoding, precision)
    keep_model(HANDLER, final)
    if study.unscored_test:
        _log_predictions("test", write(model, study.unscored_test), study.unscored_test.load())
    sample = ratings.sample(outputs, sets)
    log_artifact(ratings.ARTIFACT, sample)

    scores = transfer.summarise(history) if config.data.continual else history["all"]["all"]
    if config.ratings is not None:
        scores["human"] = ratings.human_score(sample, inputs.ratings.load())
    return scores | metrics | {f"{study.scored_split}/{k}": v for k, v in scores.items()}


def _stage_one(
    config: CommonGenConfig,
    backbone: Backbone,
    weights: Weights | None,
    texts: Blob[list[str]],
    seed: int,
) -> Weights:
    """Return the weights after stage one. At a constant rate, it runs in parts.

    No part knows the total length, so trials that differ only in that share their common parts.
    """
    corruption = Corruption(config.mask_probability, config.masking, config.masks == "random")
    training, every = _plain(config.pretraining), config.share_every
    train = partial(
        pretrain,
        backbone,
        weights,
        texts,
        corruption,
        engine=config.pretraining_engine(),
        seed=seed,
    )
    if training.warmup_steps or every is None:
        return train(training).weights
    state = None
    with one_run():
        for done in range(0, training.epochs, every):
            part = training.model_copy(update={"epochs": min(done + every, training.epochs)})
            state = train(part, start=state, done=done, extendable=True)
    assert state is not None
    return state.weights


def _plain(training: Training) -> Training:
    """Drop the subclass. It only adds defaults, and would bring the config's code into keys."""
    return Training(**dict(training))


def _draw(train: Sets, n: int | None, seed: int) -> Sets:
    return train if n is None else Blob(subsets.draw_rows(train.load(), n, seed))


def _prompts(sets: Sets, layout: Layout, seed: int) -> Blob[list[str]]:
    return Blob([fixed_prompt(entry["concepts"], layout, seed) for entry in sets.load()])


def _score(outputs: list[str], sets: Sets, metrics: dict[str, str]) -> Scores:
    lines = Blob(per_row(outputs, sets.load()))
    scores: Scores = dict.fromkeys(SCORES)
    for metric, tool in metrics.items():
        scores.update(score(metric, tool, lines, sets))
    return scores


def _log_predictions(split: str, outputs: list[str], sets: list[ConceptSet]) -> None:
    """Log predictions and concepts with one line per row, as the official evaluation expects."""
    for name, lines in (
        ("predictions", per_row(outputs, sets)),
        ("concepts", concept_lines(sets)),
    ):
        log_artifact(f"{split}_{name}.txt", "".join(f"{line}\n" for line in lines))


def _log_for_rescoring(split: str, outputs: list[str], sets: list[ConceptSet]) -> None:
    """Log one prediction and one example per concept set, so that they can be rescored later."""
    rows = [{"context": " ".join(s["concepts"]), "answers": s["references"]} for s in sets]
    log_artifact(f"predictions/{split}/commongen.txt", "".join(f"{line}\n" for line in outputs))
    log_artifact(f"examples/{split}/commongen.json", rows)
