"""dsEM: the percentage of turns after which the accumulated dialogue state is correct."""

from collections import defaultdict

import evaluate
from datasets import Features, Value

from trainables.metrics import local


class DialogueStateMatch(local.LocalMetric):
    """Joint goal accuracy, computed by accumulating each turn's change of state."""

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        return evaluate.MetricInfo(
            description="Joint goal accuracy, from each turn's change of state.",
            citation="McCann et al. (2018), The Natural Language Decathlon",
            inputs_description="`dialogues` names each turn's dialogue. Turns come in order.",
            features=Features({"predictions": text, "references": text, "dialogues": text}),
        )

    def _compute(
        self, predictions: list[str], references: list[str], dialogues: list[str]
    ) -> dict[str, float]:
        predicted: dict[str, dict[str, str]] = defaultdict(dict)
        gold: dict[str, dict[str, str]] = defaultdict(dict)
        correct = 0
        for prediction, reference, dialogue in zip(
            predictions, references, dialogues, strict=True
        ):
            predicted[dialogue] |= changes(prediction)
            gold[dialogue] |= changes(reference)
            correct += predicted[dialogue] == gold[dialogue]
        return {"score": 100 * correct / len(predictions)}


def changes(answer: str) -> dict[str, str]:
    """Parse the slots and their values from an answer like `slot: value, ...; request, ...`.

    An answer that does not have exactly one `;` changes no slot.
    """
    if answer.count(";") != 1:
        return {}
    informs = " ".join(answer.lower().split()).partition(";")[0]
    pairs = (item.split(":") for item in informs.split(","))
    return {pair[0].strip(): pair[1].strip() for pair in pairs if len(pair) == 2}
