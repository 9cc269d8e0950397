"""Names paths so that they still apply after a project has moved, and says which are no inputs."""

import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trialtree.reuse.kernel.log import is_device
from trialtree.values import codec, scratch

_ENGINE = str(Path(__file__).parents[1])
_SYSTEM = """
    /proc /sys /etc /bin /sbin /lib /lib32 /lib64 /snap /var/lib /var/run /var/cache /var/db
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/local/lib
    /usr/local/lib64 /usr/local/include /usr/local/nvidia /opt/nvidia /usr/share/locale
    /usr/share/locale-langpack /usr/share/zoneinfo /usr/share/fonts /usr/share/fontconfig
    /usr/share/terminfo /usr/share/ca-certificates /usr/share/perl /usr/share/perl5 /usr/share/X11
    /usr/share/misc /usr/share/mime /usr/share/file /usr/local/share/fonts
"""
_STARTS = ("/usr/local/cuda", "/opt/rocm", "/tmp/tt-", "/tmp/torchinductor_")
_CREDENTIALS = ".netrc .aws .ssh .ray .git-credentials .gitconfig .config/git .config/wandb"
_DERIVED = {
    # What a library builds from files that the code reads anyway, and its logs and credentials.
    "HF_MODULES_CACHE": "{hf}/modules",
    "HF_METRICS_CACHE": "{hf}/metrics",
    "HF_XET_CACHE": "{hf}/xet",
    "HF_TOKEN_PATH": "{hf}/token",
    "TORCH_EXTENSIONS_DIR": "{cache}/torch_extensions",
    "PYTORCH_KERNEL_CACHE_PATH": "{cache}/torch/kernels",
    "TORCHINDUCTOR_CACHE_DIR": "{cache}/torch/inductor",
    "TRITON_CACHE_DIR": "{home}/.triton",
    "CUDA_CACHE_PATH": "{home}/.nv",
    "VLLM_CACHE_ROOT": "{cache}/vllm",
    "NUMBA_CACHE_DIR": "{cache}/numba",
    "MPLCONFIGDIR": "{cache}/matplotlib",
    "WANDB_CACHE_DIR": "{cache}/wandb",
    "WANDB_DATA_DIR": "{home}/.local/share/wandb",
    "PIP_CACHE_DIR": "{cache}/pip",
    "UV_CACHE_DIR": "{cache}/uv",
}
_HUB = {"HF_HUB_CACHE": "{hf}/hub", "TRANSFORMERS_CACHE": "{hf}/hub"}
_IN_THE_HUB = ("models--", "datasets--", "spaces--", ".locks/", "version", "tmp")
_BUILT_BY_DATASETS = re.compile(r"/\d+\.\d+\.\d+/|/downloads/|\.lock$")
_INTERPRETERS = re.compile(r"/lib(64)?/python\d(\.?\d+t?)?(/|\.zip$|$)")


def _folders(defaults: dict[str, str], only_own: bool = False) -> list[str]:
    """Return the folder that each variable names, and its default.

    With `only_own`, leave out a folder such as `/scratch/me`, which may hold data too.
    """
    cache, home = str(scratch.cache_folder().parent), os.path.expanduser("~")
    hf = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    found = [path.format(home=home, cache=cache, hf=hf) for path in defaults.values()]
    for name, path in ((name, os.environ.get(name, "").rstrip("/")) for name in defaults):
        signs = f"cache|{name[:3].strip('_')}|{os.path.basename(defaults[name]).strip('.')}"
        if path and (not only_own or re.search(signs, os.path.basename(path), re.IGNORECASE)):
            found.append(path)
    return [os.path.abspath(os.path.expanduser(path)) for path in found]


def cache_folders() -> list[str]:
    """Return the folders in which libraries keep their compiled and downloaded code."""
    return [str(scratch.cache_folder().parent), *_folders(_DERIVED, only_own=True)]


def is_environment(folder: str | Path) -> bool:
    """Return whether a folder is a virtual or a conda environment."""
    return any(os.path.exists(f"{folder}/{sign}") for sign in ("pyvenv.cfg", "conda-meta"))


