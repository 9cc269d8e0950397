"""A request as a site receives it, and what the site makes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialtree.core.arguments import command_line
from trialtree.core.redaction import concealed_argument, refuse_credentials, without_password

if TYPE_CHECKING:
    from trialtree.planning.plan import Plan

Request = dict[str, Any]
"""The JSON data of a command's request."""
HARDWARE_COMMANDS = ("sweep", "plan", "compare", "keep", "doctor", "sheet")
"""The commands whose result depends on the hardware. The others need only the store."""


@dataclass(frozen=True)
class Sender:
    """How the user types commands on the machine that sends one."""

    program: str
    options: str
    """The options that lead to the same home and site."""


@dataclass(frozen=True)
class Order:
    """A request, and how the user wants a job for it to be handled."""

    request: Request
    home: Path
    sender: Sender
    prepare: Callable[[], "Plan"]
    """Checks a sweep on this machine, downloads what it needs, and returns its plan."""
    down: bool = False
    detach: bool = False

    @property
    def command(self) -> str:
        """The name of the command, or `history` for the `compare` that only reads the store."""
        return "history" if self.request.get("history") else str(self.request["command"])

    @property
    def revision_key(self) -> str | None:
        """The key of the request that names a git revision, if it needs one."""
        if self.command == "compare" and (self.request["against"] or not self.request["final"]):
            return "against"
        return "code" if self.request.get("code") else None


@dataclass(frozen=True)
class Ended:
    """The outcome of a request that the site has taken."""

    status: int = 0
    answer: str = ""
    """The command's answer as JSON, if it has given one."""


def without_secrets(request: Request) -> Request:
    """Return the request for a job, whose environment holds its credentials and tracking URI."""
    refuse_credentials(request["store"] or "", "--store", "its value")
    lists = {key: request[key] for key in ("settings", "only") if key in request}
    concealed = {key: list(map(concealed_argument, texts)) for key, texts in lists.items()}
    return {key: value for key, value in (request | concealed).items() if key != "tracking_uri"}


def typed_words() -> list[str]:
    """Return the arguments of this command, without credentials, for a job's records."""
    return [without_password(concealed_argument(word)) for word in command_line()]
