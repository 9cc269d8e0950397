"""The data that a trial trains and is scored on, and what a reader must know about it."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import PositiveInt

from trainables.commongen import subsets
from trainables.commongen.concepts import ConceptSet, sentences
from trainables.commongen.corpus import Split
from trialtree import Blob, Config, InputError


class Continual(Config):
    """Learn the concept sets of size 3, 4 and 5 in turn. The defaults are Table 9's."""

    train_rows: tuple[PositiveInt, PositiveInt, PositiveInt] = (5867, 5352, 3436)
    held_out_rows: PositiveInt = 2170
    """Taken out of the training split, since the test split has no sets of size 3."""


class Data(Config):
    source: Literal["commongen", "synthetic"] = "commongen"
    valid_sets: PositiveInt | None = None
    """Validate on at most this many concept sets; in a continual run, of each size."""
    test_sets: PositiveInt | None = None
    """Likewise for the reported scores."""
    continual: Continual | None = None


@dataclass(frozen=True)
class Domain:
    """One round of fine-tuning. Only a continual run has more than one."""

    name: str
    train: Blob[list[ConceptSet]]
    train_rows: int
    valid: Blob[list[ConceptSet]]
    scored: Blob[list[ConceptSet]]


@dataclass(frozen=True)
class Study:
    domains: tuple[Domain, ...]
    sentences: Blob[list[str]]
    """All that stage one may see."""
    scored_split: Literal["valid", "test"]
    unscored_test: Blob[list[ConceptSet]] | None
    """The whole test split, where its references are withheld."""


@cache
def build(
    data: Data, train: Split, valid: Split, test: Split, searching: bool = False
) -> tuple[Study, tuple[str, ...]]:
    """The study, and notes on how it differs from the paper's. A search gets no test data."""
    scored = test if test.has_references and not searching else valid
    texts = sentences(train.sets)
    parts = {"all": (train.sets, valid.sets, scored.sets)}
    if data.continual:
        kept, held_out = subsets.continual_split(
            train.sets, data.continual.train_rows, data.continual.held_out_rows
        )
        parts = {
            f"size_{size}": (
                kept[size],
                subsets.of_size(valid.sets, size),
                held_out if size == 3 and scored is test else subsets.of_size(scored.sets, size),
            )
            for size in subsets.SIZES
        }
        hidden = set(sentences(held_out))
        texts = [text for text in texts if text not in hidden]

    domains, notes = [], []
    for name, (train_sets, valid_sets, scored_sets) in parts.items():
        if not (valid_sets and scored_sets):
            raise InputError(f"The validation or test split has no concept set of {name}.")
        validated = subsets.draw_sets(valid_sets, data.valid_sets)
        tested = subsets.draw_sets(scored_sets, data.valid_sets if searching else data.test_sets)
        rows = len(sentences(train_sets))
        domains.append(Domain(name, Blob(train_sets), rows, Blob(validated), Blob(tested)))
        if len(validated) < len(valid_sets) or len(tested) < len(scored_sets):
            notes.append(
                f"Subset{f' of {name}' if data.continual else ''}: selection uses "
                f"{len(validated)} of {len(valid_sets)} concept sets, and the scores "
                f"{len(tested)} of {len(scored_sets)}. They don't compare with published ones."
            )
    if not test.has_references:
        notes.append(
            "These are validation scores, from the split that also selects the weights: the data "
            "has no test references. Each trial keeps test_predictions.txt."
        )
    study = Study(
        tuple(domains),
        Blob(texts),
        "test" if scored is test else "valid",
        None if scored is test or searching else Blob(test.sets),
    )
    return study, tuple(notes)


@cache
def longest(study: Study, rows: int, sets: int) -> Study:
    """For a smoke run: the longest `rows` to train on, and the longest `sets` to decode."""

    def decoded(among: Blob[list[ConceptSet]]) -> Blob[list[ConceptSet]]:
        return Blob(sorted(among.load(), key=lambda s: -len(" ".join(s["concepts"])))[:sets])

    domains = []
    for domain in study.domains:
        pairs = [(s["concepts"], text) for s in domain.train.load() for text in s["references"]]
        kept = sorted(pairs, key=lambda pair: -len(pair[1]))[:rows]
        train = Blob([ConceptSet(concepts=concepts, references=[text]) for concepts, text in kept])
        domains.append(
            Domain(domain.name, train, len(kept), decoded(domain.valid), decoded(domain.scored))
        )
    texts = sorted(study.sentences.load(), key=len, reverse=True)[:rows]
    return Study(tuple(domains), Blob(texts), study.scored_split, None)
