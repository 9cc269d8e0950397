"""The `seeds` key of a sweep file: a list of seeds, or the range within which rounds add them."""

from typing import Annotated, Self

from pydantic import AfterValidator, Discriminator, Field, StrictInt, Tag, model_validator

from trialtree.core.config import Config

MIN_SEEDS, MAX_SEEDS = 3, 200
"""The fewest seeds that can support a claim, and the most that rounds may run."""


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


SeedList = Annotated[tuple[StrictInt, ...], Field(min_length=1), AfterValidator(_distinct)]


class Rounds(Config):
    """The numbers of seeds between which a sweep runs until its claims are decided."""

    min: Annotated[StrictInt, Field(ge=MIN_SEEDS)] = MIN_SEEDS
    """The number of seeds that every variant gets."""
    max: Annotated[StrictInt, Field(le=MAX_SEEDS)]
    """The number of seeds at which an open claim is left inconclusive."""
    first: SeedList = (1,)
    """The seeds that run first. The others count up from the largest of them."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise ValueError(f"max is {self.max}, which is below min, {self.min}")
        return self

    @property
    def seeds(self) -> tuple[int, ...]:
        """Every seed that may run, in order."""
        start = max(self.first) + 1
        return (*self.first, *range(start, start + self.max))[: self.max]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of seeds after each round. A round adds a quarter, or at least one."""
        sizes = [self.min]
        while (last := sizes[-1]) < self.max:
            sizes.append(min(last + max(last // 4, 1), self.max))
        return tuple(sizes)


Seeds = Annotated[
    Annotated[SeedList, Tag("[list]")] | Annotated[Rounds, Tag("[range]")],
    Discriminator(lambda seeds: "[range]" if isinstance(seeds, dict | Rounds) else "[list]"),
]
