"""What a trainable declares: its typed settings, and the inputs it needs before any work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict


@dataclass(frozen=True)
class Setup:
    """Where a command runs. None of it enters a stage's key."""

    home: Path
    """Holds the store, the MLflow database, logs and downloads."""
    data_dir: Path | None = None
    """The user's data folder, which is only read. Without one, data is downloaded into `home`."""
    profile: str | None = None
    sweep_dir: Path | None = None
    """The sweep file's folder, where its relative paths start."""
    purpose: Literal["results", "search", "smoke"] = "results"
    """For a search, leave out the test data. For a smoke run, keep a few of the longest rows."""


@dataclass(frozen=True)
class Prepared:
    """The result of `Config.prepare`."""

    inputs: Any = None
    """Handed to the trainable as `inputs`. Anything that a stage accepts; wrap data in `Blob`."""
    notes: tuple[str, ...] = ()
    """What a reader of the numbers must know. Shown before training and under the table."""
    sources: dict[str, str] = field(default_factory=dict)
    """Checksums of data files and revisions of models, by name. Logged with each trial."""
    metrics: tuple[str, ...] = ()
    """Those that a search may optimise. If given, a misspelt objective is refused at once."""


class Config(BaseModel):
    """Frozen settings that refuse unknown keys. A trainable's first parameter is one of these."""

    # Checks are built on first use, which `--help` never comes to.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def prepare(self, setup: Setup) -> Prepared:
        """Find, check and load data and models, raising `InputError` for what is wrong.

        Called in the sweep's own process, once per distinct config, before any trial starts.
        """
        return Prepared()

    def shortened(self) -> Self | None:
        """For `--smoke`: this config with an epoch or two, and the same model and batch size."""
        return None
