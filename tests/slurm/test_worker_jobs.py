import os
from types import SimpleNamespace

import pytest

from trialtree.errors import TrialtreeError
from trialtree.sites.slurm import worker_jobs
from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.sites.slurm.worker_jobs import MAX_FAILURES, MAX_WAITING, POLL_SECONDS, WorkerJobs

SBATCH = '#!/bin/sh\necho "$@" >> "$0.calls"; wc -l < "$0.calls"\n'


@pytest.fixture
def site(slurm, tmp_path, monkeypatch):
    """Worker jobs of two GPUs, whose ids count from 1, and a clock that `update` moves on."""
    clock = SimpleNamespace(now=1000.0)
    clock.time = clock.monotonic = lambda: clock.now
    monkeypatch.setattr(worker_jobs, "time", clock)
    os.environ["SLURM_JOB_ID"] = "99"
    (slurm.folder / "sbatch").write_text(SBATCH)
    (slurm.folder / "sbatch").chmod(0o755)
    slurm.prints("scancel")
    config = SlurmFile(max_jobs=8, gpus_per_node="2", mail_type="END")
    jobs = WorkerJobs(config, "sweep.99", tmp_path / "worker.sh")

    def update(*rows, want=0, joined=(), lost=False, after=POLL_SECONDS):
        clock.now += after
        slurm.prints("squeue", "".join(f"{row}\n" for row in rows))
        for _ in range(want):
            jobs.want()
        jobs.update({f"worker-{number}": lost for number in joined})

    return SimpleNamespace(jobs=jobs, update=update)


def waiting(*ids):
    return [f"{id_}|N/A|N/A|PENDING||Resources" for id_ in ids]


def test_waiting_jobs_are_capped_and_slurm_is_seldom_asked(slurm, site):
    site.update(want=6)
    for _ in range(int(POLL_SECONDS)):
        site.update(*waiting(1, 2, 3, 4), after=1)
    assert len(slurm.calls("sbatch")) == MAX_WAITING and len(slurm.calls("squeue")) == 1
    assert "--no-requeue" in (call := slurm.calls("sbatch")[0]) and "--mail" not in call
    site.update(*waiting(1, 2, 3, 4), joined=[2])
    assert len(slurm.calls("sbatch")) == MAX_WAITING + 1
    del site.jobs.wanted["worker-3"], site.jobs.wanted["worker-6"]
    site.update(*waiting(1, 2, 4, 5), joined=[2])
    assert slurm.calls("scancel") == ["--quiet 3"] and len(slurm.calls("sbatch")) == 5


def test_gpus_are_held_from_slurms_start_until_the_end(slurm, site):
    site.update(want=3, after=0)
    site.update("1|1000|9000|RUNNING|a|None", "2|5000|9000|PENDING||None", *waiting(3), joined=[1])
    site.update(
        "1|1000|2800|TIMEOUT|a|None", "2|2800|9000|RUNNING|a|None", *waiting(3), after=3570
    )
    assert site.jobs.gpu_hours == 2 and list(site.jobs.wanted) == ["worker-2", "worker-3"]
    site.jobs.close()
    site.update(after=3600)
    assert site.jobs.gpu_hours == 2
    assert slurm.calls("scancel") == ["--quiet --name=sweep.99", "--quiet --name=sweep.99.cleanup"]


def test_jobs_that_keep_failing_to_start_end_the_sweep_with_the_reason(slurm, site, tmp_path):
    (tmp_path / f"{MAX_FAILURES}.log").write_text("module: not found\n")
    failed = [f"{id_}|1000|1001|FAILED|n1|NonZeroExitCode" for id_ in range(1, 20)]
    with pytest.raises(TrialtreeError, match=r"(?s)n1 as FAILED \(NonZeroExitCode.*not found"):
        for _ in range(20):
            site.update(*failed, want=not site.jobs.wanted)
    assert len(slurm.calls("sbatch")) == MAX_FAILURES


def test_so_do_nodes_that_ray_loses_at_once(slurm, site):
    with pytest.raises(TrialtreeError, match="reach each other on any port"):
        for number in range(1, 20):
            site.update(want=1, after=3600)
            site.update(*waiting(number), joined=[number])
            site.jobs.wanted.clear()
            site.update(joined=[number], lost=number != 2)
    assert number == 2 + MAX_FAILURES


def test_a_refused_job_ends_the_sweep_only_if_no_other_is_left(slurm, site):
    site.update(want=1)
    (slurm.folder / "sbatch").unlink()
    slurm.prints("sbatch", "QOSMaxSubmitJobPerUserLimit", status=1)
    site.jobs.want()
    for _ in range(40):
        site.update(*waiting(1))
    assert len(slurm.calls("sbatch")) < 10
    del site.jobs.wanted["worker-1"]
    with pytest.raises(TrialtreeError, match="QOSMaxSubmitJobPerUserLimit"):
        site.update(after=3600)
