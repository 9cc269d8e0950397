"""Calls to each metric, with the inputs that CommonGen's official evaluation gives it."""

from collections.abc import Sequence

from trainables.commongen.concepts import ConceptSet, concept_lines, sentences

SCORES = ("rouge_2", "rouge_l", "bleu_3", "bleu_4", "meteor", "cider", "spice", "coverage")


def by_concepts(
    predictions: Sequence[str], sets: Sequence[ConceptSet]
) -> dict[str, list[str] | list[list[str]]]:
    """Return the first prediction and all the references of each distinct line of concepts."""
    first: dict[str, str] = {}
    references: dict[str, list[str]] = {}
    rows = zip(concept_lines(sets), predictions, sentences(sets), strict=True)
    for concepts, prediction, reference in rows:
        first.setdefault(concepts, prediction)
        references.setdefault(concepts, []).append(reference)
    return {"predictions": list(first.values()), "references": list(references.values())}


def compute(
    metric: str, tool: str, predictions: Sequence[str], sets: Sequence[ConceptSet]
) -> dict[str, float]:
    """Return the scores of one metric, given one prediction per row.

    `metric` and `tool` are an entry of `Toolkit.ready`.
    """
    from trainables.commongen.metrics import bleu, cider, coverage, meteor, rouge, spice

    lines = [prediction.strip() for prediction in predictions]
    match metric:
        case "rouge":
            return rouge.Rouge().compute(predictions=lines, references=sentences(sets))
        case "coverage":
            concepts = [line.split() for line in concept_lines(sets)]
            return coverage.Coverage().compute(predictions=lines, references=concepts)
        case "spice":
            return spice.Spice().compute(**by_concepts(lines, sets), corenlp=tool)
    module = {"bleu": bleu.Bleu, "cider": cider.Cider, "meteor": meteor.Meteor}[metric]
    return module().compute(**by_concepts(lines, sets))
