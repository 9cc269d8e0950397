"""The declaration of a user's own task, under `config.tasks.<name>` in a sweep file."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from trainables.common.choices import named_or_function
from trialtree import Config, Function

Text = Annotated[str, Field(min_length=1)]


class OwnTask(Config):
    """A user's task: its data, the columns to read, and its metric. See docs/own-tasks.md."""

    train: Text
    """The training file, or the name of the training split if `hub` is set."""
    valid: Text | None = None
    """The validation file or split. If omitted, validation rows are held out of `train`."""
    test: Text | None = None
    """The test file or split. If omitted, test rows are held out of `train`."""
    hub: Text | None = None
    """A data set on the Hugging Face Hub, or a folder laid out like one."""
    subset: Text | None = None
    """The Hub data set's configuration."""
    revision: Text | None = None
    """The Hub data set's commit, tag or branch."""
    input: Annotated[tuple[Text, ...], Field(min_length=1)] = ("input",)
    """The column that the model reads. Several columns are joined as `name: text name: text`."""
    target: Text = "target"
    """The column that the model learns to generate."""
    instruction: str = ""
    """The question that follows each input. It is optional only for SQuAD-style files.

    Those files have their own questions, and the instruction is put before each of them.
    """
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

    @field_validator("input", mode="before")
    @classmethod
    def _accept_single_column(cls, columns: Any) -> Any:
        return columns if isinstance(columns, list | tuple) else (columns,)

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
        if self.target.casefold() in map(str.casefold, self.input):
            raise ValueError(f"{self.target!r} is both an input and the target")
        given = [place for place in (self.train, self.valid, self.test) if place]
        if len(set(given)) < len(given):
            raise ValueError(
                "train, valid and test must differ. Omit valid or test to hold it out of train"
            )
        return self
