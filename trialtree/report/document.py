"""A report's contents, independent of format. All text is plain, and each format escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Value = float | int | str | None
Kind = Literal[
    "results",
    "published",
    "differences",
    "claims",
    "seeds",
    "effects",
    "bootstrap",
    "search",
    "tuning",
    "samples",
    "provenance",
    "trials",
    "curves",
]


@dataclass
class Cell:
    """One cell of a table."""

    text: str
    aside: str = ""
    """A remark that follows the text in smaller type, such as `n=3`."""
    bold: bool = False
    runs: list[str] = field(default_factory=list)
    """The ids of the MLflow runs that the cell is computed from."""
    values: dict[str, Value] = field(default_factory=dict)
    """The values that replace the text in CSV and JSON, by the suffix of their column header."""

    @property
    def data(self) -> dict[str, Value]:
        """The values to export: `values` if there are any, otherwise the text and the aside."""
        if self.values:
            return self.values
        plain: dict[str, Value] = {"": self.text or None}
        if self.aside:
            plain["note"] = self.aside
        return plain


@dataclass
class Table:
    """A table with its title and the notes that are printed below it."""

    kind: Kind
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int
    """The number of leading columns that hold row labels."""
    notes: list[str] = field(default_factory=list)
    sections: dict[int, str] = field(default_factory=dict)
    """Headings within the table, by the index of the row that they precede."""
    experiment: str = ""
    """The MLflow experiment of the cells' runs."""
    across: str = ""
    """The axes whose values head the columns."""
    at: str = ""
    """The axes whose values are in the column `at`."""

    @property
    def headings(self) -> list[str]:
        """The header for printing. CSV and JSON keep the fixed name `at`."""
        return [self.at if self.at and text == "at" else text for text in self.header]

    @property
    def prose(self) -> bool:
        """Whether the cells hold text that can wrap, rather than numbers."""
        return self.kind in ("claims", "samples", "provenance")

    def flat(self) -> tuple[list[str], list[list[Value]]]:
        """Return the header and rows for CSV and JSON, with a column for each value of a cell.

        A table with sections gets an extra `source` column that names each row's section.
        """
        rows = [[cell.data for cell in row] for row in self.rows]
        columns = [
            (index, suffix)
            for index in range(len(self.header))
            for suffix in dict.fromkeys(key for row in rows for key in row[index]) or [""]
        ]
        header = [f"{self.header[index]} {suffix}".strip() for index, suffix in columns]
        flat = [[row[index].get(suffix) for index, suffix in columns] for row in rows]
        if self.sections:
            header.append("source")
            section = "measured"
            for number, row in enumerate(flat):
                section = self.sections.get(number, section)
                row.append(section)
        return header, flat

    def outline(self) -> list[tuple[bool, list[Cell]]]:
        """Return the rows for printing, each with whether a horizontal rule precedes it.

        Outer labels that repeat those of the previous row are left blank, and a rule marks each
        change of the outermost label.
        """
        outlined: list[tuple[bool, list[Cell]]] = []
        for number, row in enumerate(self.rows):
            repeated, first = 0, number == 0 or number in self.sections
            while not first and repeated < self.labels - 1:
                if row[repeated].text != self.rows[number - 1][repeated].text:
                    break
                repeated += 1
            rule = not first and self.labels > 1 and not repeated
            outlined.append((rule, [Cell("")] * repeated + row[repeated:]))
        return outlined


@dataclass
class Picture:
    """A figure: its relative file name, its caption and its image data."""

    file: str
    title: str
    data: bytes = b""


Block = str | Table | Picture


@dataclass
class Report:
    """A title and a sequence of paragraphs, tables and pictures."""

    title: str
    blocks: list[Block]
    experiments: dict[str, str] = field(default_factory=dict)
    """The MLflow experiment of each run that is not in its table's, by the run's id."""
    views: dict[str, list[str]] = field(default_factory=dict)
    """The runs of each saved view that MLflow has, by the view's key."""
    latex: dict[str, str] = field(default_factory=dict)
    """The LaTeX source that stands for some labels, by their plain text."""


def cells(texts: Iterable[str]) -> list[Cell]:
    """Return a plain cell for each text."""
    return [Cell(text) for text in texts]
