"""cluster.yaml and lab.yaml, as `ray up` sees them once it has filled in its defaults."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.harness import ROOT
from trialtree.sites.cluster.discovery import dashboard_port, mlflow_port


def prepared(name):
    return prepare_config(yaml.safe_load((ROOT / name).read_text()))


@pytest.fixture(params=["cluster.yaml", "lab.yaml"])
def config(request):
    return prepared(request.param)


def test_the_config_matches_rays_schema(config):
    validate_config(config)


def test_jobs_need_the_token_and_a_tunnel(config):
    commands = " ".join(config["head_start_ray_commands"])
    assert config["auth_mode"] == "token"
    assert re.findall(r"--dashboard-host[= ](\S+)", commands) == ["127.0.0.1"]
    assert (dashboard_port(config), mlflow_port(config)) == (8265, 5000)
    assert "--num-cpus=0" in commands


def test_none_of_rays_default_commands_is_left(config):
    for key in ("setup", "start_ray"):
        for command in config[f"head_{key}_commands"] + config[f"worker_{key}_commands"]:
            assert "~/trialtree/scripts/" in command or "apt-get" in command
            assert "0.0.0.0" not in command and "http" not in command
            for script in re.findall(r"~/trialtree/(\S+)", command):
                assert (ROOT / script).is_file()


def test_the_mounts_hold_what_an_install_needs_and_no_more(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = [
        name.rstrip("*") for name in project["tool"]["setuptools"]["packages"]["find"]["include"]
    ]
    files = ["pyproject.toml", "constraints.txt", project["project"]["readme"]]
    names = [*packages, *files, "platform", "scripts"]
    assert config["file_mounts"] == {f"~/trialtree/{name}": name for name in names}
    assert all(Path(ROOT, name).exists() for name in names)


def test_aws_opens_nothing_but_ssh_and_keeps_no_stopped_node():
    provider = prepared("cluster.yaml")["provider"]
    assert provider["security_group"]["IpPermissions"] == []
    assert provider["cache_stopped_nodes"] is False


def test_the_head_is_on_demand_and_gpu_workers_start_from_zero():
    config = prepared("cluster.yaml")
    head = config["available_node_types"].pop(config["head_node_type"])
    [worker] = config["available_node_types"].values()
    assert "InstanceMarketOptions" not in head["node_config"] and head["resources"] == {"CPU": 0}
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert worker["min_workers"] == 0 and worker["resources"]["GPU"]
    assert 0 < config["idle_timeout_minutes"] <= 10
    for node in (head["node_config"], worker["node_config"]):
        assert re.fullmatch(r"ami-[0-9a-f]{17}", node["ImageId"])
        assert node["MetadataOptions"] == {"HttpTokens": "required"}
        assert all(disk["Ebs"]["Encrypted"] for disk in node["BlockDeviceMappings"])
        assert "SecurityGroupIds" not in node


@pytest.mark.parametrize("node", ["head", "worker"])
@pytest.mark.parametrize("own", ["", "/mine"])
def test_on_aws_only_the_users_library_path_reaches_ray(tmp_path, node, own):
    (tmp_path / "trialtree").mkdir()
    (tmp_path / "trialtree" / "scripts").symlink_to(ROOT / "scripts")
    (tmp_path / ".trialtree").mkdir()
    (tmp_path / ".trialtree" / "env").write_text(own and f"LD_LIBRARY_PATH={own}")
    start = prepared("cluster.yaml")[f"{node}_start_ray_commands"][-1]
    script = f'ulimit() {{ :; }}; ray() {{ printf %s "$LD_LIBRARY_PATH"; }}; {start}'
    image = {"HOME": tmp_path, "LD_LIBRARY_PATH": "/usr/local/cuda/lib64"}
    assert subprocess.check_output(["/bin/bash", "-c", script], env=image, text=True) == own
