"""How a sweep's settings become the inputs of its trainable."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialtree.core.config import Config, Prepared, Setup
from trialtree.errors import InputError
from trialtree.reuse.revision import Revision
from trialtree.sweep_file.nested import assign, merge
from trialtree.sweep_file.schema import LoadedSweep


@dataclass
class Preparation:
    """That of a Python trainable. The config class of steps names its own in `__preparation__`."""

    sweep: LoadedSweep
    is_stored: bool
    """Whether the sweep runs stored code, so that the project's files say nothing about it."""
    is_local: bool
    """Whether its trials run on this machine alone."""
    revision: Revision

    def settings(self, changes: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the base settings with a variant's changes, and then the values of other axes."""
        settings = merge(self.sweep.spec.config, dict(changes))
        for axis, value in values.items():
            assign(settings, axis.split("."), value)
        return settings

    def prepare(self, config: Config, setup: Setup, variant: str) -> Prepared:
        """Return the inputs of the trials with this config, or raise `InputError`."""
        with self.revision.guarding():
            return config.prepare(setup)

    def shortened(self, config: Config) -> Config:
        """Return the config for `--smoke`, or raise `InputError`."""
        if (short := config.shortened()) is None:
            raise InputError(
                f"--smoke would run full-length trials, because {type(config).__name__} has no "
                "`shortened` method. Add one, or run a single trial with --only, which also gives "
                "the plan its timings."
            )
        return short

    def notes(self) -> list[str]:
        """Return the caveats that apply whatever the config."""
        return []
