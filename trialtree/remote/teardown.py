"""`--down`: the head ends its own cluster, so the machine that asked for it may be off."""

import subprocess
import sys
import time

from trialtree.core.errors import InputError
from trialtree.environment import head_node
from trialtree.remote.discovery import dashboard_port

GRACE_SECONDS = 10
"""For the sender to read the end of the log."""


def check(store: str) -> None:
    if (launch := head_node.config()) is None:
        raise InputError("--down needs a cluster that `ray up` has started.")
    if head_node.is_rented(launch) and head_node.on_own_disk(store):
        raise InputError(f"--down would lose the store, as {store} is on the head's own disk.")


def when_idle(job: str) -> None:
    """Of several jobs with `--down`, the one with the greatest id sees to it."""
    from ray.job_submission import JobSubmissionClient

    launch = head_node.config()
    assert launch
    client = JobSubmissionClient(f"http://127.0.0.1:{dashboard_port(launch)}")
    while True:
        time.sleep(GRACE_SECONDS)
        live = [other for other in client.list_jobs() if not other.status.is_terminal()]
        others = [other for other in live if other.submission_id != job]
        if not others:
            return end(launch)
        if any(
            (other.metadata or {}).get("down") and other.submission_id > job for other in others
        ):
            return None


def end(launch: head_node.Launch) -> None:
    """As `ray down` does. The workers of a lab stop when they lose their head."""
    from ray.autoscaler._private.providers import _get_node_provider
    from ray.autoscaler.tags import NODE_KIND_HEAD, TAG_RAY_NODE_KIND

    if not head_node.is_rented(launch):
        stop = [sys.executable, "-m", "ray.scripts.scripts", "stop"]
        subprocess.Popen(stop, cwd="/", stdout=subprocess.DEVNULL, start_new_session=True).wait()
        return
    provider = _get_node_provider(launch["provider"], launch["cluster_name"])
    heads = provider.non_terminated_nodes({TAG_RAY_NODE_KIND: NODE_KIND_HEAD})
    workers = [node for node in provider.non_terminated_nodes({}) if node not in heads]
    provider.terminate_nodes(workers + heads)
