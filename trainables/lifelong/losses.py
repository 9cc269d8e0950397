"""The training objective, eq. 1, 6 and 7, as means over a batch's tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trainables.lifelong.model import RoutedGPT2
from trainables.lifelong.tokens import Sample
from trainables.loop import Shard

ANS_WEIGHT = 5
"""The class weight of `__ans__` in eq. 6, as in ACM. Pseudo samples without it are useless."""
IGNORED = -100


def task_loss(nll: Tensor, in_answer: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Eq. 1: the loss on the answer and the end token."""
    return (nll * in_answer).sum() / sum(len(sample.answer) + 1 for sample in batch)


def data_loss(nll: Tensor, is_ans: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Eq. 6: the loss on everything after the task token."""
    weight = sum(len(sample.prompt) + ANS_WEIGHT + len(sample.answer) + 1 for sample in batch)
    return (nll * torch.where(is_ans, ANS_WEIGHT, 1)).sum() / weight


def train_loss(
    model: RoutedGPT2, task: str, batch: Sequence[Sample], mu: float, shard: Shard
) -> Tensor:
    """Eq. 7, L_task + mu L_data: the share of it that falls to the rows of `shard`."""
    rows, factor = shard.take(batch)
    texts = [[*row.prompt, model.ans, *row.answer] for row in rows]
    end = model.tokeniser.end
    inputs = [[model.task_token[task], *text] for text in texts]
    targets = [[*text, end] for text in texts]
    answers = [[IGNORED] * len(row.prompt) + [*row.answer, end] for row in rows]
    if not mu and not model.network.format.single_pass:
        nll, labels = _token_losses(model, task, texts, answers)
        return factor * task_loss(nll, labels != IGNORED, batch)
    if model.network.format.single_pass:
        nll, labels = _token_losses(model, task, inputs, targets)
        in_answer = model.padded([[IGNORED, *answer] for answer in answers], IGNORED) != IGNORED
        task_part = task_loss(nll, in_answer, batch)
    else:
        # The task pass has no task token. Both passes go through the model as one batch.
        both, all_labels = _token_losses(model, task, inputs + texts, targets + answers)
        (nll, task_nll), (labels, task_labels) = both.chunk(2), all_labels.chunk(2)
        task_part = task_loss(task_nll, task_labels != IGNORED, batch)
    return factor * (task_part + mu * data_loss(nll, labels == model.ans, batch))


def _token_losses(
    model: RoutedGPT2, task: str, inputs: list[list[int]], targets: list[list[int]]
) -> tuple[Tensor, Tensor]:
    """Each position's loss, which is 0 where it has no label, and the labels."""
    # Padding is on the right, where causal attention keeps it from every labelled position.
    hidden = model(task, model.padded(inputs, model.tokeniser.end))
    labels = model.padded(targets, IGNORED)
    labelled = labels != IGNORED
    logits = model.logits(hidden[labelled])
    losses = torch.nn.functional.cross_entropy(logits, labels[labelled], reduction="none")
    return losses.new_zeros(labels.shape).masked_scatter(labelled, losses), labels
