"""Implements `--down`. The head shuts down its own cluster, so the sender may be switched off."""

import subprocess
import sys
import time

from trialtree.errors import InputError
from trialtree.execution.ray import internals
from trialtree.sites.cluster import head_node
from trialtree.sites.cluster.discovery import dashboard_port

GRACE_SECONDS = 10
"""The time that the sender gets to read the end of the log."""


def check(store: str) -> None:
    """Raise `InputError` if this cluster can't shut itself down, or if that would lose `store`."""
    if (launch := head_node.config()) is None:
        raise InputError("--down needs a cluster that `ray up` started.")
    if head_node.is_cloud(launch) and head_node.on_own_disk(store):
        raise InputError(
            f"--down would lose the store, because {store} is on the head's own disk."
        )


def when_idle(job: str) -> None:
    """Wait until no other job is running, then shut down the cluster.

    If several jobs have `--down`, the one with the greatest id does this, and the others return.
    """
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
    """Shut down the cluster, like `ray down`.

    On a lab's own machines this stops Ray on the head, and the workers stop when they lose it.
    """
    from ray.autoscaler.tags import NODE_KIND_HEAD, TAG_RAY_NODE_KIND

    if not head_node.is_cloud(launch):
        stop = [sys.executable, "-m", "ray.scripts.scripts", "stop"]
        subprocess.Popen(stop, cwd="/", stdout=subprocess.DEVNULL, start_new_session=True).wait()
        return
    provider = internals.node_provider(launch)
    heads = provider.non_terminated_nodes({TAG_RAY_NODE_KIND: NODE_KIND_HEAD})
    workers = [node for node in provider.non_terminated_nodes({}) if node not in heads]
    provider.terminate_nodes(workers + heads)
