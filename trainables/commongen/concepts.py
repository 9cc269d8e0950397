"""The unit of CommonGen: a set of concepts, and the sentences that people wrote for it."""

from collections.abc import Sequence
from typing import TypedDict


class ConceptSet(TypedDict):
    concepts: list[str]
    """In the order of the data file, which affects scores."""
    references: list[str]
    """One for each of the set's rows in the file. Empty strings where they are withheld."""


def sentences(sets: Sequence[ConceptSet]) -> list[str]:
    """Every reference, in the order of the rows."""
    return [reference for entry in sets for reference in entry["references"]]


def per_row(values: Sequence[str], sets: Sequence[ConceptSet]) -> list[str]:
    """One value per set, repeated for each of its rows, as the official evaluation takes them."""
    return [value for value, entry in zip(values, sets, strict=True) for _ in entry["references"]]


def concept_lines(sets: Sequence[ConceptSet]) -> list[str]:
    """Each row's concepts, as the source file has them."""
    return per_row([" ".join(entry["concepts"]) for entry in sets], sets)
