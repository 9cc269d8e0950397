"""The CommonGen part of `trialtree data` and `trialtree score`."""

import warnings
from dataclasses import replace
from typing import Any

from trainables.commongen import corpus
from trainables.commongen.concepts import sentences
from trainables.commongen.metrics import official, toolkit
from trainables.data import files
from trialtree import InputError, Setup


def describe(setup: Setup) -> dict[str, Any]:
    """Fetch and check the data, and return its sizes, checksums and notes on missing metrics."""
    splits = corpus.load(setup)
    return {
        "task": "commongen",
        "rows": {name: len(sentences(split.sets)) for name, split in splits.items()},
        "concept_sets": {name: len(split.sets) for name, split in splits.items()},
        "test_references": splits["test"].has_references,
        "sources": {path: sha for split in splits.values() for path, sha in split.checksums},
        "notes": list(toolkit.detect(setup).notes),
    }


def score(predictions: list[str], split: str, setup: Setup) -> dict[str, float | None]:
    """Return the official metrics, given one prediction per row.

    A metric that cannot run on this machine gives a warning, and its score is None.
    """
    if split not in ("valid", "test"):
        raise InputError(f"CommonGen can be scored on 'valid' or 'test', not on {split!r}.")
    data = corpus.load(setup, (split,))[split]
    if not data.has_references:
        raise InputError(
            "CommonGen's authors withhold the test references, and "
            f"{files.folder(setup) / corpus.TEST_REFERENCES.path} does not exist. "
            "Put them there if you have them, or score with --split valid."
        )
    rows = len(sentences(data.sets))
    if len(predictions) != rows:
        raise InputError(
            f"Got {len(predictions)} predictions, but CommonGen's {split} split has {rows} rows. "
            f"Give one line for each line of {split}_src.txt, which repeats a concept set for "
            "each of its references."
        )
    tools = toolkit.detect(setup)
    for note in tools.notes:
        warnings.warn(note, stacklevel=2)
    scores: dict[str, float | None] = dict.fromkeys(official.SCORES)
    for metric, tool in tools.ready.items():
        scores.update(official.compute(metric, tool, predictions, data.sets))
    return scores


def fetch_corenlp(setup: Setup) -> dict[str, Any]:
    """Download CoreNLP for SPICE if it is absent, and return its folder and any notes.

    The download goes into the home, never into the data folder.
    """
    if toolkit.find_corenlp(setup) is None:
        files.locate(toolkit.CORENLP, replace(setup, data_dir=None))
    return {
        "corenlp": str(toolkit.find_corenlp(setup)),
        "notes": list(toolkit.detect(setup).notes),
    }
