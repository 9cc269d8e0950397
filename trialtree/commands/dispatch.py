"""Has a request carried out where the user wants it: in this process, or as a job."""

import json
import shlex
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from trialtree import sites
from trialtree.commands.options import HOME
from trialtree.commands.place import Place, program
from trialtree.commands.requests import Answer, Request, RunRequest, StatusRequest, StoreRequest
from trialtree.commands.run import run
from trialtree.core.console import print_status
from trialtree.core.redaction import without_password
from trialtree.errors import InputError
from trialtree.sites.order import Ended, Order, Sender
from trialtree.sites.site import Site

if TYPE_CHECKING:
    from trialtree.planning.plan import Plan


def dispatch(request: Request, place: Place) -> Answer:
    """Return the answer to a request, from the site that `place` names."""
    if not isinstance(request, StoreRequest):
        return run(request)
    debug, home = getattr(request, "debug", False), request.home.expanduser().resolve()
    if debug and (place.cluster or place.address or place.down or place.detach):
        raise InputError(
            "--debug runs trials in this process, so it can't use a cluster. Leave out "
            "--cluster, --address, --down and --detach."
        )
    site = sites.target(home, place.cluster, place.address, place.local or debug)
    for line in sites.queued_jobs(home) if isinstance(request, StatusRequest) else ():
        print_status(line)
    given = {
        "--home": request.home != HOME and request.home,
        "--cluster": place.cluster,
        "--address": place.address and without_password(place.address),
    }
    options = "".join(f" {key} {shlex.quote(str(text))}" for key, text in given.items() if text)
    data, sender = json.loads(request.to_json()), Sender(program(), options)
    order = Order(data, home, sender, partial(_prepare, request, site), place.down, place.detach)
    outcome = site.submit(order)
    if isinstance(outcome, Ended):
        answer = Answer.from_json(outcome.answer) if outcome.answer else Answer()
        return replace(answer, status=outcome.status)
    with sites.using(outcome.site or sites.current()):
        return run(replace(request, store=request.store or outcome.store))


def _prepare(request: Request, site: Site) -> "Plan":
    from trialtree.commands.prepare import prepare

    assert isinstance(request, RunRequest)
    with sites.using(site):
        return prepare(request)
