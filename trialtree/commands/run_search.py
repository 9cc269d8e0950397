"""Running a search: its points, its findings, and the confirmation of its winner."""

from collections.abc import Iterator
from contextlib import contextmanager

from trialtree.commands import rounds, run_sweep
from trialtree.commands.session import Session
from trialtree.core.trial import distinct, labelled
from trialtree.errors import Failure, InputError
from trialtree.execution import signals
from trialtree.execution.trial_source import INTERRUPTED
from trialtree.planning.plan import Plan
from trialtree.report import artifacts, build, reliability
from trialtree.report.document import Picture
from trialtree.search import confirmation
from trialtree.search.searcher import Searcher
from trialtree.search.study import storage_url
from trialtree.search.summary import findings
from trialtree.store.leases import Claims, leased
from trialtree.store.store import Store
from trialtree.sweep_file import schema

UNCONFIRMED = "The winner has not been confirmed on the test data."


@contextmanager
def sole_searcher(plan: Plan, store: Store) -> Iterator[None]:
    """Hold the claim on a search, or raise `InputError` if another process holds it.

    A second process would mistake the first one's running points for abandoned ones.
    """
    with leased(store) as lease:
        claims = Claims(store, lease.owner)
        if not claims.take(f"search-{plan.id}"):
            raise InputError(
                f"{plan.sweep.name} is already being searched in {store.uri}. Wait for that "
                "search to end, then run this command again."
            )
        with claims.held(f"search-{plan.id}"):
            yield


def run(
    search: Searcher, session: Session, tracking_uri: str, show: run_sweep.Show | None = None
) -> run_sweep.Outcome:
    """Run the search, publish its findings, and confirm the winner on the test data.

    There is no confirmation if a limit or Ctrl-C stopped the search, if no point won, or if
    `confirm_seeds` is 0. `show` gets the final results before the reports are built.
    """
    plan, folder = search.plan, confirmation.folder(search)
    outcome = run_sweep.run_source(plan, search, session, tracking_uri)
    outcome.track()
    for branch in search.branches.values():
        for point in branch.points.values():
            if point.error:
                values = (labelled(name, value) for name, value in point.params.items())
                outcome.errors[" ".join([point.branch, *values])] = Failure(point.error).cause
    found = findings(search, {trial.id: trial.run_id for trial in outcome.stored.record.trials})
    search_summary = outcome.summary["search"] = {
        "sampler": search.spec.sampler,
        "metric": search.spec.metric,
        "direction": search.spec.direction,
        "objectives": search.spec.objectives,
        "storage": storage_url(plan.setup.home),
        "folder": str(folder),
        "variants": found.variants,
        "sweep_file": None,
    }
    outcome.summary["confirmation"] = None
    files = artifacts.pictures_of(found.blocks)
    warnings = (
        reliability.about_files_of_steps(outcome.records) if plan.sweep.spec.all_steps else []
    )
    outcome.summary["notes"] = [*warnings, *plan.notes]

    def publish(
        *blocks: str, confirmed: run_sweep.Outcome | None = None, last: bool = True
    ) -> None:
        """Write and publish the findings, followed by `blocks`.

        The reports take seconds to build, so they are included only if `last` is true.
        """
        content = [*found.blocks, *blocks]
        if not winners:
            content += plan.notes
        # Several branches' tables would bury the comparison, so only the report has them.
        printed = blocks if confirmed and len(search.branches) > 1 else content
        outcome.blocks = [block for block in printed if not isinstance(block, Picture)]
        outcome.blocks += [*warnings, *(confirmed.blocks if confirmed else ())]
        confirmed_id = confirmed.stored.record.id if confirmed else None
        findings_file = build.findings_file(content, confirmed_id, search.spec.direction)
        outcome.files = files | {build.FINDINGS: findings_file}
        if last:
            if show:
                show(outcome.blocks)
            outcome.files = artifacts.files(outcome.stored, plan.sweep.spec, outcome.files)
        for name, data in outcome.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        outcome.publish()

    winners = confirmation.winners_of(search)
    if not winners:
        publish()
        return outcome
    if session.stopped_by:
        publish(
            f"The search was stopped by {session.stopped_by}. These results cover the points that "
            "had ended, and the best of them has not been confirmed on the test data."
        )
        return outcome
    sweep = confirmation.sweep_of(search, winners)
    files[sweep.path.name] = confirmation.text_of(sweep, search).encode()
    search_summary["sweep_file"] = str(sweep.path)
    publish(UNCONFIRMED, last=not search.spec.confirm_seeds)
    if search.spec.confirm_seeds:
        session.say(f"Confirming on the test data: {sweep.path}")
        # Load the written file, so that the confirmation runs exactly what the user will run.
        written = schema.load(str(sweep.path), sweep.profile)
        try:
            confirming = confirmation.plan_of(written, search)
            if confirming.reserve:
                rounds.catch_up(confirming)
            confirmed = run_sweep.run(confirming, session, tracking_uri)
        except KeyboardInterrupt:
            if signals.received.is_set():
                raise
            session.stopped_by = outcome.summary["stopped_by"] = INTERRUPTED
            publish(UNCONFIRMED)
            return outcome
        outcome.summary["confirmation"] = confirmed.summary
        outcome.summary["stopped_by"] = session.stopped_by
        outcome.errors |= confirmed.errors
        outcome.advice = confirmed.advice
        seeds = ", ".join(map(str, distinct(t.axes["seed"] for t in confirming.trials)))
        publish(f"Confirmation on fresh seeds ({seeds}).", confirmed=confirmed)
    return outcome
