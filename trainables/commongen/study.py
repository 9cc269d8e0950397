"""The data that a trial is trained and scored on, and the notes that describe it."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import PositiveInt

from trainables.commongen import subsets
from trainables.commongen.concepts import ConceptSet, sentences
from trainables.commongen.corpus import Split
from trialtree import Blob, Config, InputError


class Continual(Config):
    """The split for learning concept sets of size 3, 4 and 5 in turn. Defaults follow Table 9."""

    train_rows: tuple[PositiveInt, PositiveInt, PositiveInt] = (5867, 5352, 3436)
    """The number of training rows of size 3, 4 and 5."""
    held_out_rows: PositiveInt = 2170
    """The number of training rows held out to test size 3, which the test split lacks."""


class Data(Config):
    """The source of a trial's data, and the parts of it to use."""

    source: Literal["commongen", "synthetic"] = "commongen"
    """The real corpus, or the demo's synthetic data."""
    valid_sets: PositiveInt | None = None
    """The maximum number of concept sets to validate on (per size, in a continual run)."""
    test_sets: PositiveInt | None = None
    """The maximum number of concept sets to report scores on (per size, in a continual run)."""
    continual: Continual | None = None
    """The split for a continual run, or null to fine-tune on all sizes at once."""


@dataclass(frozen=True)
class Domain:
    """The data for one round of fine-tuning. Only a continual run has more than one."""

    name: str
    train: Blob[list[ConceptSet]]
    train_rows: int
    valid: Blob[list[ConceptSet]]
    scored: Blob[list[ConceptSet]]


@dataclass(frozen=True)
class Study:
    """All the data of a trial."""

    domains: tuple[Domain, ...]
    sentences: Blob[list[str]]
    """All the sentences that stage one may see."""
    scored_split: Literal["valid", "test"]
    unscored_test: Blob[list[ConceptSet]] | None
    """The whole test split if its references are withheld. It is decoded but not scored."""


@cache
def build(
    data: Data, train: Split, valid: Split, test: Split, searching: bool = False
) -> tuple[Study, tuple[str, ...]]:
    """Return the study, and notes on how it differs from the paper's.

    A search gets no test data: with `searching`, the validation split is scored.
    """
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
            label = f"Subset of {name}" if data.continual else "Subset"
            notes.append(
                f"{label}: validation uses {len(validated)} of {len(valid_sets)} concept sets, "
                f"and scoring uses {len(tested)} of {len(scored_sets)}. The scores are not "
                "comparable with published ones."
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
    """Reduce a study for a smoke run, keeping its longest examples.

    The result has at most `rows` rows to train on and `sets` concept sets to decode.
    """

    def longest_sets(among: Blob[list[ConceptSet]]) -> Blob[list[ConceptSet]]:
        return Blob(sorted(among.load(), key=lambda s: -len(" ".join(s["concepts"])))[:sets])

    domains = []
    for domain in study.domains:
        pairs = [(s["concepts"], text) for s in domain.train.load() for text in s["references"]]
        kept = sorted(pairs, key=lambda pair: -len(pair[1]))[:rows]
        train = Blob([ConceptSet(concepts=concepts, references=[text]) for concepts, text in kept])
        domains.append(
            Domain(
                domain.name,
                train,
                len(kept),
                longest_sets(domain.valid),
                longest_sets(domain.scored),
            )
        )
    texts = sorted(study.sentences.load(), key=len, reverse=True)[:rows]
    return Study(tuple(domains), Blob(texts), study.scored_split, None)
