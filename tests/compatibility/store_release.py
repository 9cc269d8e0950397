"""Fills a home with a release's own code, and packs it for the tests of later releases.

    python -m tests.compatibility.store_release COMMIT

It writes `homes/COMMIT.tar.xz`, and needs `unshare` and `ip`. The sweeps run on Ray within
namespaces of their own, so that they store no path, address or name of this machine.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PYTHON, CODE, PACKED = Path("/srv/python"), Path("/srv/release"), Path("/srv/packed")
PROJECT = PACKED / "project"

SMALLER = {
    '"n_embd": 64': '"n_embd": 24',
    '"n_inner": 128': '"n_inner": 48',
    "dpi=130": "dpi=20",
}
"""The only edits to a release's code. Its demo's model and its figures would fill a megabyte."""
MAX_BYTES = 500_000

DMEA = "dmea_ablations --profile=demo --only=variant=dmea --only=order=similar-1"
COMMANDS = {
    "line": "sweep line.yaml",
    "crash": "sweep crash.yaml",
    "search": "sweep search.yaml",
    "steps": "sweep steps.yaml",
    "dmea_ablations": f"sweep {DMEA} --set=seeds=[1] --set=config.first_tasks=2",
    **{f"report {name}": f"report {name}" for name in ("line", "search", "steps")},
    "report dmea_ablations": "report dmea_ablations",
    "status": "status",
    "versions": "versions line",
    "plan": "plan line.yaml",
    "gc": "gc",
    "list": "list",
    "rescore": "rescore dmea_ablations --metric=measures:length",
    "generate": "generate dmea_ablations --task=res name",
}


def shell(line):
    subprocess.run(["bash", "-euo", "pipefail", "-c", line], cwd=ROOT, check=True)


def install(commit):
    """Put the interpreter, its packages, the release and the project at neutral paths."""
    packages = PYTHON / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    shell(f"""
        hostname example; ip link set lo up; mount -t tmpfs none /srv
        mkdir {PYTHON} {CODE} {PACKED} /srv/bin /srv/user
        mount --bind '{sys.base_prefix}' {PYTHON}
        mount --bind '{sysconfig.get_path("purelib")}' {packages}
        ln -s {PYTHON}/bin/python3 /srv/bin/python
        git archive {commit} | tar -x --no-same-owner -C {CODE}
    """)
    for path in CODE.glob("tr*/**/*.py"):
        for large, small in SMALLER.items():
            path.write_text(path.read_text().replace(large, small))
    shutil.copytree(HERE / "project", PROJECT, ignore=shutil.ignore_patterns("__pycache__"))


def printed(*arguments, status=0):
    """Run the release's Python in the project, and return the JSON that it prints."""
    environment = {
        "PATH": "/srv/bin:/usr/bin:/bin",
        "PYTHONPATH": str(CODE),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": "/srv/user",
        "USER": "user",
        "TRIALTREE_LOCAL": "1",
        "RAY_worker_niceness": "0",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    print(*arguments, file=sys.stderr)
    done = subprocess.run(
        ["python", *arguments], cwd=PROJECT, env=environment, stdout=subprocess.PIPE, text=True
    )
    assert done.returncode == status, done.stdout
    return json.loads(done.stdout)


def record():
    """Run the commands, and return what they print, what the docs show and the public names."""
    has_steps = (CODE / "trialtree/steps").exists()
    ran = {}
    for name, line in COMMANDS.items():
        if has_steps or "steps" not in line:
            output = printed("-m", "trialtree", *line.split(), "--json", status=name == "crash")
            ran[name] = {"words": line.split(), "printed": output}
    block = re.compile(r"^```(python|yaml|sh)\n(.*?)^```", re.M | re.S)
    pages = [CODE / "README.md", *sorted(CODE.glob("docs/*.md"))]
    docs = {page.name: block.findall(page.read_text()) for page in pages}
    return {"ran": ran, "docs": docs, "names": printed("-c", (HERE / "names.py").read_text())}


def anonymous(entry):
    entry.uname = entry.gname = ""
    return entry


def pack(archive, private):
    """Write the archive, unless a file holds one of the `private` texts."""
    for path in PACKED.rglob("*"):
        found = [text for text in private if path.is_file() and text.encode() in path.read_bytes()]
        assert not found, f"{path} holds {found}"
    with tarfile.open(archive, "w:xz") as files:
        for path in sorted(PACKED.iterdir()):
            files.add(path, path.name, filter=anonymous)
    assert archive.stat().st_size < MAX_BYTES, f"{archive} is too large to check in"


def main(commit):
    if os.getpid() != 1:
        namespaces = ["--map-root-user", "--mount-proc", "--uts", "--net", "--pid", "--kill-child"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, __file__, commit])
    private = [str(ROOT), sys.prefix, sys.base_prefix, f"{Path.home()}/"]
    install(commit)
    (PACKED / "release.json").write_text(json.dumps(record(), indent=1))
    shutil.copytree(CODE / "examples", PACKED / "copied/examples")
    for config in CODE.glob("*.yaml"):
        shutil.copy(config, PACKED / "copied")
    pack(HERE / f"homes/{commit}.tar.xz", private)


if __name__ == "__main__":
    main(sys.argv[1])
