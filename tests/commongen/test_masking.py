import math
from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainables.commongen.masking import MASK, Corruption, corrupt, mask_spans, prompt, select

sentences = st.lists(st.sampled_from(["a", "dog", "runs", "the", "park", "."]), max_size=30)
probabilities = st.floats(0, 1)
selections = st.sampled_from(["independent", "fixed_count"])
seeds = st.integers(0, 2**32)


def unmasked(pieces):
    return [piece for piece in pieces if piece != MASK]


@given(st.floats(0.05, 0.95), seeds)
def test_each_word_is_masked_with_the_given_probability(p, seed):
    rng, words = Random(seed), [str(i) for i in range(10)]
    kept = Counter(w for _ in range(400) for w in corrupt(words, Corruption(p), rng))
    rate = 1 - sum(kept[word] for word in words) / 4000
    assert abs(rate - p) < 5 * math.sqrt(p * (1 - p) / 4000)


def test_independent_masking_varies_the_count_as_a_binomial_does():
    rng = Random(0)
    counts = Counter(len(select(4, 0.5, "independent", rng)) for _ in range(8000))
    for k in range(5):
        assert counts[k] / 8000 == pytest.approx(math.comb(4, k) / 16, abs=0.02)


@given(sentences, probabilities, seeds)
def test_fixed_count_masks_an_exact_number_of_words(words, p, seed):
    pieces = corrupt(words, Corruption(p, "fixed_count"), Random(seed))
    assert len(unmasked(pieces)) == len(words) - math.floor(p * len(words))


@given(sentences, probabilities, selections, seeds)
def test_no_two_masks_are_adjacent(words, p, selection, seed):
    pieces = corrupt(words, Corruption(p, selection), Random(seed))
    assert (MASK, MASK) not in pairwise(pieces)


@given(sentences, probabilities, selections, seeds)
def test_masks_stay_where_the_selected_spans_were(words, p, selection, seed):
    selected = select(len(words), p, selection, Random(seed))
    shape = "".join("_" if i in selected else "w" for i in range(len(words)))
    while "__" in shape:
        shape = shape.replace("__", "_")
    pieces = corrupt(words, Corruption(p, selection), Random(seed))
    assert "".join("_" if piece == MASK else "w" for piece in pieces) == shape


@given(sentences, probabilities, selections, st.booleans(), seeds)
def test_the_other_words_are_a_permutation(words, p, selection, single_mask, seed):
    selected = select(len(words), p, selection, Random(seed))
    pieces = corrupt(words, Corruption(p, selection, single_mask), Random(seed))
    assert sorted(unmasked(pieces)) == sorted(w for i, w in enumerate(words) if i not in selected)


def test_every_order_of_the_words_is_equally_likely():
    rng = Random(0)
    orders = Counter(tuple(corrupt("abc", Corruption(0), rng)) for _ in range(6000))
    assert len(orders) == 6
    assert all(900 < count < 1100 for count in orders.values())


def test_merging_masks_keeps_a_doubled_word():
    assert mask_spans(["a", "very", "very", "big", "red", "dog"], {3, 4}) == [
        *["a", "very", "very", MASK, "dog"]
    ]


@given(sentences, probabilities, seeds)
def test_random_mask_leaves_exactly_one_mask(words, p, seed):
    assert corrupt(words, Corruption(p, single_mask=True), Random(seed)).count(MASK) == 1


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("around", {"<mask> ski <mask> hill <mask>"}),
        ("before", {"<mask> ski <mask> hill"}),
        ("none", {"ski hill"}),
        ("spaced", {" ski hill"}),
        ("random", {"<mask> ski hill", "ski <mask> hill", "ski hill <mask>"}),
    ],
)
def test_the_inputs_of_stage_two(layout, expected):
    assert {prompt(["ski", "hill"], layout, Random(seed)) for seed in range(30)} == expected
