"""The phases of `make slurm` in which workers are jobs that come and go."""

import json
import signal
import time

from tests.clusters import counter
from tests.clusters.sealed import say, scores, sh, until
from tests.clusters.slurm_site import ask
from tests.clusters.slurm_study import bring_limit_forward, field, job_of, seconds

GPUS = 4
TRAIN = f"""\
import json, os, signal, sys, time
name, x, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
notes, began = os.environ["{counter.NOTES}"], time.time()
base = json.load(open(sys.argv[4] + "/metrics.json"))["score"] if sys.argv[4:] else 7

def end(score):
    with open(f"{{out}}/metrics.json", "w") as file:
        json.dump(dict(score=score), file)
    with open(f"{{notes}}/{{name}}-{{x}}.seconds", "w") as file:
        file.write(str(time.time() - began))
    os._exit(0)

signal.signal(signal.SIGTERM, lambda *_: end(-1))  # As trainers do that stop gracefully.
open(f"{{notes}}/{{name}}-{{x}}.{{os.getenv('SLURM_JOB_ID')}}.began", "w").close()
while not any(os.path.exists(f"{{notes}}/{{gate}}") for gate in (name, f"{{name}}-{{x}}")):
    time.sleep(0.2)
end(base * (x + 1))
"""
SHARED_THEN_EIGHT = {
    "steps": {
        "pretrain": "python train.py pretrain 0 {out}",
        "tune": "python train.py tune {x} {out} {pretrain}",
    },
    "config": {"x": 0},
    "grid": {"x": list(range(8))},
}


def train(study, max_jobs, **keys):
    """Submit a sweep of one shared step and eight others, each on one GPU."""
    (study.folder / "train.py").write_text(TRAIN)
    study.write("train.yaml", SHARED_THEN_EIGHT)
    study.ask_for(max_jobs=max_jobs, **keys)
    return study.submit("sweep", "train.yaml", "--json")


def workers(job, states="PENDING,RUNNING"):
    """Return the ids of a coordinating job's worker jobs."""
    rows = ask("squeue", "-h", "-o%i %j", f"--states={states}").splitlines()
    return sorted((row.split()[0] for row in rows if row.endswith(f".{job}")), key=int)


def training(study, job, step):
    """Return the running worker jobs in which this step has begun."""
    return [id_ for id_ in workers(job, "R") if list(study.notes.glob(f"{step}-*.{id_}.began"))]


def preempt(study, worker):
    """Have an urgent job take the GPUs of this worker job's node."""
    node = field(worker, "BatchHost")
    study.sbatch("true", "--partition=urgent", f"--nodelist={node}", "-N1", "--gres=gpu:2")


def elastic(study):
    """GPUs are held only while there are steps for them."""
    sweep = train(study, GPUS)
    job = job_of(sweep)
    sweep.until(lambda: training(study, job, "pretrain"))
    [first] = workers(job)
    assert "gpu" not in field(job, "TRES") and field(job, "NumCPUs") == "2"
    start_up = time.time() - seconds(first, "StartTime")
    status = study.submit("status").ends()
    assert f"SLURM job {first} (a worker of {job}) is running" in status.out + status.err
    say(f"A worker job took {start_up:.0f} s to begin the shared step.")
    time.sleep(25 * start_up)  # The step is long on any machine.
    assert workers(job, "all") == [first]
    (study.notes / "pretrain").touch()
    sweep.until(lambda: len(training(study, job, "tune")) == GPUS)
    (study.notes / "tune").touch()
    sweep.ends()
    all_jobs = workers(job, "all")
    assert not workers(job) and len(all_jobs) == GPUS
    study.assert_clean()
    say(f"The sweep held one GPU during the shared step, then {GPUS}, and now none.")

    held = sum(seconds(id_, "EndTime") - seconds(id_, "StartTime") for id_ in all_jobs)
    steps = {file.stem: float(file.read_text()) for file in study.notes.glob("*.seconds")}
    # A fixed allocation would also idle while it starts and ends.
    idle, fixed = held - sum(steps.values()), (GPUS - 1) * steps["pretrain-0"]
    say(f"Of {held:.0f} GPU-seconds, {idle:.0f} were idle. A fixed allocation idles {fixed:.0f}.")
    last = max(file.stat().st_mtime for file in study.notes.glob("*.seconds"))
    say(f"The jobs ended {seconds(first, 'EndTime') - last:.0f} s after the last step.")
    assert idle <= fixed / 3
    counted = {name: hours * 3600 for name, hours in sweep.json["gpu_hours"].items()}
    assert abs(counted["held"] - held) <= GPUS and held - idle - 10 < counted["used"] < held
    assert f"Worker jobs held {counted['held'] / 3600:.2f} GPU-hours" in sweep.err


