"""`make lab`: a real `ray up lab.yaml` over SSH, with S3 and PostgreSQL, on three test hosts."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import boto3
import pg8000.native
import psutil
import requests
import yaml

from tests.clusters import own
from tests.clusters.hosts import GATEWAY, KEY, Host, answers, create_network
from tests.clusters.revisions import check_revisions
from tests.clusters.sealed import ROOT, WORK, Command, headline, main, say, scores, sh, until

STORE, ENDPOINT = "s3://results/lab", f"http://{GATEWAY}:9000"
PASSWORD, SECRET, TOKEN = (secrets.token_hex(12) for _ in range(3))
KEYS = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": SECRET}
DEMO = ["dmea_ablations", "--only=variant=dmea", "--only=order=similar-1", "--json"]
DEMO += ["--set=config.first_tasks=2"]


def start_servers():
    log = (WORK / "servers.log").open("w")
    s3 = [sys.executable, "-m", "moto.server", "-H", GATEWAY, "-p", "9000"]
    subprocess.Popen(s3, stdout=log, stderr=log)
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_postgres = {"user": "postgres", "cwd": "/", "stdout": log, "stderr": log}
    (password := WORK / "password").write_text(PASSWORD)
    options = ["-N", "-U", "mlflow", "-A", "scram-sha-256", f"--pwfile={password}"]
    sh(programs / "initdb", "-D", WORK / "postgres", *options, **as_postgres)
    with (WORK / "postgres" / "pg_hba.conf").open("a") as rules:
        rules.write("host all all samenet scram-sha-256\n")
    server = ["-D", WORK / "postgres", "-o", f"-F -h {GATEWAY} -k {WORK}"]
    sh(programs / "pg_ctl", "start", *server, **as_postgres)
    until(lambda: answers(GATEWAY, 9000))
    client = boto3.client("s3", endpoint_url=ENDPOINT, **{k.lower(): v for k, v in KEYS.items()})
    client.create_bucket(Bucket="results")


def ray_up():
    """Create the hosts and run `ray up` on them. Only the head has credentials."""
    quiet = {"AWS_EC2_METADATA_DISABLED": "true", "RAY_worker_niceness": 0}
    database = f"postgresql://mlflow:{PASSWORD}@{GATEWAY}/postgres"
    settings = {"TRIALTREE_STORE": STORE, "MLFLOW_TRACKING_URI": database}
    head = Host("head", "10.77.0.10", quiet | settings | KEYS | {"AWS_ENDPOINT_URL": ENDPOINT})
    workers = [Host(f"worker{n}", f"10.77.0.1{n}", quiet) for n in (1, 2)]
    launch = yaml.safe_load((ROOT / "lab.yaml").read_text())
    launch["provider"] |= {"head_ip": head.address, "worker_ips": [w.address for w in workers]}
    launch["auth"] = {"ssh_user": "root", "ssh_private_key": str(KEY)}
    (file := WORK / "lab.yaml").write_text(yaml.safe_dump(launch))
    with (WORK / "ray-up.log").open("w") as log:
        sh("ray", "up", "--yes", file, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    return head, workers


def demo(head, workers):
    first = Command(*DEMO, module="platform.sweep")
    first.until(lambda: "Log, on the head" in first.err).process.kill()
    assert "Using the cluster trialtree-lab at 10.77.0.10" in first.err
    assert "profile demo, because the cluster has no GPU" in first.err
    say("The bare command found the cluster and sent its job. The command was then killed.")
    again = Command(*DEMO, module="platform.sweep").ends()
    assert "is running already" in again.err
    assert [trial["status"] for trial in again.json["trials"]] == ["finished"] * 2
    say(f"The job went on, and the same command returned its scores: {headline(again.json)}")

    typed = head.login(f"pwd; python -m platform.sweep {' '.join(DEMO)}")
    assert "/tmp/home/trialtree\n" in typed and "on this head" in typed, typed
    there = json.loads(next(line for line in typed.splitlines() if line.startswith('{"sweep"')))
    assert scores(there) == scores(again.json) and there["stages"]["executed"] == 0
    say("A login on the head starts in the checkout, where the command reuses every stage.")

    database = pg8000.native.Connection("mlflow", GATEWAY, "postgres", password=PASSWORD)
    assert database.run("select status from runs") == [["FINISHED"]] * 3
    commit = sh("git", "rev-parse", "HEAD", capture_output=True, text=True).stdout.strip()
    assert database.run("select distinct value from tags where key = 'commit'") == [[commit]]
    ui = Command("ui", "--port=5001")
    ui.until(lambda: "http://127.0.0.1:5001" in ui.out)
    run = again.json["trials"][0]["mlflow_run_id"]
    shown = requests.get(f"http://127.0.0.1:5001/api/2.0/mlflow/runs/get?run_id={run}", timeout=60)
    assert shown.json()["run"]["info"]["status"] == "FINISHED"
    ui.process.kill()
    assert not (answers(head.address, 5000) or answers(head.address, 8265))
    assert "dmea_ablations" in Command("status").ends().out
    say("`ui` and `status` reach the head, whose own ports for MLflow and jobs are closed.")


def own_sweep(head, workers):
    def sweep(*options):
        # One worker takes a whole host, so the group spans both.
        size = f"resources={{workers: 2, cpus: {len(os.sched_getaffinity(0))}, gpus: 0}}"
        return Command("sweep", "sum.yaml", "--set", size, *options, cwd=WORK / "study")

    def waiting():
        return [file for worker in workers for file in worker.disk.glob("held-*")]

    own.write(WORK / "study")
    for worker in workers:
        (worker.disk / "hold").touch()
    stopped = sweep()
    assert "can't reach the store" in sweep("--store", "/tmp/on-the-head").ends(2).err
    say("A store that only the head has was refused.")
    stopped.until(lambda: len(waiting()) == 2).process.send_signal(signal.SIGINT)
    stopped.ends(130)
    until(lambda: not any(map(trains, psutil.process_iter(["cmdline"]))))
    say("Ctrl-C stopped a job and its workers.")
    for worker in workers:
        (worker.disk / "hold").unlink()
    revisions()
    os.environ["HF_TOKEN"] = TOKEN
    done = sweep("--json", "--down").ends()
    assert done.json["trials"][0]["metrics"] == {"valid/total": 14, "test/total": 14, "hosts": 2}
    say("A user's trainable and data were sent, and trained across both workers.")
    until(lambda: not answers(head.address, 6379))
    say("--down has ended the head's Ray.")


def revisions():
    check_revisions(WORK / "edits")
    say("Jobs without a repository ran a revision, and judged an edit against it.")


def trains(process):
    return "RayTrainWorker" in " ".join(process.info["cmdline"] or ())


def no_secrets_in_logs(hosts):
    logs = [*WORK.glob("*.out"), *WORK.glob("*.err"), WORK / "ray-up.log"]
    for host in hosts:
        logs += [*host.disk.glob("ray/session_2*/logs/**/*"), *host.home.glob(".trialtree/logs/*")]
    hidden = [PASSWORD, SECRET, TOKEN, (Path.home() / ".ray" / "auth_token").read_text().strip()]
    for log in filter(Path.is_file, logs):
        assert not [secret for secret in hidden if secret.encode() in log.read_bytes()], log
    say(f"No credential is in any of {len(logs)} logs.")


def scenario(*names):
    """Run the lab with the named sweeps, or with both if none is named."""
    parts = {"dmea_ablations": (demo, "n=2 seeds"), "sum": (own_sweep, "14.00 |")}
    parts = {name: parts[name] for name in names or parts}
    os.environ["TRIALTREE_HOME"] = str(WORK / "laptop")
    create_network()
    start_servers()
    head, workers = ray_up()
    say("`ray up` has finished.")
    for part, _ in parts.values():
        part(head, workers)
    no_secrets_in_logs([head, *workers])
    head.delete()
    os.environ.update(KEYS)
    for name, (_, cell) in parts.items():
        report = Command("report", name).ends()
        assert f"Reading its store, {STORE}" in report.err, report.err
        assert cell in report.out, report.out
    say("The head is deleted, and `report` still gives the table.")


if __name__ == "__main__":
    needs = ("ssh", "rsync", "psql", "/usr/sbin/sshd")
    if os.getuid() or not all(map(shutil.which, needs)):
        sys.exit("The lab needs root, and Debian's openssh-server, rsync and postgresql.")
    main(__spec__.name, scenario)
