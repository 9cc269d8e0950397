"""A machine of 64 cores and 256 GB, within control groups that are laid out as Linux has them."""

import os
from types import SimpleNamespace

import psutil
import pytest

from trialtree.environment.machine import Resources
from trialtree.sites import cgroups
from trialtree.sites.detect import this_machine


@pytest.fixture
def within(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * 10**9))
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)

    def group_spec(files, **resources):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return this_machine().group_spec(Resources(gpus=0, **resources))

    return group_spec


VERSION_1 = {
    "self": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
    "cpu,cpuacct/cpu.cfs_quota_us": -1,
    "memory/memory.limit_in_bytes": 9223372036854771712,
}
VERSION_2 = {"self": "0::/job/step", "job/step/cpu.max": "max 100000", "job/memory.max": "max"}


@pytest.mark.parametrize(
    ("files", "groups"),
    [
        ({}, 64),
        (VERSION_1, 64),
        (VERSION_2, 64),
        (VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": 400000}, 4),
        (VERSION_1 | {"memory/memory.limit_in_bytes": 6 * 10**9}, 3),
        (VERSION_2 | {"job/cpu.max": "250000 100000"}, 2),
        (VERSION_2 | {"job/step/memory.max": 64 * 10**9, "job/memory.max": 8 * 10**9}, 4),
        ({"self": "0::/", "cpu.max": "50000 100000", "memory.max": 10**9}, 1),
    ],
)
def test_the_lowest_limit_decides_the_number_of_worker_groups(within, files, groups):
    assert within(files).capacity == groups


def test_a_quota_slows_a_large_trial_down_but_does_not_refuse_it_or_change_its_keys(within):
    free = within({}, cpus=8)
    limited = within({"self": "0::/", "cpu.max": "200000 100000"}, cpus=8)
    assert (free.capacity, limited.capacity) == (8, 1)
    assert free.numerics("group") == limited.numerics("group")
