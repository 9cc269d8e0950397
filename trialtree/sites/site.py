"""What a command needs to know of the place where it runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trialtree.environment import home_folder
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.reuse.revision import Revision
from trialtree.sites import detect
from trialtree.sites.order import Ended, Order, Sender

if TYPE_CHECKING:
    from trialtree.execution.context import SweepContext
    from trialtree.sites.budget import Limits

STOPPED = 130
"""The exit status of a job that was stopped, as after Ctrl-C."""
FOLLOW_HINT = "Run the same command to follow it."


class Site:
    """This machine. The other sites override what differs."""

    sender: Sender | None = None
    """Who has sent the command, if this site's paths and servers are not the user's."""
    fetch_files: Callable[[], None] | None = None
    """What gives a driver or worker the project's files, if the nodes share no disk."""
    gives_notice = False
    """Whether the site may end a command, and warns it first."""

    def hardware(self) -> Machine:
        """Return the CPUs, GPUs and memory that a sweep can use."""
        return detect.this_machine()

    def revision(self, sweep: str, name: str | None) -> Revision:
        """Return the named revision of a sweep file's repository, or else the working tree."""
        if not name:
            return Revision()
        return Revision.named(name, next(filter(Path.is_dir, Path(sweep).resolve().parents)))

    def pinned(self, order: Order) -> tuple[Order, Revision]:
        """Return an order that names its revision by the commit, which no later one changes."""
        if not (key := order.revision_key):
            return order, Revision()
        found = self.revision(order.request["name"], order.request[key] or "HEAD")
        return replace(order, request=order.request | {key: found.commit}), found

    def ray(self, sweep_context: "SweepContext", limits: "Limits") -> AbstractContextManager[Path]:
        """Return a context in which Ray runs, and which yields a scratch folder.

        Enter it before importing `ray`. The site tells `limits` if the sweep can't go on.
        """
        from trialtree.sites.private_ray import private_ray

        return private_ray(sweep_context.machine, sweep_context.group_spec)

    def watch(self, home: Path, limits: "Limits") -> "Watch":
        """Start watching for the time at which the sweep must stop, which `limits` then knows."""
        return Watch()

    def submit(self, order: Order) -> "Ended | Here":
        """Have a request carried out as a job, or say how this process must carry it out."""
        if order.down or order.detach:
            raise InputError(f"--{'down' if order.down else 'detach'} needs a running cluster.")
        return Here()

    def is_shared(self, home: Path) -> bool:
        """Return whether commands on other machines may be using this home."""
        return (home / home_folder.JOBS).is_dir()


@dataclass(frozen=True)
class Here:
    """A request that is left to this process."""

    store: str | None = None
    """The store to use, if the request names none."""
    site: Site | None = None
    """The site whose hardware the command must assume, if that is not the current one."""


class Watch:
    """Follows a sweep on a site that never ends it."""

    @property
    def has_begun(self) -> bool:
        """Whether `--rerun` and `--smoke` were carried out before the site restarted the sweep."""
        return False

    def begin(self) -> None:
        """Record that `--rerun` and `--smoke` have been carried out."""

    def end(self, stopped_by: str | None, has_errors: bool) -> None:
        """Record how the sweep has ended. If the site restarts it, this does not return."""

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Call `end` if the block is interrupted or raises."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            self.end(None, has_errors=True)
            raise
