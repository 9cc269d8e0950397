"""A report before it has a format. All its text is plain: each format escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Value = float | int | str | None
Kind = Literal["results", "published", "differences", "claims", "search", "samples", "provenance"]


@dataclass
class Cell:
    text: str
    aside: str = ""
    """In smaller type."""
    bold: bool = False
    runs: list[str] = field(default_factory=list)
    """The ids of the MLflow runs behind it."""
    values: dict[str, Value] = field(default_factory=dict)
    """What CSV and JSON hold in place of the text, by the suffix of the column's heading."""

    @property
    def data(self) -> dict[str, Value]:
        plain: dict[str, Value] = {"": self.text or None}
        return self.values or (plain | {"note": self.aside} if self.aside else plain)


@dataclass
class Table:
    kind: Kind
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int
    """How many columns at the left name a row."""
    notes: list[str] = field(default_factory=list)
    sections: dict[int, str] = field(default_factory=dict)
    """Headings within the table, by the row that they precede."""
    experiment: str = ""
    """The MLflow experiment of the cells' runs."""

    @property
    def prose(self) -> bool:
        """Whether the cells hold text, which wraps, and not numbers."""
        return self.kind in ("claims", "samples", "provenance")

    def flat(self) -> tuple[list[str], list[list[Value]]]:
        """The headings and rows, with a column for each of a cell's values."""
        rows = [[cell.data for cell in row] for row in self.rows]
        columns = [
            (index, suffix)
            for index in range(len(self.header))
            for suffix in dict.fromkeys(key for row in rows for key in row[index])
        ]
        header = [f"{self.header[index]} {suffix}".strip() for index, suffix in columns]
        flat = [[row[index].get(suffix) for index, suffix in columns] for row in rows]
        if self.sections:
            header.append("source")
            section = "measured"
            for number, row in enumerate(flat):
                row.append(section := self.sections.get(number, section))
        return header, flat

    def outline(self) -> list[tuple[bool, list[Cell]]]:
        """The rows as print sets them: an outer label stands once, and a rule starts its block."""
        outlined: list[tuple[bool, list[Cell]]] = []
        for number, row in enumerate(self.rows):
            same, first = 0, number == 0 or number in self.sections
            while not first and same < self.labels - 1:
                if row[same].text != self.rows[number - 1][same].text:
                    break
                same += 1
            rule = not first and self.labels > 1 and not same
            outlined.append((rule, [Cell("")] * same + row[same:]))
        return outlined


@dataclass
class Picture:
    file: str
    title: str
    data: bytes = b""


Block = str | Table | Picture


@dataclass
class Report:
    title: str
    blocks: list[Block]


def cells(texts: Iterable[str]) -> list[Cell]:
    return [Cell(text) for text in texts]
