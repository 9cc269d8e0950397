"""The A-RG metric."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from trainables.metrics.arg import AverageRouge, rouge

WORDS = ["the", "Cat", "cats", "runs", "running", "3.5", "café", "-s", "a+", ".", ",", "b"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=15).map(" ".join)


@pytest.mark.parametrize(
    ("prediction", "references", "expected"),
    [
        # Words: 3 of 4 and of 6. Pairs: 1 of 3 and of 5. The longest subsequence is "a b d".
        ("a b x d", ["a b c d e f"], (6 / 10, 2 / 8, 6 / 10)),
        # Words: 2 + 1 hits of 2 + 2 and of 2 + 3. Pairs: 1 + 0 hits of 1 + 1 and of 1 + 2.
        ("a b", ["a b", "a c d"], (6 / 9, 2 / 5, 6 / 9)),
        # Lin's own example: the union of "a b" and "a c e" covers 4 of 5 words.
        ("a b f g h. a c h i e", ["a b c d e"], (8 / 15, 2 / 13, 8 / 15)),
        # One predicted word can't match in both reference sentences.
        ("a", ["a. a"], (2 / 3, 0, 2 / 3)),
        # The decimal point ends a sentence, so the two halves may match in either order.
        ("5 b a 3", ["a 3.5 b"], (1, 2 / 3, 1)),
        ("Running CATS!", ["runs cat"], (1, 1, 1)),
        ("", ["a b"], (0, 0, 0)),
        ("...", [""], (0, 0, 0)),
    ],
)
def test_values_match_worked_examples(prediction, references, expected):
    assert tuple(rouge(prediction, references).values()) == pytest.approx(expected)


@given(TEXTS, TEXTS)
def test_one_reference_agrees_with_rouge_score(prediction, reference):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeLsum"], use_stemmer=True)
    theirs = scorer.score(reference.replace(".", "\n"), prediction.replace(".", "\n"))
    expected = [score.fmeasure for score in theirs.values()]
    assert list(rouge(prediction, [reference]).values()) == pytest.approx(expected)


@given(TEXTS, TEXTS, TEXTS)
def test_pooling_lies_between_the_references_own_scores(prediction, first, second):
    one, two = rouge(prediction, [first]), rouge(prediction, [second])
    for key, pooled in rouge(prediction, [first, second]).items():
        assert min(one[key], two[key]) <= pooled <= max(one[key], two[key])


def test_rows_are_averaged_and_can_be_added_one_by_one():
    metric = AverageRouge()
    metric.add(prediction="a b x d", reference=["a b c d e f"])
    metric.add(prediction="b a", reference=["a b"])
    assert metric.compute() == pytest.approx(
        {"score": 147.5 / 3, "rouge_1": 80, "rouge_2": 12.5, "rouge_l": 55}
    )
