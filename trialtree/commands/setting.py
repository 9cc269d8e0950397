"""What the plans of one command run in: its limits, store, databases, log and session."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from trialtree import sites
from trialtree.commands import databases, debugging, progress_display
from trialtree.commands.failures import REPEATED_FAILURE
from trialtree.commands.plans import check_credentials, plan_of
from trialtree.commands.requests import CompareRequest, RunRequest, SweepChoice, SweepRequest
from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.execution.options import RunOptions
from trialtree.execution.trial_source import INTERRUPTED
from trialtree.planning.plan import Plan
from trialtree.report.document import Block
from trialtree.report.formats import terminal
from trialtree.sites.budget import Limits, parse_time
from trialtree.store.store import Store
from trialtree.store.timings import Timings

if TYPE_CHECKING:
    from trialtree.commands.run_sweep import Outcome
    from trialtree.commands.session import Session
    from trialtree.search.searcher import Searcher

STOPPED = 3
"""The exit status of a command that `--max-time` or `--max-gpu-hours` has stopped."""


@contextmanager
def opened(request: RunRequest) -> Iterator["Setting"]:
    """Yield the setting for the request's options, in which any number of plans can run.

    If the site's job is about to end, leaving the block puts it back in the queue.
    """
    stack = ExitStack()
    setting = Setting(request, stack)
    with setting.watch.guarding(), stack:
        yield setting
    setting.watch.end(setting.stopped_by, setting.has_errors or setting.stopped_by == INTERRUPTED)


class Setting:
    """Opens each thing on its first use, so that bad input is refused before any write."""

    def __init__(self, request: RunRequest, stack: ExitStack) -> None:
        self.request, self._stack = request, stack
        self.home = request.home.expanduser().resolve()
        self.limits = Limits.parse(request.max_time, request.max_gpu_hours)
        self._checkpoint_seconds = parse_time("--checkpoint-every", request.checkpoint_every)
        timeout = request.stage_timeout
        self._timeout = None if timeout is None else parse_time("--stage-timeout", timeout)
        self.watch = sites.current().watch(self.home, self.limits)
        self.session: Session | None = None
        self.has_errors = False
        self._results: TextIO = sys.stdout

    def plan(self, choice: SweepChoice) -> Plan:
        """Return the checked plan of a sweep that is to run here, and print its notes."""
        plan = debugging.plan_as_worker(choice) if self.request.debug else plan_of(choice)
        check_credentials(plan)
        for note in plan.notes:
            print_status(f"Note: {note}")
        return plan

    @cached_property
    def store(self) -> Store:
        """The store, which is created if it does not exist."""
        from trialtree.tracking import client

        client.chosen_uri(self.request.tracking_uri, self.home)
        home_folder.writable(self.home)
        return self.request.open_store(create=True)

    @cached_property
    def databases(self) -> Path:
        """The folder of the databases that this command may write."""
        return self._stack.enter_context(databases.writable(self.home))

    @property
    def options(self) -> RunOptions:
        """How the user watches the trials, and when they are cut short."""
        keep_going = isinstance(self.request, SweepRequest) and self.request.keep_going
        # What a script prints may hold its test scores, which `compare` must not show.
        is_watched = self.request.debug and not isinstance(self.request, CompareRequest)
        return RunOptions(is_watched, self._timeout, not keep_going, self._checkpoint_seconds)

    @property
    def stopped_by(self) -> str | None:
        """What has stopped the trials early, if anything has."""
        return self.session.stopped_by if self.session else None

    @property
    def status(self) -> int:
        """The exit status for all that has run."""
        if self.stopped_by == INTERRUPTED:
            return 128 + signal.SIGINT
        return int(self.has_errors) if self.stopped_by in (None, REPEATED_FAILURE) else STOPPED

    def hold(self, claim: AbstractContextManager[None]) -> None:
        """Enter a context that lasts as long as the setting."""
        self._stack.enter_context(claim)

    def start(self, name: str, *, early: bool = False) -> "Session":
        """Open the session. From now on all output goes to a log, except that of `Session.say`.

        If `early` is true, the first plan's workers start with Ray.
        """
        from trialtree.commands.session import Session

        store, folder, enter = self.store, self.databases, self._stack.enter_context
        self.watch.begin()
        log = progress_display.log_file(self.home, name)
        print_status(f"Log{', on the head' if sites.current().sender else ''}: {log}")
        stream = sys.stderr if self.request.as_json else sys.stdout
        self._results = enter(progress_display.unredirected(stream))
        self.session = Session(
            store,
            Timings(store),
            self.limits,
            enter(progress_display.redirect_output(log)),
            log,
            self.options,
            in_process=self.request.debug,
            databases=folder,
            start_early=early,
        )
        return enter(self.session)

    def run(self, plan: Plan, search: "Searcher | None" = None, *, show: bool = True) -> "Outcome":
        """Run and publish a plan or its search. If `show` is true, print its table at once."""
        from trialtree.commands import run_search, run_sweep
        from trialtree.tracking.client import embedded_uri

        session = self.session or self.start(plan.sweep.name)
        uri = self.request.tracking_uri or embedded_uri(self.databases)
        if search:
            outcome = run_search.run(search, session, uri, self._show if show else None)
        else:
            outcome = run_sweep.run(plan, session, uri, self._show if show else None)
        self.has_errors |= bool(outcome.errors)
        return outcome

    def _show(self, blocks: Sequence[Block]) -> None:
        with suppress(BrokenPipeError):  # The results must still be published.
            print(f"\n{terminal.text(blocks, self._results)}", file=self._results, flush=True)