def is_below(path: str, folder: str) -> bool:
    """Return whether the absolute `path` is `folder` or lies in it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@dataclass(frozen=True)
class Locations:
    """The folders that a sweep's paths are relative to.

    A name is a path relative to the working folder, an absolute path, or `ROLES:ROOT//REST`. The
    last form is an absolute path below `ROOT`, which had those roles when it was recorded.
    """

    roots: dict[str, str]
    """The folders of the sweep file (`project`), the trainable (`code`), `cwd` and `home`."""
    own: tuple[str, ...]
    """The files and folders that trialtree itself writes, such as the store."""

    def name(self, path: str, relative_to: str | None = None) -> str:
        """Return the name of an absolute path, which the code may have given as a relative one."""
        if relative_to == self.roots["cwd"]:
            return os.path.join(".", os.path.relpath(path, relative_to))
        containing = [root for root in self.roots.values() if root != "/" and is_below(path, root)]
        if not containing:
            return path
        root = max(containing, key=len)
        roles = ",".join(role for role, folder in self.roots.items() if folder == root)
        return f"{roles}:{root}//{os.path.relpath(path, root)}"

    def paths(self, name: str) -> list[str]:
        """Return the path that a name stands for now, then any other that it may stand for.

        After a project has been copied, a path that the code spells out still leads to the
        original, while one that it derives from `__file__` leads to the copy.
        """
        if name.startswith((".", "/")):
            return [os.path.normpath(os.path.join(self.roots["cwd"], name))]
        roles, _, place = name.partition(":")
        root, _, rest = place.partition("//")
        folders = dict.fromkeys([*(self.roots[role] for role in roles.split(",")), root])
        first, *others = (os.path.normpath(os.path.join(folder, rest)) for folder in folders)
        return [first, *filter(os.path.exists, others)]

    def shown(self, name: str) -> str:
        """Return a name as messages give it."""
        path = self.paths(name)[0]
        return os.path.relpath(path, self.roots["cwd"]) if is_below(path, os.getcwd()) else path

    def digest(self, data: Any) -> str:
        """Return a hash of JSON data that does not change when the project moves."""
        text = json.dumps(data)
        for role, spelling in self.movable.items():
            text = text.replace(f"{spelling}/", f"\0{role}/").replace(f'{spelling}"', f'\0{role}"')
        return codec.digest(text)

    @cached_property
    def movable(self) -> dict[str, str]:
        """The roots that move with the project, as JSON spells them, longest first."""
        roots = sorted(self.roots.items(), key=lambda item: -len(item[1]))
        return {k: json.dumps(root)[1:-1] for k, root in roots if k != "home" and root != "/"}

    def is_input(self, path: str) -> bool:
        """Return whether a path counts as an input if it is read."""
        is_ignored = (path + "/").startswith(self.ignored) or bool(_INTERPRETERS.search(path))
        is_ignored = is_ignored or is_device(path) or "/__editable__" in path
        return not (is_ignored or "/__pycache__" in path)

    def is_download(self, path: str) -> bool:
        """Return whether a library would fetch this file again if it were missing."""
        return (path + "/").startswith(self._downloads)

    def is_beside_datasets(self, path: str) -> bool:
        """Return whether a path is a file in the cache of `datasets` that it has not built."""
        is_there = path.startswith(self.datasets) and not _BUILT_BY_DATASETS.search(path)
        return is_there and os.path.isfile(path)

    def leads_to_a_root(self, path: str) -> bool:
        """Return whether a path is a folder on the way to the project, a cache or the system."""
        return path in self._ways

    def is_too_wide(self, folder: str) -> bool:
        """Return whether a folder holds far more than data, as `.` and `/tmp` do."""
        return any(is_below(path, folder) for path in self.wide)

    @cached_property
    def wide(self) -> tuple[str, ...]:
        """The paths that make a folder too wide if it holds them."""
        return (*self.roots.values(), *self.own, tempfile.gettempdir())

    def ledger(self) -> str:
        """Return the folder in which supervisors note who has written which file."""
        (folder := scratch.cache_folder() / "writers").mkdir(parents=True, exist_ok=True)
        return str(folder)

    @cached_property
    def ignored(self) -> tuple[str, ...]:
        """The starts of the paths that are neither inputs nor outputs."""
        prefixes = {sys.prefix, sys.base_prefix} - {"/usr", "/usr/local"}
        parts = ("lib", "lib64", "include", "share", "etc", "ssl", "bin", "pyvenv.cfg")
        paths = [*_SYSTEM.split(), *(f"{prefix}/{part}" for prefix in prefixes for part in parts)]
        paths += [f"{self.roots['home']}/{name}" for name in _CREDENTIALS.split()]
        paths += [
            *self.own,
            *_folders(_DERIVED, only_own=True),
            str(scratch.cache_folder()),
            _ENGINE,
        ]
        return self._beside_the_project([*_STARTS, *(f"{path}/" for path in paths)])

    @cached_property
    def caches(self) -> tuple[str, ...]:
        """The starts of the paths that one stage may fill for all."""
        hidden = f"{self.roots['home']}/."
        starts = [hidden, *(f"{path}/" for path in cache_folders())]
        return self._beside_the_project([*starts, *self._downloads, *self.datasets])

    @cached_property
    def datasets(self) -> tuple[str, ...]:
        """The starts of the paths in the cache of Hugging Face's `datasets`."""
        folders = _folders({"HF_DATASETS_CACHE": "{hf}/datasets"})
        return self._beside_the_project([f"{folder}/" for folder in folders])

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The paths that are no part of a folder's contents: `own`, and the home that has them."""
        homes = {os.path.dirname(path) for path in self.own[:1]} - set(self.roots.values())
        return frozenset([*self.own, *homes, str(scratch.cache_folder())])

    @cached_property
    def _downloads(self) -> tuple[str, ...]:
        starts = [f"{hub}/{start}" for hub in _folders(_HUB) for start in _IN_THE_HUB]
        starts += [f"{torch}/hub/" for torch in _folders({"TORCH_HOME": "{cache}/torch"})]
        nltk = _folders({"NLTK_DATA": "{home}/nltk_data"}, only_own=True)
        return self._beside_the_project([*starts, *(f"{folder}/" for folder in nltk)])

    @cached_property
    def _ways(self) -> frozenset[str]:
        ends = [*self.roots.values(), *self.ignored, *self.caches, tempfile.gettempdir()]
        return frozenset(str(way) for end in ends for way in Path(end, "_").parents)

    def _beside_the_project(self, starts: list[str]) -> tuple[str, ...]:
        """Return the starts that the project itself does not lie under."""
        roots = [self.roots[role] + "/" for role in ("project", "code")]
        roots = [root for root in roots if "-packages/" not in root]
        real = [os.path.join(os.path.realpath(f), rest) for f, rest in map(os.path.split, starts)]
        every = dict.fromkeys([*starts, *real])
        return tuple(start for start in every if not any(r.startswith(start) for r in roots))
