"""The GPUs and the launcher's variables that a step's program gets. The GPUs are stand-ins."""

import os
import signal
import socket
import threading
from pathlib import Path

import pytest

from tests.harness import sweep

pytestmark = pytest.mark.slow

DDP = """
import torch.distributed as dist
dist.init_process_group("gloo")
score(size=dist.get_world_size())
"""
NVIDIA_SMI = """#!/bin/sh
echo 'GPU 0: A (UUID: GPU-a)'
echo 'GPU 1: B (UUID: GPU-b)'
"""
REPORT = """
visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
score(gpus=len(set(visible)), size=int(os.getenv("WORLD_SIZE", 0)))
"""


def test_a_ddp_script_runs_on_one_worker_once_the_step_is_distributed(scripts, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    scripts.write("command: python t.py {out}", t=DDP)
    assert "Give the step `distributed: true`" in scripts.sweep().record.error
    scripts.put("s.yaml", "command: {run: 'python t.py {out}', distributed: true}")
    assert scripts.sweep().metrics == {"size": 1}


def test_each_step_gets_a_free_port_which_is_no_input(scripts):
    code = """
    import socket
    port = int(os.environ["MASTER_PORT"])
    socket.create_server(("127.0.0.1", port)).close()
    assert int(os.environ["PET_MASTER_PORT"]) == port and "RANK" not in os.environ
    score(port=port)
    """
    scripts.write("command: python t.py {seed} {out}\nseeds: [1, 2, 3]", t=code)
    assert len({record.metrics["port"] for record in scripts.sweep().records.values()}) > 1
    assert not scripts.sweep().executed


def test_workers_hand_their_gpus_to_steps_without_torch(scripts, tmp_path, monkeypatch):
    steps = """
    steps:
      both: {run: "python t.py {out}", gpus: 2}
      ranks: {run: "python t.py 2 {out}", workers: 2}
    resources: {gpus: 2}
    """
    scripts.write(steps, t=REPORT)
    (program := Path(tmp_path, "bin", "nvidia-smi")).parent.mkdir()
    program.write_text(NVIDIA_SMI)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    (program.parent / "torch.py").write_text("raise ModuleNotFoundError('no torch', name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (trial,) = sweep(scripts.path / "s.yaml", scripts.home)["trials"]
    expected = {"both/gpus": 2, "both/size": 0, "gpus": 2, "size": 2}
    assert trial["metrics"] == expected


def test_a_script_that_a_scheduler_stops_gives_no_result_even_if_it_exits_with_0(scripts):
    scheduler = socket.create_server(("127.0.0.1", 0))

    def stop_all():
        with scheduler, scheduler.accept()[0] as script:
            os.killpg(int(script.recv(99)), signal.SIGTERM)

    code = f"""
    import signal, socket
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if sys.argv[1] == "1":
        os.kill(0, signal.SIGTERM)  # A script may end its own processes.
    else:
        socket.create_connection({scheduler.getsockname()}).send(b"%d" % os.getpgid(0))
    signal.sigwait([signal.SIGTERM])
    score(loss=1)
    """
    threading.Thread(target=stop_all, daemon=True).start()
    scripts.write("command: python t.py {seed} {out}\nseeds: [1, 2]", t=code)
    own, stopped = scripts.sweep().records.values()
    assert own.metrics == {"loss": 1} and "killed by signal 9" in stopped.error
