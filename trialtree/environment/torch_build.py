"""Checks that the installed build of torch can use this machine's NVIDIA driver and GPUs."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from trialtree.errors import InputError

IS_INSTALLED = "torch" in sys.modules or find_spec("torch") is not None
"""Whether there is a build at all. `trialtree-engine` comes without one."""
FIX = (
    "Install another build with `make install TORCH_BACKEND=cu126`, or outside a checkout with "
    "`uv pip install --reinstall-package torch --torch-backend cu126 torch=={version}`. cu126 "
    "suits driver 525 or newer and GPUs up to the H200, including the V100. cu130 suits driver "
    "580 or newer and GPUs from the T4 on. On a cluster, put TORCH_BACKEND in every node's "
    "~/.trialtree/env, and run `ray up` again. To use no GPU, add --set resources.gpus=0."
)
_REFUSED = 3


def check() -> None:
    """Raise `InputError` if torch can't use the visible GPUs. This takes none of their memory."""
    if not IS_INSTALLED:
        return
    import torch

    if cause := _cause():
        fix = FIX.format(version=torch.__version__.partition("+")[0])
        raise InputError(f"torch {torch.__version__} can't use the GPUs: {cause}\n{fix}")


def check_in_child() -> None:
    """Run `check` in a new process, so that this one neither imports torch nor starts CUDA."""
    command = [sys.executable, "-m", __name__]
    root = Path(__file__).parents[2]  # In another folder, the name may mean something else.
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if done.returncode == _REFUSED:  # The workers report any other failure, with its traceback.
        raise InputError(done.stdout.strip())


def _cause() -> str | None:
    import torch

    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # A build for CPUs raises the latter.
        return str(error).partition(" Please ")[0].strip()
    built = torch.cuda.get_arch_list()
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if not any(_runs_on(target, major, minor) for target in built):
            return (
                f"the {torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, "
                f"but this build is for {', '.join(built)}."
            )
    return None


def _runs_on(target: str, major: int, minor: int) -> bool:
    """Return whether code for a target such as `sm_80` runs on a GPU of this compute capability.

    Machine code runs on later GPUs of its major version, and `compute_` code on all later ones.
    """
    built = divmod(int(re.sub(r"\D", "", target)), 10)
    return built <= (major, minor) and (built[0] == major or target.startswith("compute_"))


if __name__ == "__main__":
    try:
        check()
    except InputError as refusal:
        print(refusal)
        sys.exit(_REFUSED)
