"""Loading of CommonGen's files: parallel lines of concepts and references, one per reference."""

from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from trainables.commongen.concepts import ConceptSet
from trainables.data import files, formats
from trialtree import InputError, Setup

SPLITS = ("train", "valid", "test")

_COMMIT = "c4b56a9aa8ae19c8521847165a7a59e18207e686"
FILES = {
    name: files.DataFile(
        f"commongen/{name}.txt",
        files.github("LHRYANG/CommonGen", _COMMIT, f"data/{name}.txt"),
        sha256,
    )
    for name, sha256 in {
        "train_src": "8a7dd5cbf06c06dff985ca8f69d47f0eed12de482863c141d4bde6317eaad250",
        "train_trg": "4a9582745b70481ff4775c10167ca0a35887518106160eca26755d15a73a1b29",
        "valid_src": "507f847ebd3fb64404b8c9ed0722a092d2c0de7e1296c5c8d48d6dce99d5930f",
        "valid_trg": "42ac03c945fa4bf60d1485ba1d58f0753b2b8aa919998067c439d5d62ab960b9",
        "test_src": "5654cd17947d236ee372ee51ae263991b0c381e3fd5ef58df9ac2a50a8768127",
    }.items()
}
# CommonGen's authors withhold the test references, so this file has no URL. It is used only if
# the user supplies it.
TEST_REFERENCES = files.DataFile("commongen/test_trg.txt", url="")


@dataclass(frozen=True, eq=False)
class Split:
    """The concept sets of the training, validation or test split."""

    sets: list[ConceptSet]
    has_references: bool = True
    checksums: tuple[tuple[str, str], ...] = ()
    """Each file's path in the data folder, and its SHA-256."""


def load(setup: Setup, splits: tuple[str, ...] = SPLITS) -> dict[str, Split]:
    """Load the named splits. Missing files are downloaded unless the user gave a data folder."""
    names = [name for name in FILES if name.split("_")[0] in splits]
    paths = dict(zip(names, files.locate([FILES[name] for name in names], setup), strict=True))
    if "test" in splits and (found := files.find(TEST_REFERENCES, setup)):
        paths["test_trg"] = found
    return {
        split: _read(
            paths[f"{split}_src"],
            paths.get(f"{split}_trg"),
            tuple(
                (f"commongen/{name}.txt", files.sha256(path))
                for name, path in paths.items()
                if name.startswith(split)
            ),
        )
        for split in splits
    }


@cache
def _read(source: Path, target: Path | None, checksums: tuple[tuple[str, str], ...]) -> Split:
    """Parse a split. `checksums` is part of the cache key, so a changed file is read again."""
    concepts = _lines(source)
    references = _lines(target) if target else [""] * len(concepts)
    if len(references) != len(concepts):
        raise InputError(
            f"{source} has {len(concepts):,} lines but {target} has {len(references):,}. "
            "They must be parallel, with one line per reference."
        )
    # The published sizes count each run of equal lines as a concept set, not each distinct line.
    runs = groupby(zip(concepts, references, strict=True), key=lambda row: row[0].split())
    sets = [ConceptSet(concepts=key, references=[row[1] for row in run]) for key, run in runs]
    return Split(sets, target is not None, checksums)


def _lines(path: Path) -> list[str]:
    text = formats.text(path).rstrip()
    if not text:
        raise InputError(f"{path} is empty.")
    lines = [line.strip() for line in text.split("\n")]
    if "" in lines:
        raise InputError(f"{path}, line {lines.index('') + 1}: the line is blank.")
    return lines
