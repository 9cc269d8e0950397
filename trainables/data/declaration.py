"""The declaration of a user's own task, under `config.tasks.<name>` in a sweep file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from trainables.common.choices import named_or_function
from trialtree import Config, Function

Text = Annotated[str, Field(min_length=1)]
Column = str | int
"""A column's name, or its number, counted from 1."""


class Sheet(Config):
    """One sheet of an Excel workbook."""

    file: Text
    sheet: Text

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.sheet}"


class Parallel(Config):
    """Two text files, in which each line of `target` is the answer to that line of `source`."""

    source: Text
    target: Text

    def __str__(self) -> str:
        return f"{self.source} and {self.target}"


def _check_place(place: Any) -> Any:
    """Check a split's location here, because pydantic would report each member of the union."""
    if isinstance(place, Sheet | Parallel):
        return place
    given = place if isinstance(place, dict) else {"name": place}
    if given is place and set(given) not in ({"file", "sheet"}, {"source", "target"}):
        raise ValueError("expected {source: FILE, target: FILE} or {file: WORKBOOK, sheet: NAME}")
    for name in given.values():
        if not (name and isinstance(name, str)):
            raise ValueError(
                f"{name!r} is not a name. Quote a name that is a number, and give parallel files "
                "as {source: FILE, target: FILE}"
            )
    if "source" in given and given["source"] == given["target"]:
        raise ValueError("source and target must be different files")
    return place


Place = Annotated[Text | Sheet | Parallel, BeforeValidator(_check_place)]
"""The location of a split's rows."""


class OwnTask(Config):
    """A user's task: its data, the columns to read, and its metric. See docs/data.md."""

    train: Place
    """The training file, sheet or parallel files, or the split's name if `hub` is set."""
    valid: Place | None = None
    """The validation file or split. If omitted, validation rows are held out of `train`."""
    test: Place | None = None
    """The test file or split. If omitted, test rows are held out of `train`."""
    hub: Text | None = None
    """A data set on the Hugging Face Hub, or a folder laid out like one."""
    subset: Text | None = None
    """The Hub data set's configuration."""
    revision: Text | None = None
    """The Hub data set's commit, tag or branch."""
    input: Annotated[tuple[Column, ...], Field(min_length=1)] = ("input",)
    """The column that the model reads. Several columns are joined as `name: text name: text`."""
    target: Column = "target"
    """The column that the model learns to generate."""
    instruction: str = ""
    """The question that follows each input. It is put before a row's own question."""
    metric: Annotated[Function | str, named_or_function("a_rg", "em", "nem", "nf1")]
    """A shipped metric, or the path of `function(predictions, references) -> float`."""
    held_out: Annotated[float, Field(gt=0, lt=0.5)] = 0.1
    """The fraction of the distinct inputs in `train` that goes to each held-out split."""
    split_seed: int = 0
    """The seed that decides which inputs are held out, and which rows a smaller run draws."""
    encoding: Text | None = None
    """The encoding, such as `cp1252`, of files that are not UTF-8 and have no byte-order mark."""
    skip_incomplete: bool = False
    """Whether to skip and count rows with an empty input or target, instead of failing."""
    target_tabs: Literal["references", "text"] | None = None
    """What tabs in the target of parallel files are. It must be set if there are any."""
    label_is_rating: bool | None = None
    """Whether a chat's `label` rates its reply. By default it does if it is true or false."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The input columns, and then the target column."""
        return (*self.input, self.target)

    @property
    def numbered(self) -> bool:
        """Whether the columns are given by number, which means that files have no header."""
        return isinstance(self.target, int)

    @field_validator("input", mode="before")
    @classmethod
    def _check_input(cls, columns: Any) -> Any:
        listed = columns if isinstance(columns, list | tuple) else (columns,)
        return [cls._check_column(column) for column in listed]

    @field_validator("target", mode="before")
    @classmethod
    def _check_column(cls, column: Any) -> Any:
        if (isinstance(column, str) and column) or (type(column) is int and column > 0):
            return column
        raise ValueError(f"{column!r} is not a column's name, or its number counted from 1")

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"unknown encoding {encoding!r}. For Western European Windows files, use cp1252"
            ) from None
        return encoding

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.subset or self.revision) and not self.hub:
            raise ValueError("subset and revision need hub")
        if any(isinstance(column, int) != self.numbered for column in self.input):
            raise ValueError(
                "input and target must both be names, or both be numbers for files without a "
                "header. Put quotes around a name that is a number"
            )
        if str(self.target).casefold() in (str(column).casefold() for column in self.input):
            raise ValueError(f"{self.target!r} is both an input and the target")
        given = [place for place in (self.train, self.valid, self.test) if place]
        if self.hub and not all(isinstance(place, str) for place in given):
            raise ValueError("with hub, train, valid and test must be the names of splits")
        if len(set(given)) < len(given):
            raise ValueError(
                "train, valid and test must differ. Omit valid or test to hold it out of train"
            )
        return self
