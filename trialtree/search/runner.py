"""A search from start to end: its points, its findings, and the winner's confirmation."""

from collections.abc import Iterator
from contextlib import contextmanager

from trialtree import runner, sweepfile
from trialtree.claims import Claims, leased
from trialtree.errors import InputError
from trialtree.plan import Plan, labelled
from trialtree.report import build, conclusion, markdown
from trialtree.report.blocks import Picture
from trialtree.report.results import Results
from trialtree.search import winner
from trialtree.search.findings import findings
from trialtree.search.points import SearchFeed
from trialtree.search.study import storage_url
from trialtree.session import Session
from trialtree.store import Store


@contextmanager
def sole_searcher(plan: Plan, store: Store) -> Iterator[None]:
    """A second process would take the first one's running points for abandoned ones."""
    with leased(store) as lease:
        claims = Claims(store, lease.owner)
        if not claims.take(f"search-{plan.id}"):
            raise InputError(
                f"{plan.sweep.name} is already being searched in {store.uri}. Let that end, "
                "then run this again."
            )
        with claims.held(f"search-{plan.id}"):
            yield


def run(search: SearchFeed, session: Session, tracking_uri: str) -> runner.Outcome:
    plan, folder = search.plan, winner.folder(search)
    outcome = runner.run_feed(plan, search, session, tracking_uri)
    for branch in search.branches.values():
        for point in branch.points.values():
            if point.error:
                values = (labelled(name, value) for name, value in point.params.items())
                outcome.errors[" ".join([point.variant, *values])] = point.error
    found = findings(search, {trial.id: trial.run_id for trial in outcome.stored.record.trials})
    about = outcome.summary["search"] = {
        "sampler": search.spec.sampler,
        "metric": search.spec.metric,
        "storage": storage_url(plan.setup.home),
        "folder": str(folder),
        "variants": found.variants,
        "sweep_file": None,
    }
    outcome.summary["confirmation"] = None
    files = conclusion.pictures_of(found.blocks)

    def publish(*blocks: str, confirmed: runner.Outcome | None = None, last: bool = True) -> None:
        """Until the `last` time, without the reports, which take seconds."""
        told = [*found.blocks, *blocks, *([] if winners else plan.notes)]
        outcome.text = markdown.text(block for block in told if not isinstance(block, Picture))
        outcome.text += f"\n\n{confirmed.text}" if confirmed else ""
        confirmation = confirmed.stored.record.id if confirmed else None
        outcome.files = files | {build.FINDINGS: build.findings_file(told, confirmation)}
        if last:
            outcome.files = conclusion.files(outcome.stored, plan.sweep.spec, outcome.files)
        for name, data in outcome.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        outcome.publish()

    winners = {v: best[0].params for v, b in search.branches.items() if (best := search.best(b))}
    if session.stopped_by or not winners:
        publish(*["No winner yet: the search is not at its end."] * bool(winners))
        return outcome
    sweep = winner.sweep_of(search, winners)
    files[sweep.path.name] = winner.text_of(sweep, search).encode()
    about["sweep_file"] = str(sweep.path)
    publish(
        "The winner has not been confirmed on the test data.", last=not search.spec.confirm_seeds
    )
    if search.spec.confirm_seeds:
        session.say(f"Confirming on the test data: {sweep.path}")
        # From the file, so that what is confirmed is what its user will run.
        written = sweepfile.load(str(sweep.path), sweep.profile)
        confirmed = runner.run(winner.plan_of(written, search), session, tracking_uri)
        outcome.summary["confirmation"] = confirmed.summary
        outcome.summary["stopped_by"] = session.stopped_by
        outcome.errors |= confirmed.errors
        seeds = ", ".join(map(str, sweep.spec.seeds))
        publish(
            f"Confirmation on fresh seeds ({seeds}):",
            *winner.verdicts(search, Results(confirmed.stored, written.spec)),
            confirmed=confirmed,
        )
    return outcome
