import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.commands.test_compare import Repository
from tests.harness import ROOT
from trialtree import InputError, cli
from trialtree.reuse import submitted
from trialtree.sites.slurm import client, slurm_file
from trialtree.sites.slurm.slurm_job import jobs_of
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep


def read(folder, text):
    (folder / "slurm.yaml").write_text(text)
    return slurm_file.read(folder / "slurm.yaml")


@pytest.fixture
def sweep(slurm, toy, tmp_path, capsys, monkeypatch):
    """Runs `sweep --cluster slurm.yaml` in this process."""
    monkeypatch.chdir(tmp_path)
    read(tmp_path, "cpus_per_task: 2\nsetup: [echo set up]\n")
    slurm.prints("squeue")
    slurm.prints("sbatch", "7;cluster\n")

    def run(*options, status=0):
        monkeypatch.setattr("sys.argv", ["", "sweep", str(toy), "--cluster=slurm.yaml", *options])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr().err
        assert ended.value.code == status, printed
        return printed

    return run


def test_the_shipped_file_is_valid_and_rays_configs_are_left_to_ray():
    shipped = slurm_file.read(ROOT / "slurm.yaml")
    assert shipped.hardware().described() == "up to 8 × worker job (4 CPU and 1 GPU)"
    assert slurm_file.read(ROOT / "lab.yaml") is None


def test_the_page_names_every_key():
    page = (ROOT / "docs" / "slurm.md").read_text()
    assert [key for key in slurm_file.SlurmFile.model_fields if f"`{key}`" not in page] == []


def test_keys_become_options(tmp_path):
    config = read(
        tmp_path,
        "slurm_account: 1234\nnodes: 2\ngres: gpu:a100:3,nvme:1\nmem_gb: 1.5\nexclusive: true\n"
        "additional_parameters: {time_min: 30, requeue: false, no_requeue: true}\n",
    )
    expected = "--account=1234 --exclusive --nodes=2 --gres=gpu:a100:3,nvme:1 --cpus-per-task=1 "
    expected += "--mem=1536M --time=60 --signal=B:USR2@90 --ntasks-per-node=1 --time-min=30 "
    assert config.options() == [*expected.split(), "--no-requeue"]
    assert config.hardware().described() == "2 × node (1 CPU and 3 GPU)"
    assert config.hardware().gpu_models() == {"A100"}


def test_a_sites_own_options_go_as_written(tmp_path):
    config = read(tmp_path, "additional_parameters: {gpu_cmode: shared, x11: true, gpu_bind: a}")
    assert config.options()[-3:] == ["--gpu_cmode=shared", "--x11", "--gpu-bind=a"]


def test_the_coordinating_job_is_small_and_its_workers_are_checked_first(slurm, sweep, tmp_path):
    sizes = "max_jobs: 2\ngpus_per_node: 2\nmem_per_gpu: 8G\nconstraint: a100\naccount: lab\n"
    config = read(tmp_path, f"{sizes}partition: gpu\ncoordinator: {{partition: cpu}}")
    assert config.node().memory_bytes == 16 * 2**30
    sweep("--detach", "--set=resources.gpus=0")
    check, job = (call.split() for call in slurm.calls("sbatch"))
    assert {"--test-only", "--partition=gpu", "--gpus-per-node=2"} <= set(check)
    assert {"--partition=cpu", "--account=lab", "--cpus-per-task=2"} <= set(job)
    assert not [option for option in job if option.startswith(("--gpu", "--constraint"))]


@pytest.mark.parametrize("where", ["file", "variable"])
def test_every_command_asks_the_cluster_that_took_the_job(slurm, sweep, tmp_path, where):
    def asked(command):
        return re.search(
            r"(?m)^SLURM_CLUSTERS=(.*)", (slurm.folder / f"{command}.env").read_text()
        )

    if where == "file":
        read(tmp_path, "additional_parameters: {clusters: 'genius,wice'}")
    else:
        os.environ["SLURM_CLUSTERS"] = "genius,wice"
    slurm.prints("sbatch", "7;wice\n")
    sweep("--detach", "--home=home")
    assert asked("sbatch")[1] == "genius,wice"
    name = next(tmp_path.glob("home/slurm/*.sh")).stem
    slurm.prints("squeue", "CLUSTER: wice\n7|PENDING\n")
    slurm.job("PENDING")
    assert "submitted already, as SLURM job 7" in sweep("--detach", "--home=home")
    assert asked("squeue")[1] == asked("scontrol")[1] == "wice"
    slurm.prints("squeue", f"CLUSTER: wice\n8|PENDING|{name}.7|Priority\n9|PENDING|other.7|None\n")
    assert jobs_of(tmp_path / "home") == ["SLURM job 8 (a worker of 7) is pending (Priority)."]
    assert asked("squeue")[1] == "wice"
    os.environ.update(SLURM_CLUSTERS="genius,wice", SLURM_JOB_ID="7", SLURM_CLUSTER_NAME="wice")
    client.describe(client.own_job())
    assert asked("scontrol")[1] == "wice"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: 1\ntimeout_mins: 5", "unknown key timeout_mins.*timeout_min"),
        ("timeout_min: 2", "leaves no time to work"),
        ("max_jobs: 2\nnodes: 2", "nodes must be 1"),
        ("coordinator: {partition: cpu}", "needs max_jobs"),
        ("max_jobs: 2\ncoordinator: {partitio: cpu}", "unknown key.*partition"),
        ("nodes: 0", "nodes is 0"),
        ("nodes: 1\nslurm_nodes: 2", "with and without"),
        ("additional_parameters: {gpus: 2}", "use the key gpus_per_node"),
        ("additional_parameters: {array: 1-3}", "array can't be set"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--set=resources.cpus=3", "the SLURM job has 1 × node (2 CPU and 0 GPU)"),
        ("--set=config.facto=2", "unknown key"),
        ("--max-time=soon", "should be a duration"),
        ("--down", "Leave out --down"),
    ],
)
def test_bad_input_does_not_wait_in_the_queue(slurm, sweep, option, message):
    assert message in sweep(option, status=2)
    assert not slurm.calls("sbatch")


