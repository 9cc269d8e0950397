"""The parts of the data that an experiment uses: few-shot draws and the continual split."""

from collections.abc import Sequence
from random import Random

from trainables.common.seeds import derive
from trainables.commongen.concepts import ConceptSet, sentences
from trialtree import InputError

SIZES = (3, 4, 5)


def draw_rows(sets: Sequence[ConceptSet], n: int, seed: int) -> list[ConceptSet]:
    """Draw `n` rows, each as a concept set with one reference.

    For the same seed, a smaller draw is a prefix of a larger one.
    """
    rows = [(s["concepts"], reference) for s in sets for reference in s["references"]]
    Random(derive(seed, "rows")).shuffle(rows)
    return [ConceptSet(concepts=concepts, references=[text]) for concepts, text in rows[:n]]


def draw_sets(sets: Sequence[ConceptSet], count: int | None) -> list[ConceptSet]:
    """Draw at most `count` sets, keeping their order. Every trial gets the same ones."""
    if count is None or count >= len(sets):
        return list(sets)
    return [sets[i] for i in sorted(Random(derive(0, "sets")).sample(range(len(sets)), count))]


def of_size(sets: Sequence[ConceptSet], size: int) -> list[ConceptSet]:
    """Return the sets that have exactly `size` concepts."""
    return [s for s in sets if len(s["concepts"]) == size]


def continual_split(
    train: Sequence[ConceptSet], train_rows: Sequence[int], held_out_rows: int
) -> tuple[dict[int, list[ConceptSet]], list[ConceptSet]]:
    """Return each size's training sets, and test sets of size 3 from `train` (Appendix A).

    CommonGen lists the same caption under several concept sets. The held-out sets are therefore
    chosen to share neither a concept set nor a sentence with those kept for training.
    """
    kept = {
        size: _fill(of_size(train, size), rows, f"continual.train_rows for size {size}")
        for size, rows in zip(SIZES, train_rows, strict=True)
    }
    seen_concepts = {frozenset(s["concepts"]) for s in kept[3]}
    seen_sentences = {text for sets in kept.values() for text in sentences(sets)}
    unseen = [
        s
        for s in of_size(train, 3)
        if frozenset(s["concepts"]) not in seen_concepts
        and seen_sentences.isdisjoint(s["references"])
    ]
    return kept, _fill(unseen, held_out_rows, "continual.held_out_rows")


def _fill(sets: Sequence[ConceptSet], rows: int, setting: str) -> list[ConceptSet]:
    """Draw whole sets until they hold `rows` rows.

    A set is skipped if it is too large, or if it would leave fewer rows than the smallest set has.
    """
    if (available := len(sentences(sets))) < rows:
        raise InputError(f"{setting} asks for {rows} rows, but the data has only {available}.")
    chosen, remaining = [], rows
    smallest = min(len(s["references"]) for s in sets)
    for entry in Random(derive(0, "continual")).sample(sets, len(sets)):
        left = remaining - len(entry["references"])
        if left == 0 or left >= smallest:
            chosen.append(entry)
            remaining = left
    if not chosen:
        raise InputError(
            f"{setting} is {rows}, but no whole concept sets add up to that many rows."
        )
    return chosen
