"""A trainable's typed settings, and the inputs that it prepares before any trial starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from trialtree.values.import_paths import stored_as


@stored_as("trialtree.core.config:Setup")
@dataclass(frozen=True)
class Setup:
    """The context of the running command, as passed to `Config.prepare`.

    None of it enters a stage's key.
    """

    home: Path
    """The folder that holds the store, the MLflow database, logs and downloads."""
    data_dir: Path | None = None
    """The user's data folder, which is never written to. If None, data is downloaded to `home`."""
    profile: str | None = None
    """The name of the sweep's profile, such as `demo`, or None if there is no sweep."""
    sweep_dir: Path | None = None
    """The sweep file's folder. Resolve relative paths in the config against it."""
    purpose: Literal["results", "search", "smoke"] = "results"
    """What the inputs are prepared for.

    For `"search"`, leave out the test data. For `"smoke"`, keep only a few of the longest rows.
    """
    gpus: tuple[str, ...] = ()
    """The distinct GPU models on which the sweep's `resources` may place a worker."""
    workers: int = 1
    """The number of workers that the sweep's `resources` give a `group` stage."""
    compute_capabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """The compute capability of each of `gpus` that could be asked, such as 8.9."""


@dataclass(frozen=True)
class Prepared:
    """The inputs of a trainable and what is known about them, as `Config.prepare` returns them.

    >>> prepared = Prepared(inputs={"rows": 100}, notes=("Only 100 training rows were used.",))
    """

    inputs: Any = None
    """The trainable's third argument.

    It can be any value that a stage accepts. Wrap large data in a `Blob`.
    """
    notes: tuple[str, ...] = ()
    """Caveats about the results, which are shown before training and under the table."""
    sources: dict[str, str] = field(default_factory=dict)
    """Checksums of data files and revisions of models, by name. Each trial logs them."""
    metrics: tuple[str, ...] = ()
    """The metrics that a search may optimise. If given, any other is refused up front."""


class Config(BaseModel):
    """The base class of a trainable's settings.

    Subclass it, declare each setting as a typed field, and annotate the trainable's first
    parameter with the subclass. A config is a frozen pydantic model that refuses unknown keys,
    infinity and NaN. Configs can be nested.

    >>> class Settings(Config):
    ...     lr: float = 0.1
    ...     epochs: int = 3
    >>> Settings(lr=0.01)
    Settings(lr=0.01, epochs=3)
    """

    # Validators are built on first use, so that `--help` does not wait for them.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def prepare(self, setup: Setup) -> Prepared:
        """Find, check and load the data and models that trials with this config need.

        Override this to pass inputs to the trainable, and raise `InputError` if anything is
        missing or wrong. It is called in the sweep's own process, once for each distinct config,
        before any trial with that config starts. By default there are no inputs.
        """
        return Prepared()

    def shortened(self) -> Self | None:
        """Return a copy of this config that trains only briefly, for `--smoke`.

        Override this to train for an epoch or two with the same model and batch size. The default
        returns None, and `--smoke` is then refused.
        """
        return None
