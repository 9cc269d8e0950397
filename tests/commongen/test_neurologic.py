from functools import reduce
from itertools import product

import pytest
import torch

from trainables.commongen import neurologic
from trainables.commongen.backbone import Tiny
from trainables.commongen.inflections import inflections
from trainables.commongen.neurologic import Hypothesis, Option
from trainables.commongen.settings import Decoding, NeuroLogic
from trainables.commongen.writer import Writer

FAMILIES = ["bart", "t5", "gpt2"]
SOURCES = ["dog", "a dog a run ran", "run a", "dogs dogs dog"]


def untrained(family, words, seed=0):
    """Return a model whose next token depends much on the source and on the tokens before."""
    torch.manual_seed(seed)
    writer = Writer(Tiny(family, words))
    with torch.no_grad():
        for weight in writer.model.parameters():
            if weight.ndim > 1:
                weight.normal_(0, 0.25)
    return writer


@torch.no_grad()
def every_sentence(writer, source, length, length_penalty):
    """Return the score and text of every sentence of up to `length` tokens, without a cache."""
    stop = writer.tokenizer.convert_tokens_to_ids(".")
    forced = [writer.tokenizer.bos_token_id] * (writer.model.config.model_type == "bart")
    words = [token for token in range(len(writer.tokenizer)) if token not in (stop, writer.eos)]
    sentences = []
    for count in range(length - len(forced)):
        starts = [[*forced, *row] for row in product(words, repeat=count)]
        if writer.causal:
            inputs = {"input_ids": [source + row for row in starts]}
        else:
            first = writer.model.config.decoder_start_token_id
            inputs = {
                "input_ids": [source] * len(starts),
                "decoder_input_ids": [[first, *row] for row in starts],
            }
        output = writer.model(**{name: torch.tensor(ids) for name, ids in inputs.items()})
        tables = output.logits[:, -count - 1 :].log_softmax(-1).tolist()
        for row, table in zip(starts, tables, strict=True):
            score = sum(table[place][token] for place, token in enumerate(row[len(forced) :]))
            ends = {end: table[-1][end] for end in (stop, writer.eos)}
            for end, cost in ({writer.eos: 0} if len(row) == length - 1 else ends).items():
                sentences.append(((score + cost) / (len(row) + 1) ** length_penalty, [*row, end]))
    texts = writer.tokenizer.batch_decode([ids for _, ids in sentences], skip_special_tokens=True)
    return [(score, text) for (score, _), text in zip(sentences, texts, strict=True)]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("length_penalty", [0.1, 2.0])
def test_a_beam_that_drops_nothing_finds_what_exhaustive_search_does(family, length_penalty):
    writer, length = untrained(family, (".", "a", "dog", "dogs", "ran")), 4 + (family == "bart")
    sources = writer.encode_sources(SOURCES[:3], 16)
    concepts = [["dog", "run"], ["run"], ["a", "run", "dog"]]
    forms = {"a": {"a"}, "dog": {"dog", "dogs"}, "run": {"ran"}}
    expected, free = [], []
    for source, own in zip(sources, concepts, strict=True):
        ranked = sorted(every_sentence(writer, source, length, length_penalty), reverse=True)
        free.append(ranked[0][1])
        expected.append(
            next(t for _, t in ranked if all(forms[c] & set(t.strip(".").split()) for c in own))
        )
    settings = NeuroLogic(
        beams=10**4,
        prune=10**4,
        tolerance=3,
        min_tokens=0,
        max_tokens=length,
        length_penalty=length_penalty,
    )
    decoding = Decoding(no_repeat_ngram=0, neurologic=settings)
    assert writer.write(sources, decoding, "fp32", concepts) == expected != free


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("beams", [2, 5])
def test_without_concepts_it_is_beam_search(family, beams):
    writer = untrained(family, ("a", "dog", "dogs", "ran", "run", "the"))
    sources = writer.encode_sources(SOURCES, 16)
    shared = {"beams": beams, "min_tokens": 4, "max_tokens": 12, "length_penalty": 0.0}
    plain = Decoding(**shared, no_repeat_ngram=2, early_stopping=False, batch_size=3)
    expected = writer.write(sources, plain, "fp32")
    logic = Decoding(no_repeat_ngram=2, batch_size=3, neurologic=NeuroLogic(**shared))
    assert writer.write(sources, logic, "fp32", [[]] * len(sources)) == expected
    assert len(set(expected)) > 1


def test_a_concept_that_cannot_be_written_leaves_the_others():
    writer = untrained("bart", (".", "a", "dog", "ran"))
    decoding = Decoding(neurologic=NeuroLogic(max_tokens=8, prune=1000))
    sources = writer.encode_sources(SOURCES[:1], 16)
    [text] = writer.write(sources, decoding, "fp32", [["cat", "dog", "run"]])
    assert {"dog", "ran"} <= set(text.strip(".").split())


def test_pretrained_barts_words_are_found_in_pieces_and_at_the_start(pretrained_model):
    writer = Writer(pretrained_model("facebook/bart-base"))
    start = Hypothesis((), 0.0, frozenset([writer.clause("frisbee"), writer.clause("fly")]), 0)
    texts = ["Frisbees flew.", "He makes the frisbee fly.", "A frisky butterfly."]
    sentences = [
        reduce(lambda before, token: before.extended(token, 0.0, 0), tokens, start)
        for tokens in writer.encode_targets(texts, 16)
    ]
    assert [len(sentence.unmet) for sentence in sentences] == [0, 0, 2]


A, B, LONG = (frozenset({form}) for form in [(1,), (2,), (3, 4)])


def next_beam(tokens, unmet, likeliest, **settings):
    options = [Option(-rank, 0, token, rank) for rank, token in enumerate(likeliest)]
    beam = {0: Hypothesis(tokens, 0.0, frozenset(unmet), 0)}
    live, ended = neurologic.step(beam, options, {0}, NeuroLogic(**settings))
    return [h.tokens[-1] for h in live], [h.tokens[-1] for h in ended]


def test_each_group_of_met_clauses_gets_a_place_before_any_gets_two():
    assert next_beam((), [A, B], [7, 8, 9, 10, 2, 1], beams=4) == ([7, 2, 1, 8], [])


def test_unlikely_candidates_and_those_far_behind_are_dropped():
    assert next_beam((), [A, B], [7, 8, 9, 2, 1], beams=3, prune=4) == ([7, 2, 8], [])
    assert next_beam((), [A, B], [7, 8, 9, 2, 1], beams=3, tolerance=0) == ([2, 1], [])


def test_a_form_of_two_tokens_is_met_only_by_both_in_order():
    assert next_beam((3,), [LONG], [7, 8, 9, 4], beams=2) == ([7, 4], [])
    assert next_beam((3, 7), [LONG], [7, 8, 9, 4], beams=2) == ([7, 8], [])


def test_a_sentence_that_lacks_a_concept_ends_only_as_the_likeliest_choice():
    assert next_beam((7,), [A], [8, 0, 9], beams=2) == ([8, 9], [])
    assert next_beam((7,), [A], [0, 8, 9], beams=2) == ([8, 9], [0])
    assert next_beam((1,), [], [8, 0, 9], beams=2) == ([8, 9], [0])


def test_inflections_are_irregular_or_by_rule():
    assert {"run", "runs", "ran", "running", "Ran"} <= inflections("run")
    assert inflections("child") == {"child", "children", "Child", "Children"}
    assert "frisbees" in inflections("frisbee")


def test_a_prune_that_cannot_fill_the_beam_is_refused():
    with pytest.raises(ValueError, match="prune must be at least beams"):
        NeuroLogic(beams=60)
