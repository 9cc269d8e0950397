"""How a command chooses its cluster. moto simulates AWS in this process."""

import json
import os
import shutil
import socket
from types import SimpleNamespace

import boto3
import moto
import pytest
import yaml
from ray.autoscaler._private.providers import _clear_provider_cache

from tests.clusters import own
from tests.harness import ROOT
from trialtree.cli import main
from trialtree.commands import smoke
from trialtree.environment.machine import Machine
from trialtree.environment.ports import free_port
from trialtree.errors import InputError
from trialtree.sites.cluster import connection, discovery, head_node, teardown
from trialtree.store.store import Store

BUCKET = "trialtree-123456789012-us-east-1"


@pytest.fixture
def offline(laptop, monkeypatch):
    def refuse(*address):
        pytest.fail(f"connected to {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.fixture
def ec2(offline):
    os.environ.update(MOTO_EC2_LOAD_DEFAULT_AMIS="false", AWS_DEFAULT_REGION="us-east-1")
    _clear_provider_cache()
    with moto.mock_aws():
        yield boto3.resource("ec2")


@pytest.fixture
def run(laptop, capsys):
    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_:
            main([*map(str, arguments)])
        out, err = capsys.readouterr()
        assert exit_.value.code == status, err
        return out + err

    return command


def cache_config(laptop, launch, name="a"):
    """Write the file in which `ray up` caches a cluster's config."""
    launch["auth"]["ssh_private_key"] = "~/.ssh/ray.pem"
    (laptop / "tmp" / f"ray-config-{name}").write_text(json.dumps({"config": launch}))


def without_network(laptop):
    (ssh := laptop / "ssh").write_text('#!/bin/sh\necho "no way to $*" >&2; exit 255')
    ssh.chmod(0o755)
    os.environ["PATH"] = str(laptop)


def start_instance(ec2, cluster, kind):
    tags = {"ray-cluster-name": cluster, "ray-node-type": kind}
    listed = [
        {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
    ]
    [instance] = ec2.create_instances(
        ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=listed
    )
    return instance


def test_without_a_sign_of_ray_up_nothing_is_contacted(offline, laptop, launch, run):
    cache_config(laptop, launch | {"head_start_ray_commands": ["ray start --head"]}, "theirs")
    (laptop / "tmp" / "ray-config-broken").write_text("{")
    assert "1 to run" in run("plan", own.write(laptop / "study") / "sum.yaml")


@pytest.mark.parametrize("by_option", [True, False])
def test_local_ignores_a_cluster(offline, laptop, launch, run, by_option):
    cache_config(laptop, launch)
    os.environ["TRIALTREE_LOCAL"] = "" if by_option else "1"
    options = ["--local"] if by_option else []
    assert "there is no store" in run("status", *options, status=2)


def test_a_cluster_is_remembered_when_rays_own_file_is_gone(laptop, launch):
    cache_config(laptop, launch)
    [found] = discovery.targets(laptop, None, None)
    discovery.remember(laptop, found, store="s3://kept")
    assert len(discovery.targets(laptop, None, None)) == 1
    shutil.rmtree(laptop / "tmp")
    [again] = discovery.targets(laptop, None, None)
    assert again.launch["auth"] == launch["auth"]
    assert discovery.recall(laptop)[again.identity]["store"] == "s3://kept"


@pytest.mark.slow
def test_the_head_is_looked_up_on_aws_and_an_unreachable_one_is_an_error(ec2, laptop, launch, run):
    cache_config(laptop, launch)
    start_instance(ec2, "trialtree", "worker")
    address = start_instance(ec2, "trialtree", "head").public_ip_address
    without_network(laptop)
    output = run("sweep", "dmea_ablations", status=2)
    assert f"-oUser=ubuntu -- {address} " in output and "Give --local" in output


@pytest.mark.slow
def test_after_ray_down_sweeps_run_here_and_status_reads_the_bucket(ec2, laptop, launch, run):
    cache_config(laptop, launch)
    assert head_node.default_bucket(launch, create=True) == f"s3://{BUCKET}"
    assert head_node.default_bucket(launch, create=True) == f"s3://{BUCKET}"
    [rule] = boto3.client("s3").get_bucket_lifecycle_configuration(Bucket=BUCKET)["Rules"]
    assert rule["AbortIncompleteMultipartUpload"] and "Expiration" not in rule
    Store(f"s3://{BUCKET}")
    assert f"s3://{BUCKET} holds no such sweep" in run("status")
    study = own.write(laptop / "study")
    assert "is not running. Running on this machine instead" in run("plan", study / "sum.yaml")
    assert "--down needs a running cluster" in run("sweep", "bart_main", "--down", status=2)
    (laptop / ".trialtree" / "store" / "sweeps").mkdir()
    assert "where a sweep has run since" in run("status")
    (laptop / "tmp" / "ray-config-a").unlink()
    assert "was down when last checked" in run("status")


@pytest.mark.slow
def test_down_ends_every_node_of_this_cluster_and_no_other(ec2, launch):
    nodes = [start_instance(ec2, "trialtree", kind) for kind in ("head", "worker", "worker")]
    nodes.append(start_instance(ec2, "another", "head"))
    teardown.end(launch)
    assert [ec2.Instance(n.id).state["Name"] for n in nodes] == ["terminated"] * 3 + ["running"]


def test_down_is_refused_where_it_would_lose_the_store(laptop, launch):
    with pytest.raises(InputError, match="needs a cluster that `ray up`"):
        teardown.check("s3://kept")
    head_node.config_file().write_text(json.dumps(launch))
    teardown.check("s3://kept")
    with pytest.raises(InputError, match="would lose the store"):
        teardown.check("/dev/shm/store")


def test_an_address_where_no_ray_answers_is_an_error(laptop, run):
    address = f"http://127.0.0.1:{free_port()}"
    assert "Ray does not answer" in run("sweep", "bart_main", "--address", address, status=2)
    assert "Give --store" in run("status", "--address", address, status=2)
    with pytest.raises(connection.Down):
        connection.Connection(discovery.Target(address=address))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--local", "--address", "http://127.0.0.1:1"], "only one of"),
        (["--address", "127.0.0.1:6379"], "must be the URL of Ray's dashboard"),
        (["--cluster", "absent.yaml"], "can't read --cluster absent.yaml"),
        (["--cluster", "study/sum.yaml"], "lacks provider.type"),
        (["--detach"], "--detach needs a running cluster"),
    ],
)
def test_bad_options(offline, laptop, run, options, message):
    own.write(laptop / "study")
    assert message in run("sweep", "bart_main", *options, status=2)


def test_when_a_labs_head_is_gone_its_remembered_store_is_read(offline, laptop, run):
    lab = yaml.safe_load((ROOT / "lab.yaml").read_text())
    discovery.remember(laptop / ".trialtree", discovery.Target(lab), store=Store("kept").uri)
    without_network(laptop)
    output = run("status")
    assert "does not answer" in output and f"{laptop}/kept holds no such sweep" in output


@pytest.mark.slow
def test_a_smoke_run_on_a_cluster_leaves_nothing_in_the_bucket(ec2, launch):
    store = Store(head_node.default_bucket(launch, create=True))
    plan = SimpleNamespace(machine=Machine(1, (), "elastic"))
    with smoke._throwaway(plan, store) as place:
        assert Store(place).uri.startswith(f"{store.uri}/")
    left = [item.key for item in boto3.resource("s3").Bucket(BUCKET).objects.all()]
    assert left == ["format"]
