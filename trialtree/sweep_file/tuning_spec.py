"""The `tuning` section, in which a search tells its confirmation what it chose and how."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field, NonNegativeInt

from trialtree.core.config import Config
from trialtree.core.trial import label

TUNED, UNTUNED = "tuned", "untuned"


def in_role(variant: str, role: str) -> str:
    """Return the name of a variant at another point than its own values: `ours (tuned)`."""
    return f"{variant} ({role})"


class Choice(Config):
    """A point that the search of one variant chose."""

    of: str
    """The variant that was searched."""
    role: str = TUNED
    """`tuned` for the winner, or the name of another point of the Pareto front."""
    variant: str
    """The variant that runs the point. It is `of` itself if the config's own values won."""
    at: dict[str, Any] = Field(default_factory=dict)
    """The grid values for which the point was chosen. The default is the whole grid."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The changes that `variant` makes at those grid values alone, by dotted key."""
    parameters: tuple[str, ...] = ()
    """The keys that were searched."""
    points: NonNegativeInt = 0
    """The number of points that were tried."""

    def covers(self, axes: Mapping[str, Any]) -> bool:
        """Return whether the trial with these axes runs this point."""
        own = {"variant": self.variant, **self.at}
        return all(label(axes.get(axis)) == label(value) for axis, value in own.items())


class Tuning(Config):
    """What a search chose. The report of a sweep with this section compares the winners."""

    objectives: tuple[str, ...] = ()
    """The metrics that the search optimised. The first one decided the winners."""
    seeds: tuple[int, ...] = ()
    """The seeds that the search used, which this sweep may not use."""
    choices: tuple[Choice, ...] = ()
    """The points that were chosen."""
    notes: tuple[str, ...] = ()
    """Doubts about the winners, which are shown under the main table."""

    @property
    def winners(self) -> dict[str, str]:
        """The variant that runs each searched variant's winner."""
        return {choice.of: choice.variant for choice in self.choices if choice.role == TUNED}

    @property
    def per(self) -> list[str]:
        """The axes of the grid whose values were tuned separately."""
        return list(dict.fromkeys(axis for choice in self.choices for axis in choice.at))

    def rows(self, variants: Iterable[str]) -> list[str]:
        """Return the variants that the main table compares: winners, and any not searched."""
        searched = {name for choice in self.choices for name in (choice.of, choice.variant)}
        rows = [self.winners.get(v, v) for v in variants if v in self.winners or v not in searched]
        return list(dict.fromkeys([*rows, *self.winners.values()]))

    def widened(self, option: str) -> str:
        """Return an `--only` option that selects each variant it names at all its points."""
        axis, _, text = option.partition("=")
        if axis.strip() != "variant":
            return option
        searched = {in_role(c.of, c.role): c.of for c in self.choices}
        names = [searched.get(name, name) for name in map(str.strip, text.split(","))]
        names += [choice.variant for choice in self.choices if choice.of in names]
        return f"variant={','.join(names)}"

    def settings_at(self, axes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that were chosen for a trial's grid values alone."""
        return next((choice.settings for choice in self.choices if choice.covers(axes)), {})
