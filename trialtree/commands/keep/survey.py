"""Works out which stored results would be kept, and which trials can't keep theirs."""

from collections import defaultdict
from dataclasses import dataclass, field

from trialtree.commands.replay import Deleted, Match, NoMatch, Replay, difference_from
from trialtree.core import tracebacks
from trialtree.core.console import silenced
from trialtree.errors import INTERRUPTIONS, Signal
from trialtree.estimates.earlier_trials import Earlier
from trialtree.execution.calls import Call
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.processes.workspace import CannotReset
from trialtree.store.records import StageRecord


@dataclass
class Chain:
    """The stages of one trial whose stored results can be kept, in the order of their calls."""

    earlier: Earlier
    matches: list[Match] = field(default_factory=list)
    obstacle: str = ""
    """Why the trial can't be kept beyond these stages, or "" if it can."""
    whole: bool = False
    """Whether the trial's record must be copied, because its stages can't give it again."""

    @property
    def outdated(self) -> list[Match]:
        """The calls that have no valid result."""
        return [match for match in self.matches if not match.call.stored]


class _Diverged(Signal):
    """Ends a replay at a stage whose later stages would get other arguments than they had."""


class _Replay(Replay):
    """A replay in which a stage that has a result for today's inputs returns that one."""

    def __init__(
        self,
        plan: Plan,
        sweep_context: SweepContext,
        earlier: Earlier,
        answers: dict[str, StageRecord],
        tolerance: float,
    ) -> None:
        super().__init__(plan, sweep_context, earlier.trial, earlier.keys)
        self._answers, self._tolerance = answers, tolerance
        self.latest = ""

    def match(self, call: Call, label: str) -> Match:
        self.latest = label
        match = super().match(call, label)
        old, is_seeded = match.record, bool(call.request.state.generators)
        # An earlier release passed on neither of these, so its numbers were not the functions'.
        if not old.observed and (old.mutated or (is_seeded and old.randomness == "unseeded")):
            raise NoMatch
        current = self._answers.setdefault(match.identity, call.stored or match.record)
        if difference_from(match, current, self.plan, self.store, self._tolerance):
            raise _Diverged
        return match

    def answer(self, match: Match) -> StageRecord:
        return self._answers[match.identity]


def chains(
    plan: Plan, sweep_context: SweepContext, runs: list[Earlier], tolerance: float
) -> list[Chain]:
    """Replay each trial with its stored results."""
    if not sweep_context.project.trials.has_stages:  # A replay would do all the trial's work.
        return [Chain(run, whole=True) for run in runs if run.has_ended]
    answers: dict[str, StageRecord] = {}
    found = [_chain(r, _Replay(plan, sweep_context, r, answers, tolerance)) for r in runs]
    _end_where_sharing_ends(found)
    return found


def _chain(earlier: Earlier, replay: _Replay) -> Chain:
    chain = Chain(earlier)
    try:
        with silenced():
            replay.run()
    except (Deleted, CannotReset):
        chain.whole = earlier.has_ended
    except NoMatch:
        chain.whole = earlier.record.status == "pruned"
        chain.obstacle = "" if chain.whole else f"{replay.latest} has no stored result"
    except _Diverged:
        chain.obstacle = f"{replay.latest} has given another result since"
    except INTERRUPTIONS:
        raise
    except BaseException as error:
        chain.obstacle = f"the trial fails: {tracebacks.describe(error).cause}"
    chain.matches = list(replay.matches.values())
    return chain


def _end_where_sharing_ends(found: list[Chain]) -> None:
    """End each chain at a result that would have to stand for several calls that now differ.

    Such a stage has gained a setting or the seed, and no check of one call could vouch for all.
    """
    successors: dict[str, set[str]] = defaultdict(set)
    for match in (match for chain in found for match in chain.matches):
        successors[match.key].add(match.identity)
    for chain in found:
        if split := next((m for m in chain.outdated if len(successors[m.key]) > 1), None):
            chain.matches, chain.whole = chain.matches[: chain.matches.index(split)], False
            chain.obstacle = f"{split.label} now differs between trials that shared it"
