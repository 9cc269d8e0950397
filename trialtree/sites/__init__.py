"""Where a command runs: this machine, a Ray cluster or SLURM."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.sites.cluster import job_spec
from trialtree.sites.site import Site
from trialtree.sites.slurm import client

_in_use: list[Site] = []


def current() -> Site:
    """Return the site on which this process runs."""
    if _in_use:
        return _in_use[-1]
    if spec := job_spec.current():
        from trialtree.sites.cluster.start import ClusterJob

        return ClusterJob(spec)
    if client.job_id() and (file := os.environ.get(client.FILE_VARIABLE)):
        from trialtree.sites.slurm.coordinator import Coordinator

        return Coordinator(Path(file))
    if client.job_id():
        from trialtree.sites.slurm.start import SlurmJob

        return SlurmJob()
    return Site()


def target(home: Path, cluster: Path | None, address: str | None, local: bool) -> Site:
    """Return the site that `--cluster`, `--address` or `--local` names, or else the default."""
    from trialtree.sites.cluster import discovery
    from trialtree.sites.slurm import slurm_file

    if sum(map(bool, (cluster, address, local))) > 1:
        raise InputError("give only one of --cluster, --address and --local.")
    if cluster and (config := slurm_file.read(cluster)):
        from trialtree.sites.slurm.sending import SlurmQueue

        return SlurmQueue(config)
    is_in_job = job_spec.current() or client.job_id()
    if not (cluster or address):
        if local and is_in_job:
            os.environ["TRIALTREE_LOCAL"] = "1"  # The hardware is then this node's alone.
        if local or is_in_job or os.environ.get("TRIALTREE_LOCAL", "0") not in ("", "0"):
            return current()
    if targets := discovery.targets(home, cluster, address):
        from trialtree.sites.cluster.sending import RayCluster

        return RayCluster(targets)
    return current()


def queued_jobs(home: Path) -> list[str]:
    """Return a line about each waiting or running job of a home, if this machine can ask."""
    if (home / home_folder.JOBS).is_dir():
        from trialtree.sites.slurm.slurm_job import jobs_of

        with suppress(InputError):
            return jobs_of(home)
    return []


@contextmanager
def using(site: Site) -> Iterator[None]:
    """Make `current` return `site`, so that a command plans for its hardware."""
    _in_use.append(site)
    try:
        yield
    finally:
        _in_use.pop()
