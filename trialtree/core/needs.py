"""The hardware that a stage or step asks for, in place of the sweep's `resources`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, ByteSize, Field, TypeAdapter, ValidationError

_SIZE = TypeAdapter(ByteSize)
_LEAST_BYTES = 10**6


def bytes_of(memory: str) -> int:
    """Return the bytes in a size such as `16GB` or `500 MiB`, or raise `ValueError`."""
    try:
        size = int(_SIZE.validate_python(memory)) if isinstance(memory, str) else 0
    except ValidationError:
        size = 0
    if size < _LEAST_BYTES:
        raise ValueError(f"memory must be a size with its unit, such as '16GB', not {memory!r}")
    return size


def check_gpus(gpus: float, workers: int) -> None:
    """Raise `ValueError` unless each of so many workers can have this many GPUs."""
    if not (isinstance(gpus, int | float) and gpus >= 0 and (gpus < 1 or gpus % 1 == 0)):
        raise ValueError(f"gpus must be a whole number, or a share below 1, not {gpus!r}")
    if workers > 1 and gpus not in (0, 1):
        cause = "can't share a GPU" if gpus < 1 else "have at most one GPU each"
        raise ValueError(f"several workers {cause}: set gpus to 1, or workers to 1")


def _checked(memory: str) -> str:
    bytes_of(memory)
    return memory


Memory = Annotated[str, AfterValidator(_checked)]
Gpus = Annotated[float, Field(ge=0)]


@dataclass(frozen=True)
class Needs:
    """The keys of `resources` for one stage. None stands for the sweep's value."""

    workers: int | None = None
    cpus: int | None = None
    gpus: float | None = None
    memory: str | None = None

    def __post_init__(self) -> None:
        for name, count in (("workers", self.workers), ("cpus", self.cpus)):
            if count is not None and not (type(count) is int and count > 0):
                raise ValueError(f"{name} must be a whole number above 0, not {count!r}")
        if self.gpus is not None:
            check_gpus(self.gpus, self.workers or 1)
        if self.memory is not None:
            bytes_of(self.memory)