def test_the_script_holds_no_password_and_keeps_arguments_as_text(slurm, sweep, tmp_path):
    setting, home = "config.fault=$(touch injected) 'x", tmp_path / "a 100% home"
    uri = "--tracking-uri=postgresql://me:hunter2@db/runs"
    assert "Submitted SLURM job 7," in sweep("--detach", "--set", setting, f"--home={home}", uri)
    [script], [call] = home.glob("slurm/*.sh"), slurm.calls("sbatch")
    request = script.with_suffix(".request").read_text()
    assert json.loads(request)["settings"] == [setting]
    assert "hunter2" not in script.read_text() + request + call and "a 100%% home" in call
    assert "hunter2" in (slurm.folder / "sbatch.env").read_text()
    shows = "exec() { python3 -c 'import json, sys; print(json.dumps(sys.argv))' \"$@\"; }"
    subprocess.run(["bash", "-c", f'{shows}; . "$0"', script], check=True)
    assert setting in json.loads(script.with_suffix(".out").read_text())
    assert not Path("injected").exists()


@pytest.mark.parametrize(
    ("state", "exit_code", "status", "message"),
    [
        ("FAILED", "3:0", 3, "Submitted"),
        ("CANCELLED", "0:15", 130, "was cancelled"),
        ("OUT_OF_MEMORY", "0:125", 1, "Raise mem_gb"),
        ("FAILED", "0:9", 1, "by signal 9"),
    ],
)
def test_the_jobs_end_becomes_the_exit_status(slurm, sweep, state, exit_code, status, message):
    slurm.job(state, exit_code=exit_code)
    assert message in sweep(status=status)


def test_a_waiting_job_is_not_submitted_again(slurm, sweep):
    slurm.prints("squeue", "7|PENDING\n")
    slurm.job("PENDING")
    assert "submitted already, as SLURM job 7" in sweep("--detach")
    assert not slurm.calls("sbatch")


@pytest.mark.slow
def test_the_job_answers_the_request_that_was_submitted(slurm, sweep, tmp_path):
    sweep("--detach", "--data-dir=bin", f"--home={tmp_path}/home")
    [script] = tmp_path.glob("home/slurm/*.sh")
    script.with_suffix(".request").write_text(
        script.with_suffix(".request").read_text().replace('"bin"', '"gone"')
    )
    job = subprocess.run(["bash", script], capture_output=True, text=True)
    answer = json.loads(script.with_suffix(".answer").read_text())
    assert job.returncode == answer["status"] == 2
    assert "gone does not exist" in answer["error"] and answer["error"] in job.stderr


def become_the_job(slurm, monkeypatch):
    variables = (slurm.folder / "sbatch.env").read_text()
    [file] = re.findall(f"(?m)^{submitted.VARIABLE}=(.*)", variables)
    monkeypatch.setenv(submitted.VARIABLE, file)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    slurm.job()


PYTHON = """
from trialtree import Config

class Settings(Config):
    x: int

def run(config: Settings, seed: int):
    return {"valid_acc": config.x * 10 + 1}
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["script", "trainable"])
def test_a_job_runs_the_files_and_names_the_commit_that_were_submitted(
    slurm, tmp_path, monkeypatch, kind
):
    repo = Repository(tmp_path / "project", tmp_path / "home")
    if kind == "script":
        repo.write("command: python t.py {x} {out}", t="score(valid_acc=int(words[0]) * 10 + 1)")
    else:
        repo.write("trainable: t:run").put("t.py", PYTHON)
    repo.put("base.yaml", "config: {x: 2}")
    repo.put("s.yaml", (repo.path / "s.yaml").read_text() + "\nextends: base.yaml\nseeds: [1]\n")
    commit = repo.commit()
    read(tmp_path, "cpus_per_task: 2\n")
    slurm.prints("squeue")
    slurm.prints("sbatch", "7\n")
    repo.run("sweep", "s.yaml", f"--cluster={tmp_path}/slurm.yaml", "--detach")
    repo.edit("t.py", "10 + 1", "10 + 5")
    repo.edit("s.yaml", "[1]", "[4]")
    (repo.path / "base.yaml").unlink()
    repo.commit()
    become_the_job(slurm, monkeypatch)
    repo.run("sweep", "s.yaml", "--debug")
    [record] = StoredSweep.find(Store(repo.home / "store"), "s").records.values()
    assert (record.axes["seed"], record.metrics["valid_acc"]) == (1, 21)
    assert record.provenance["commit"] == commit


@pytest.mark.slow
def test_a_waiting_comparison_refuses_a_later_edit(slurm, tmp_path, monkeypatch):
    repo = Repository(tmp_path / "project", tmp_path / "home")
    repo.write("command: python t.py {seed}", t="score(valid_acc=1)").commit()
    script = repo.path / "t.py"
    original, configuration = script.read_text(), tmp_path / "slurm.yaml"
    read(tmp_path, "cpus_per_task: 2\n")
    slurm.prints("squeue")
    slurm.prints("sbatch", "7\n")
    script.write_text(f"{original}# A comment.\n")
    repo.run("compare", "s.yaml", f"--cluster={configuration}", "--detach")
    become_the_job(slurm, monkeypatch)
    assert repo.compare()["verdict"] == "identical"
    script.write_text(f"{original}# Another one.\n")
    assert "has changed since this comparison was submitted" in repo.compare(status=2)
