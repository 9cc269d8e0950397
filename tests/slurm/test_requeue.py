import os
import signal

import pytest

from tests.harness import eventually
from trialtree.execution import events
from trialtree.sites.budget import Limits
from trialtree.sites.notice import PREEMPTION, TIME_LIMIT, Notice
from trialtree.sites.slurm import requeue


@pytest.fixture
def run(slurm, tmp_path, monkeypatch):
    """Runs a job until it has a notice, and returns its limits and whether it was requeued."""
    monkeypatch.setattr(requeue, "KILL_SECONDS", 0)
    os.environ.update(SLURM_JOB_ID="7", ENVIRONMENT="BATCH", TRIALTREE_MAX_NUM_TIMEOUT="1")

    def until_notice(restart=0, finishes=False, warn=False):
        os.environ["SLURM_RESTART_COUNT"] = str(restart)
        watch = requeue.JobWatch(tmp_path, limits := Limits())
        assert watch.has_begun == bool(restart)
        watch.begin()
        limits.gpu_hours_used += 2
        if warn:
            os.kill(os.getpid(), signal.SIGUSR2)
        cause = eventually(lambda: limits.notice.cause)
        try:
            watch.end(None if finishes else cause, has_errors=False)
        except SystemExit:
            assert slurm.calls("scontrol")[-1].startswith("requeue")
            return limits, True
        assert not slurm.calls("scontrol")[-1].startswith("requeue")
        return limits, False

    return until_notice


@pytest.mark.slow
def test_time_outs_are_bounded_but_preemptions_are_not_and_the_budget_carries_over(slurm, run):
    slurm.job(left=80)
    limits, requeued = run()
    assert requeued and limits.notice.cause == TIME_LIMIT
    slurm.job(preempted=1)
    limits, requeued = run(restart=1)
    assert requeued and limits.notice.cause == PREEMPTION
    slurm.job(left=80)
    limits, requeued = run(restart=2)
    assert not requeued and limits.gpu_hours_used == 6


def test_a_warning_requeues_only_this_task_of_an_array(slurm, run):
    os.environ.update(SLURM_ARRAY_JOB_ID="7", SLURM_ARRAY_TASK_ID="3")
    slurm.job()
    run(warn=True)
    assert slurm.calls("scontrol")[-1] == "requeue 7_3"


@pytest.mark.parametrize("job", [{"requeue": 0}, {"state": "CANCELLED"}])
def test_a_job_that_was_cancelled_or_forbids_it_is_not_requeued(slurm, run, job):
    slurm.job(left=80, **job)
    assert not run()[1]


def test_a_sweep_that_finishes_in_time_is_not_requeued(slurm, run):
    slurm.job(left=80)
    assert not run(finishes=True)[1]


def test_an_interruption_requeues_only_a_preempted_job(slurm, run, tmp_path):
    for preempted, outcome in ((None, KeyboardInterrupt), (1, SystemExit)):
        slurm.job(preempted=preempted)
        with pytest.raises(outcome), requeue.JobWatch(tmp_path, Limits()).guarding():
            raise KeyboardInterrupt
    assert slurm.calls("scontrol").count("requeue 7") == 1


def test_a_notice_waits_for_the_stages_that_were_running():
    notice, asked = Notice(), []

    def is_due(saved, running):
        return notice.is_due(map(events.StageSaved, saved), running, lambda: asked.append(1))

    assert not is_due("", "ab") and not asked
    notice.give(TIME_LIMIT, 1000)
    assert not is_due("b", "ab")  # That save came before the request.
    assert not is_due("a", "abc")
    assert is_due("", "ac") and asked == [1]


def test_a_notice_does_not_wait_beyond_its_time():
    (notice := Notice()).give(PREEMPTION, 0)
    assert notice.is_due([], ["a"], lambda: None)
