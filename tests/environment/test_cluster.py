from types import SimpleNamespace

import pytest

from trialtree.environment.machine import Resources
from trialtree.errors import InputError
from trialtree.sites.cluster.survey import resources_of

A10G = {"CPU": 8, "GPU": 1, "accelerator_type:A10G": 1}


def node(ip, resources, state="ALIVE"):
    fields = {"node_ip": ip, "resources_total": resources, "state": state}
    return SimpleNamespace(**fields, is_head_node=ip == "head")


@pytest.fixture
def survey():
    def of(launch, *nodes, memory=10**12):
        return resources_of(launch, [node("head", {}), *nodes], memory)

    return of


def test_the_group_spec_is_the_same_whether_nodes_are_up_or_not(survey, launch):
    group_spec = survey(launch).group_spec(Resources())
    assert (group_spec.gpus, group_spec.device, group_spec.capacity) == (1, "A10G", 8)
    assert survey(launch, node("a", A10G)).group_spec(Resources()) == group_spec
    assert survey(launch).scale == "elastic"


@pytest.mark.parametrize(
    ("resources", "capacity"),
    [({"gpus": 0.5}, 16), ({"workers": 3}, 2), ({"gpus": 0, "cpus": 3}, 16)],
)
def test_groups_are_counted_node_by_node(survey, launch, resources, capacity):
    assert survey(launch).group_spec(Resources(**resources)).capacity == capacity


def test_max_workers_and_head_memory_limit_the_groups(survey, launch):
    assert survey(launch | {"max_workers": 3}).group_spec(Resources()).capacity == 3
    assert survey(launch, memory=16 * 10**9).group_spec(Resources(gpus=0)).capacity == 8


@pytest.mark.parametrize(("gigabytes", "capacity", "in_all"), [(2, 1, 1), (16, 8, 8), (32, 8, 39)])
def test_all_sizes_share_what_the_head_can_spare(survey, launch, gigabytes, capacity, in_all):
    machine = survey(launch, memory=gigabytes * 10**9)
    default = machine.group_spec(Resources())
    assert (default.capacity, machine.max_groups_in_all(default)) == (capacity, in_all)


@pytest.mark.parametrize("resources", [{"cpus": 9}, {"workers": 9}])
def test_a_trial_that_fits_no_node_type_is_refused(survey, launch, resources):
    with pytest.raises(InputError, match=r"the cluster has up to 8 × gpu \(8 CPU and 1 GPU\)"):
        survey(launch).group_spec(Resources(**resources))


def test_a_lab_machine_that_died_takes_no_work_but_changes_no_key(survey):
    other = {"CPU": 4, "GPU": 2, "accelerator_type:T4": 1}
    all_up = survey({}, node("a", A10G), node("b", other)).group_spec(Resources())
    one_dead = survey({}, node("a", A10G), node("b", other, "DEAD")).group_spec(Resources())
    assert (all_up.capacity, one_dead.capacity) == (3, 1)
    assert all_up.numerics("group") == one_dead.numerics("group")
    assert all_up.hardware("group") == one_dead.hardware("group")


def test_a_head_that_does_not_train_contributes_no_gpu():
    machine = resources_of({}, [node("head", {"GPU": 1})], 10**12)
    assert not machine.gpus
    with pytest.raises(InputError, match="no node that can train"):
        machine.group_spec(Resources())
