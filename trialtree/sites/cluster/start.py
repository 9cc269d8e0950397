"""The site of a command that runs as a Ray job, on a cluster's head node."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.environment.machine import Machine
from trialtree.environment.origin import copy_of
from trialtree.errors import InputError
from trialtree.execution import signals
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.preflight import SHARED_STORE_HINT
from trialtree.reuse.revision import File, Revision
from trialtree.sites.budget import Limits
from trialtree.sites.cluster import failed_nodes, head_node, job_spec
from trialtree.sites.cluster.survey import survey
from trialtree.sites.order import Sender
from trialtree.sites.private_ray import environment
from trialtree.sites.probe import check_workers
from trialtree.sites.site import Site


class ClusterJob(Site):
    """A running Ray cluster, as a job on its head sees it."""

    def __init__(self, spec: job_spec.JobSpec) -> None:
        self.sender = Sender(spec.program, spec.options)
        self.fetch_files, self._revisions = job_spec.enter, spec.revisions

    def revision(self, sweep: str, name: str | None) -> Revision:
        """Return a revision that was sent with the job, which has no repository."""
        if not name:
            return Revision()
        if name not in self._revisions:
            raise InputError(f"a job gets only the revision that you name. Add --against {name}.")
        files = {}
        for path, file in self._revisions[name].items():
            here = copy_of(path) if os.path.isabs(path) else job_spec.BUNDLE / path
            files[os.path.realpath(here)] = file and File(bytes.fromhex(file[0]), *file[1:])
        return Revision(name, files)

    def hardware(self) -> Machine:
        """Return the nodes that the cluster has, or that its autoscaler can start."""
        return survey()

    @contextmanager
    def ray(self, sweep_context: SweepContext, limits: Limits) -> Iterator[Path]:
        """Connect to the cluster, check its workers, and yield a scratch folder on the head."""
        store, is_cloud = sweep_context.store.files.uri, head_node.is_cloud(head_node.config())
        if sweep_context.scale == "elastic" and is_cloud and head_node.on_own_disk(store):
            raise InputError(
                f"workers can't reach {store} because it is on the head's own disk. "
                f"{SHARED_STORE_HINT}"
            )
        settings = environment(sweep_context.group_spec)
        os.environ.update(settings)
        import ray

        with tempfile.TemporaryDirectory(prefix="tt-", ignore_cleanup_errors=True) as name:
            try:
                session = ray.init(address="auto", runtime_env={"env_vars": settings})
                signals.stop_cleanly()
                check_workers(sweep_context)
                logs = Path(session.address_info["session_dir"], "logs")
                with failed_nodes.watching(logs, limits.notice):
                    yield Path(name)
            finally:
                ray.shutdown()
