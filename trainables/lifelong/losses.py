"""The training objective (eq. 1, 6 and 7), as means over a batch's tokens.

By default, training computes it with `folded_loss`. The textbook form, built from `task_loss` and
`data_loss`, runs on a CPU without packing. Tests check that the two are equal.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from trainables.lifelong import packed
from trainables.lifelong.model import RoutedGPT2
from trainables.lifelong.tokens import Sample
from trainables.training.cuda_graphs import bucket
from trainables.training.fused_loss import weighted_nll
from trainables.training.loop import Shard
from trainables.training.tensors import IGNORED, padded, upload

ANS_WEIGHT = 5
"""The class weight of `__ans__` in eq. 6, as in ACM. Pseudo samples without it are useless."""


def task_loss(nll: Tensor, in_answer: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Return the task loss of eq. 1: the mean loss on the answer and the end token."""
    return (nll * in_answer).sum() / _task_tokens(batch)


def data_loss(nll: Tensor, is_ans: Tensor, batch: Sequence[Sample]) -> Tensor:
    """Return the data generation loss of eq. 6: the mean loss after the task token."""
    return (nll * torch.where(is_ans, ANS_WEIGHT, 1)).sum() / _data_tokens(batch)


def train_loss(
    model: RoutedGPT2, task: str, batch: Sequence[Sample], mu: float, shard: Shard
) -> Tensor:
    """Return this shard's share of the training loss of eq. 7, L_task + mu L_data.

    With packing or on a GPU, this calls `folded_loss`.
    """
    if shard.pack or model.device.type == "cuda":
        return folded_loss(model, task, batch, mu, shard)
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


def folded_loss(
    model: RoutedGPT2, task: str, batch: Sequence[Sample], mu: float, shard: Shard
) -> Tensor:
    """Return the same value as `train_loss`, with eq. 1, 6 and 7 folded into one weight per label.

    No tensor shape then depends on values on the GPU, so the host never has to wait for it.
    """
    texts, tails = _weighted_texts(model, task, batch, mu, shard)
    inputs = [text[:-1] for text in texts]
    width, spare = max(map(len, inputs)), 0
    if shard.graphs is not None:
        count = sum(map(len, tails))
        width, spare = min(bucket(width), model.positions), bucket(count) - count
    places, labels, weights, start = [0] * spare, [0] * spare, [0.0] * spare, 0
    for text, tail in zip(texts, tails, strict=True):
        stop = start + len(text) - 1
        places += range(stop - len(tail), stop)
        labels += text[-len(tail) :]
        weights += tail
        start = stop if shard.pack else start + width
    where, *targets = (upload(values, model.device) for values in (places, labels, weights))
    if shard.pack:
        return weighted_nll(packed.states(model, task, inputs, where), model.head, *targets)

    def loss(ids: Tensor, where: Tensor, *targets: Tensor) -> Tensor:
        hidden = model(task, ids).flatten(0, 1).index_select(0, where)
        return weighted_nll(hidden, model.head, *targets)

    tensors = [padded(inputs, model.tokeniser.end, model.device, width=width), where, *targets]
    return loss(*tensors) if shard.graphs is None else shard.graphs.loss(task, loss, tensors)


def _weighted_texts(
    model: RoutedGPT2, task: str, batch: Sequence[Sample], mu: float, shard: Shard
) -> tuple[list[list[int]], list[list[float]]]:
    """Return the texts of both passes, and the weights in eq. 7 of each text's last tokens."""
    rows, factor = shard.take(batch)
    task_weight = factor / _task_tokens(batch)
    data_weight = factor * mu / _data_tokens(batch)
    token, single_pass = model.task_token[task], model.network.format.single_pass
    texts: list[list[int]] = []
    tails: list[list[float]] = []
    for prompt, answer in rows:
        text = [*prompt, model.ans, *answer, model.tokeniser.end]
        if mu or single_pass:
            tail = [data_weight * (ANS_WEIGHT if label == model.ans else 1) for label in text]
            if single_pass:
                answer_start = len(prompt) + 1
                tail[answer_start:] = [weight + task_weight for weight in tail[answer_start:]]
            texts.append([token, *text])
            tails.append(tail)
        if not single_pass:
            texts.append(text)
            tails.append([task_weight] * (len(answer) + 1))
    return texts, tails


def _task_tokens(batch: Sequence[Sample]) -> int:
    return sum(len(sample.answer) + 1 for sample in batch)


def _data_tokens(batch: Sequence[Sample]) -> int:
    return sum(len(sample.prompt) + ANS_WEIGHT + len(sample.answer) + 1 for sample in batch)


def _token_losses(
    model: RoutedGPT2, task: str, inputs: list[list[int]], targets: list[list[int]]
) -> tuple[Tensor, Tensor]:
    """Return the loss and the label at each position. The loss is 0 where there is no label."""
    # Padding is on the right, so causal attention hides it from every labelled position.
    hidden = model(task, model.padded(inputs, model.tokeniser.end))
    labels = model.padded(targets, IGNORED)
    labelled = labels != IGNORED
    logits = model.logits(hidden[labelled])
    losses = torch.nn.functional.cross_entropy(logits, labels[labelled], reduction="none")
    return losses.new_zeros(labels.shape).masked_scatter(labelled, losses), labels