def interrupted(study):
    """Worker jobs are cancelled and preempted, and the coordinating job is requeued."""
    sweep = train(study, 1)
    job = job_of(sweep)

    def next_worker(step, *earlier):
        sweep.until(lambda: set(training(study, job, step)) - set(earlier))
        return training(study, job, step)[0]

    sh("scancel", cancelled := next_worker("pretrain"))
    preempted = next_worker("pretrain", cancelled)
    say("A worker job was cancelled, and its step runs again in a new one.")
    (study.notes / "pretrain").touch()
    preempt(study, next_worker("tune"))
    last = next_worker("tune", preempted)
    assert field(preempted, "PreemptTime") != "None" and "was cut off" in sweep.err
    say("A worker job was preempted and replaced.")
    bring_limit_forward(job)
    next_worker("tune", last)
    assert field(job, "Restarts") == "1" and len(workers(job)) == 1
    say("The coordinating job was requeued at its time limit.")
    (study.notes / "tune").touch()
    sweep.ends()
    study.assert_clean()
    assert study.runs() == ["FINISHED"] * 9
    assert sweep.json["gpu_hours"]["held"] * 3600 > sum(
        seconds(id_, "EndTime") - seconds(id_, "StartTime") for id_ in (cancelled, preempted, last)
    )
    options = ["--home=local", "--set=resources.gpus=0", "--debug", "--json"]
    assert scores(sweep.json) == scores(study.run("sweep", "train.yaml", *options).ends().json)
    say("The scores equal a local run's.")


def replaced(study):
    """A worker job reaches its time limit, and its stage resumes in the next one."""
    study.ask_for(max_jobs=1)
    sweep = study.submit("sweep", "count.yaml", "--only=seed=1")
    job, note = job_of(sweep), study.notes / "1.json"
    sweep.until(note.exists)
    note.unlink()
    [first] = workers(job)
    bring_limit_forward(first)
    sweep.until(lambda: note.exists() and note.read_text())
    assert json.loads(note.read_text())["start"] > 0 and field(first, "JobState") != "TIMEOUT"
    (study.notes / "released").touch()
    sweep.ends()
    assert field(job, "Restarts") == "0" and len(workers(job, "all")) == 2
    study.assert_clean()
    say("A stage saved before its worker job's time limit, and resumed in a new job.")


def too_long(study):
    """A worker job takes no step that it would cut off."""
    (study.notes / "pretrain").touch()
    sweep = train(study, 1, timeout_min=7, signal_delay_s=30)
    job = job_of(sweep)
    sweep.until(lambda: training(study, job, "tune"))
    [first], [began] = workers(job), study.notes.glob("tune-*.began")
    half_time = (time.time() + seconds(first, "EndTime")) / 2
    sweep.until(lambda: time.time() > half_time + 5)
    (study.notes / began.name.partition(".")[0]).touch()
    sweep.until(lambda: len(list(study.notes.glob("tune-*.began"))) == 2)
    assert training(study, job, "tune") == workers(job) != [first]
    assert field(first, "JobState") == "CANCELLED" and "cut off" not in sweep.err
    (study.notes / "tune").touch()
    sweep.ends()
    study.assert_clean()
    say("A job had less time left than its last step took, and made way for a new one.")


def abandoned(study):
    """Waiting jobs are cancelled once they are spare, or if the coordinating job is killed."""
    blockers = [study.sbatch("sleep 3600", "--gpus=1", "--mem=100")[0] for _ in range(GPUS - 1)]
    (study.notes / "pretrain").touch()
    sweep = train(study, 2)
    job = job_of(sweep)
    sweep.until(lambda: training(study, job, "tune") and workers(job, "PD"))
    say("Work has begun while another job waits.")
    [command] = study.processes("-m trialtree.commands ")
    command.kill()
    sweep.ends(1)
    until(lambda: sorted(ask("squeue", "-h", "-o%i").split()) == sorted(blockers))
    say("The coordinating job was killed, and none of its jobs is left.")

    for file in study.notes.glob("*.began"):
        file.unlink()
    study.write("two.yaml", SHARED_THEN_EIGHT | {"grid": {"x": [0, 1]}})
    sweep = study.submit("sweep", "two.yaml")
    job = job_of(sweep)
    sweep.until(lambda: training(study, job, "tune") and workers(job, "PD"))
    [began] = study.notes.glob("tune-*.began")
    (study.notes / began.name.partition(".")[0]).touch()
    sweep.until(lambda: len(list(study.notes.glob("tune-*.began"))) == 2)
    sweep.until(lambda: not workers(job, "PD"))
    assert len(workers(job, "R")) == 1
    say("A waiting job was cancelled, because the running one had taken its step.")
    sweep.process.send_signal(signal.SIGINT)
    sweep.ends(130)
    sh("scancel", *blockers)
    study.assert_clean()


def failing(study):
    """Worker jobs that SLURM refuses, and worker jobs that fail before they join."""
    refused = train(study, 2, gpus_per_node=3).ends(2).err
    assert "node configuration is not available" in refused and not ask("squeue", "-h")
    sweep = train(study, 2, setup=['[ -z "$CUDA_VISIBLE_DEVICES" ] || ls /no/such/module'])
    job = job_of(sweep)
    sweep.ends(1)
    assert "as FAILED (NonZeroExitCode)" in sweep.err and "/no/such/module" in sweep.err
    assert len(workers(job, "all")) == 3 and field(job, "Restarts") == "0"
    study.assert_clean()
    say("Three worker jobs failed in their set-up, and the sweep ended with the reason.")
