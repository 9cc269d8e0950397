"""Where a command runs: this machine, a Ray cluster or SLURM."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    if client.job_id():
        from trialtree.sites.slurm.start import SlurmJob

        return SlurmJob()
    return Site()


@contextmanager
def using(site: Site) -> Iterator[None]:
    """Make `current` return `site`, so that a command plans for its hardware."""
    _in_use.append(site)
    try:
        yield
    finally:
        _in_use.pop()
