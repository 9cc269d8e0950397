"""CommonGen's concept sets, and conversions between concept sets and rows."""

from collections.abc import Sequence
from typing import TypedDict


class ConceptSet(TypedDict):
    """A set of concepts and the sentences that people wrote for it."""

    concepts: list[str]
    """The concepts in the order of the data file. The order affects scores."""
    references: list[str]
    """One sentence per row of the file, or empty strings if the references are withheld."""


def sentences(sets: Sequence[ConceptSet]) -> list[str]:
    """Return all references, in the order of the rows."""
    return [reference for entry in sets for reference in entry["references"]]


def per_row(values: Sequence[str], sets: Sequence[ConceptSet]) -> list[str]:
    """Repeat each set's value once for each of its rows, as the official evaluation expects."""
    return [value for value, entry in zip(values, sets, strict=True) for _ in entry["references"]]


def concept_lines(sets: Sequence[ConceptSet]) -> list[str]:
    """Return each row's concepts as a line of the source file."""
    return per_row([" ".join(entry["concepts"]) for entry in sets], sets)
