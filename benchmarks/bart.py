"""The BART-base benchmark: our training loop against `Seq2SeqTrainer`."""

import os
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import transformers
from torch.utils.data import SequentialSampler

from benchmarks import models, rows
from benchmarks.agreement import Comparison, gradient, same_gradient
from benchmarks.setting import OPTIMISER, Setting
from benchmarks.timing import Clock, time_our_loop
from trainables.commongen.fitting import batch_loss
from trainables.commongen.writer import Pair, Writer
from trainables.training.loop import autocast

BATCH_SIZE = 32


def training(setting: Setting) -> Comparison:
    """Time BART-base's training on both sides, and compare their gradients."""
    pairs = rows.commongen(setting, setting.batches * BATCH_SIZE)
    batches, writer = rows.batched(pairs, BATCH_SIZE), models.bart(setting, "base")
    agreement = _agreement(writer, batches[0], setting)
    speed = time_our_loop(writer.model, partial(batch_loss, writer), batches, setting)
    del writer
    return Comparison(speed, _time_trainer(pairs, setting), agreement)


def _agreement(writer: Writer, batch: list[Pair], setting: Setting) -> dict[str, float]:
    model, weights = writer.model, list(writer.model.parameters())
    collated = _collator(writer)(_features(batch)).to(setting.device)
    return same_gradient(
        gradient(model, partial(batch_loss, writer, batch), weights, setting),
        gradient(model, lambda _: model(**collated).loss, weights, setting),
    )


def _features(pairs: list[Pair]) -> list[dict[str, list[int]]]:
    return [{"input_ids": s, "attention_mask": [1] * len(s), "labels": t} for s, t in pairs]


def _collator(writer: Writer) -> Any:
    return transformers.DataCollatorForSeq2Seq(writer.tokenizer, writer.model)


def _time_trainer(pairs: list[Pair], setting: Setting) -> dict[str, float]:
    loaded = models.bart(setting, "base")
    clock = Clock(setting)
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ),
        redirect_stdout(StringIO()),
        autocast(setting.device, "fp32"),  # This selects the same attention kernels as our side.
    ):
        # With LOCAL_RANK set, the trainer would assume that it is one of several processes.
        os.environ.pop("LOCAL_RANK", None)
        _SequentialTrainer(
            loaded.model,
            _arguments(folder, setting),
            _collator(loaded),
            _features(pairs),
            callbacks=[_EpochTimer(clock)],
        ).train()
    return clock.summary(len(pairs))


def _arguments(folder: str, setting: Setting) -> Any:
    return transformers.Seq2SeqTrainingArguments(
        folder,
        per_device_train_batch_size=BATCH_SIZE,
        num_train_epochs=1 + setting.rounds,
        optim="adamw_torch_fused",
        learning_rate=OPTIMISER.lr,
        adam_epsilon=OPTIMISER.eps,
        weight_decay=OPTIMISER.weight_decay,
        max_grad_norm=OPTIMISER.clip,
        lr_scheduler_type="constant",
        bf16=setting.precision == "bf16",
        use_cpu=setting.device == "cpu",
        dataloader_pin_memory=setting.device == "cuda",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )


class _SequentialTrainer(transformers.Seq2SeqTrainer):
    """A trainer that does not shuffle, so that it sees the same batches as our side."""

    def _get_train_sampler(self, *_: Any) -> Any:
        return SequentialSampler(self.train_dataset)


class _EpochTimer(transformers.TrainerCallback):
    """A callback that times each epoch as one round."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.clock.start()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self.clock.stop()
