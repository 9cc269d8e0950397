"""A user's own task, as a sweep file declares it under `config.tasks.<name>`."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from trainables.common.choices import named_or_function
from trialtree import Config, Function

Text = Annotated[str, Field(min_length=1)]


class OwnTask(Config):
    """Where the rows are, which columns to read, and how to score. See docs/own-tasks.md."""

    train: Text
    """A file, or with `hub` the name of a split."""
    valid: Text | None = None
    """Likewise. Left out, it is held out of `train`."""
    test: Text | None = None
    """Likewise. Left out, it is held out of `train`."""
    hub: Text | None = None
    """A data set on the Hugging Face Hub, or a folder laid out like one."""
    subset: Text | None = None
    """The Hub data set's configuration."""
    revision: Text | None = None
    """The Hub data set's commit, tag or branch."""
    input: Annotated[tuple[Text, ...], Field(min_length=1)] = ("input",)
    """The column that the model reads. Several are joined as `name: text name: text`."""
    target: Text = "target"
    """The column that the model writes."""
    instruction: str = ""
    """Follows each input. Only SQuAD-style files, which hold questions, can do without."""
    metric: Annotated[Function | str, named_or_function("a_rg", "em", "nem", "nf1")]
    """A shipped metric, or the path of `function(predictions, references) -> float`."""
    held_out: Annotated[float, Field(gt=0, lt=0.5)] = 0.1
    """The share of the distinct inputs of `train` that each split left out gets."""
    split_seed: int = 0
    """Decides which inputs are held out, and which rows a smaller run draws."""
    encoding: Text | None = None
    """Of files that are neither UTF-8 nor start with a byte-order mark, such as `cp1252`."""
    skip_incomplete: bool = False
    """Skip and count rows with an empty input or target, instead of stopping at the first."""

    @field_validator("input", mode="before")
    @classmethod
    def _one_or_several(cls, columns: Any) -> Any:
        return columns if isinstance(columns, list | tuple) else (columns,)

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}. Western Windows is cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.subset or self.revision) and not self.hub:
            raise ValueError("subset and revision need hub")
        if self.target.casefold() in map(str.casefold, self.input):
            raise ValueError(f"{self.target!r} is both an input and the target")
        given = [place for place in (self.train, self.valid, self.test) if place]
        if len(set(given)) < len(given):
            raise ValueError(
                "train, valid and test must differ. Leave valid or test out, to have it held "
                "out of train"
            )
        return self
