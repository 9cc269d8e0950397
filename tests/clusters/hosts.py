"""The machines of a test lab. Each has its own address, processes, disk and SSH server.

They share only this machine's system and Python libraries, read-only.
"""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.clusters.sealed import ROOT, UNSHARE, WORK, new_tmp, sh, until

GATEWAY = "10.77.0.1"
"""The address of the laptop and of the lab's servers."""
KEY = WORK / "key"


def create_network():
    # ssh reads the home from /etc/passwd, not HOME, and would add to the user's known hosts.
    (WORK / "passwd").write_text(Path("/etc/passwd").read_text().replace(":/root:", ":/tmp/home:"))
    sh("mount", "--bind", WORK / "passwd", "/etc/passwd")
    sh("ip", "link", "add", "lab", "type", "bridge")
    sh("ip", "address", "add", f"{GATEWAY}/24", "dev", "lab")
    sh("ip", "link", "set", "lab", "up")
    sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", KEY)


def answers(address, port):
    with suppress(OSError), socket.create_connection((address, port), 1):
        return True


class Host:
    def __init__(self, name, address, settings):
        self.address, self.disk = address, WORK / name
        self.home = self.disk / "home"
        (self.home / ".trialtree").mkdir(parents=True)
        (self.home / ".trialtree" / "env").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        _install(self.home / "trialtree" / ".venv")
        shutil.copy(f"{KEY}.pub", self.disk / "authorized_keys")
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.disk / "host_key")
        self.process = subprocess.Popen([*UNSHARE, sys.executable, "-m", __name__, name, address])
        ours, theirs = "/proc/self/ns/net", f"/proc/{self.process.pid}/ns/net"
        until(lambda: os.readlink(ours) != os.readlink(theirs))
        peer = ["peer", "name", "eth0", "netns", self.process.pid]
        sh("ip", "link", "add", name, "type", "veth", *peer)
        sh("ip", "link", "set", name, "master", "lab", "up")
        until(lambda: answers(address, 22), 60)

    def login(self, line):
        """Run `line` in an interactive SSH login, and return its output."""
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-q", "-tt"]
        command = ["ssh", *options, "-i", KEY, f"root@{self.address}"]
        return sh(*command, input=f"{line}; exit\n", capture_output=True, text=True).stdout

    def delete(self):
        self.process.kill()
        self.process.wait()
        until(lambda: not answers(self.address, 22))
        until(lambda: shutil.rmtree(self.disk, ignore_errors=True) or not self.disk.exists())


def _install(venv):
    """Link in this environment's packages, because the hosts can't reach a package index."""
    venv.mkdir(parents=True)
    for name in ("bin", "lib", "pyvenv.cfg"):
        (venv / name).symlink_to(Path(sys.prefix, name))
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    (venv / ".versions").write_text(f"{hashlib.sha256(wanted).hexdigest()}  -\n")


def _boot(name, address):
    until(lambda: "eth0" in dict(map(reversed, socket.if_nameindex())))
    socket.sethostname(name)
    sh("ip", "link", "set", "lo", "up")
    sh("ip", "address", "add", f"{address}/24", "dev", "eth0")
    sh("ip", "link", "set", "eth0", "up")
    sh("ip", "route", "add", "default", "via", GATEWAY)
    new_tmp(WORK / name)
    os.chdir("/")
    own = {
        "passwd": "root::0:0::/tmp/home:/bin/bash\nsshd:x:102:65534::/run/sshd:/bin/false\n",
        "hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",
    }
    for file, text in own.items():
        Path("/tmp", file).write_text(text)
        sh("mount", "--bind", f"/tmp/{file}", f"/etc/{file}")
    Path("/tmp/home/.profile").write_text(". ~/.bashrc\n")
    Path("/tmp/home/.bashrc").touch()
    for folder in ("/run", "/dev/shm"):
        sh("mount", "-t", "tmpfs", "tmpfs", folder)
    Path("/run/sshd").mkdir()
    sh("mount", "-o", "remount,bind,ro", "/")
    options = ["AuthorizedKeysFile=/tmp/authorized_keys", "StrictModes=no", "PidFile=none"]
    options += ["PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    sshd = [shutil.which("sshd"), "-f", "/dev/null", "-h", "/tmp/host_key", "-E", "/tmp/sshd.log"]
    sh(*sshd, *(f"-o{option}" for option in options), env={})
    while True:  # The first process inherits every orphan.
        try:
            os.wait()
        except ChildProcessError:
            time.sleep(1)


if __name__ == "__main__":
    _boot(*sys.argv[1:])
