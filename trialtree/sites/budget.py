"""The limits that `--max-time` and `--max-gpu-hours` put on a sweep."""

import math
import re
import time
from dataclasses import dataclass, field

from trialtree.errors import InputError
from trialtree.sites.notice import Notice

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


class LimitReached(Exception):
    """Raised when a limit is reached. The message is the name of the limit's option."""


@dataclass
class Limits:
    """The time and GPU-hours that one command may use. Each new command counts from zero."""

    seconds: float = math.inf
    gpu_hours: float = math.inf
    gpu_hours_used: float = 0.0
    """The GPU-hours that workers have held so far, including while starting or idle."""
    gpu_hours_busy: float = 0.0
    """The GPU-hours for which stages have run."""
    gpu_hours_held: float = 0.0
    """The GPU-hours that worker jobs have held, if the site has those."""
    began: float = field(default_factory=time.monotonic)
    notice: Notice = field(default_factory=Notice)
    """A scheduler's notice that the command must end sooner."""
    _held: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The time of the latest `count`, and the numbers of GPUs held and busy since then."""

    @classmethod
    def parse(cls, max_time: str | None, max_gpu_hours: float | None) -> "Limits":
        """Return the limits for the values of the two options, where None means no limit."""
        if max_gpu_hours is not None and not max_gpu_hours > 0:
            raise InputError(f"--max-gpu-hours is {max_gpu_hours:g}, but should be above 0.")
        return cls(
            math.inf if max_time is None else parse_time("--max-time", max_time),
            max_gpu_hours or math.inf,
        )

    def count(self, gpus: float, busy: float = 0.0) -> None:
        """Add the GPU-hours used since the last call, and note how many GPUs are held now."""
        now, (since, held, was_busy) = time.monotonic(), self._held
        self.gpu_hours_used += held * (now - since) / 3600
        self.gpu_hours_busy += was_busy * (now - since) / 3600
        self._held = now, gpus, busy

    def check(self) -> None:
        """Raise `LimitReached` if the time or the GPU-hours are used up."""
        if time.monotonic() - self.began >= self.seconds:
            raise LimitReached("--max-time")
        if self.gpu_hours_used >= self.gpu_hours:
            raise LimitReached("--max-gpu-hours")


def parse_time(option: str, text: str) -> float:
    """Return the seconds in a positive duration such as `1h30m`. Errors name `option`."""
    part, plain = r"(\d+(?:\.\d+)?)([dhms])", text.lower().replace(" ", "")
    if re.fullmatch(f"(?:{part})+", plain):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, plain))
        if seconds:
            return seconds
    raise InputError(
        f"{option} is '{text}', but should be a duration such as 90s, 45m, 1h30m or 2d."
    )
