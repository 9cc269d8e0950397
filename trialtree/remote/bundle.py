"""Packs what a job needs: trialtree itself, and the user's sweep file, modules and data."""

import hashlib
import importlib.util
import json
import os
import re
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trialtree.core.errors import InputError
from trialtree.core.function import PATH
from trialtree.environment.job_spec import FILES, ORDER, JobSpec, strings
from trialtree.planning import sweep_file
from trialtree.planning.code_snapshot import CodeSnapshot
from trialtree.planning.plan import commit_of

OURS = ("trialtree", "trainables", "search_spaces")
MOST_BYTES = 90_000_000
"""Of the user's files. Ray takes a parcel of 100 MiB."""


class JobBundle:
    def __init__(self, order: JobSpec) -> None:
        self.order, self.size = order, 0
        self.named: list[Path] = []
        """The user's files and folders that travel."""
        self._files: set[Path] = set()
        self._code = {
            f"{name}/{file.relative_to(folder)}": file
            for name in OURS
            for folder in _package(name)
            for file in _walk(folder)
        }
        order.cwd = str(Path.cwd())

    def add(self, path: Path, text: str | None = None) -> str:
        """Returns what the job calls the path. `text` is how a setting spells it."""
        path, new, size = Path(os.path.abspath(path.expanduser())), [], self.size
        for file in _walk(path):
            if file not in self._files:
                new.append(file)
                if (size := size + file.stat().st_size) > MOST_BYTES:
                    self.order.left[text or str(path)] = str(path)
                    return str(path)
        self._files.update(new)
        self.size = size
        self.named += [path] if new else []
        self.order.folders += [str(path)] if path.is_dir() else []
        if text and text.startswith(("/", "~")):
            self.order.moved[text] = str(Path(text).expanduser())
        return os.path.relpath(path)

    def add_sweep(self, name: str, profile: str | None, settings: Sequence[str]) -> list[str]:
        """Add all that the sweep names. Returns the further settings that it needs in a job."""
        more = []
        for loaded in _readings(name, profile, settings):
            spec = loaded.spec
            texts = set(strings(spec.model_dump(mode="json", exclude={"profiles", "table"})))
            for text in sorted(texts):
                if re.match(PATH, text):
                    self.add_module(text.partition(":")[0], text == spec.trainable)
            for text in sorted(texts - {spec.folder, spec.description}):
                for path in _named_by(text, loaded.folder):
                    self.add(path, text)
            self.order.imports.append(str(loaded.folder))
            if spec.folder.startswith(("/", "~")):
                folder = os.path.relpath(loaded.folder, loaded.path.resolve().parent)
                more = [f"folder={json.dumps(folder)}"]
        return more

    def add_module(self, root: str, trainable: bool = False) -> None:
        """With every module of the user's that it imports. Their packages travel whole."""
        if not trainable and _installed(root):
            return
        try:
            modules = CodeSnapshot(root).texts()
        except SyntaxError as error:
            raise InputError(f"can't import {root}: {error}") from error
        for name, module in modules.items():
            top, file = name.partition(".")[0], Path(module["path"])
            start = file.parents[name.count(".") + (file.name == "__init__.py")]
            if trainable and name == root:
                self.order.commit = commit_of(file.parent)
            if top not in OURS:
                self.add(file)
                if (start / top).is_dir():
                    self.add(start / top)
                self.order.imports.append(str(start))

    def write(self, archive: Path) -> str:
        """Returns a hash of the files, without the order."""
        members = self._code | {f"{FILES}{file}": file for file in self._files}
        self.order.imports = list(dict.fromkeys(self.order.imports))
        digest, self.order.time = hashlib.sha256(), time.time()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip_:
            for name, file in sorted(members.items()):
                try:
                    zip_.write(file, name)
                except OSError as error:
                    raise InputError(f"can't read {file}: {error.strerror}.") from error
                digest.update(f"{name} {zip_.getinfo(name).CRC}".encode())
            private = zipfile.ZipInfo(ORDER)
            private.external_attr = 0o600 << 16
            zip_.writestr(private, json.dumps(vars(self.order)))
        return digest.hexdigest()


def _readings(
    name: str, profile: str | None, settings: Sequence[str]
) -> list[sweep_file.LoadedSweep]:
    """The sweep under each profile that the cluster may choose."""
    own = [profile] if profile else sweep_file.profiles_of(name)
    found, errors = [], []
    for choice in own if len(own) == 1 else ("paper", "demo"):
        try:
            found.append(sweep_file.load(name, choice, settings))
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def _named_by(text: str, folder: Path) -> Iterator[Path]:
    """A setting such as `.` or `/` is not taken to name all that lies below."""
    for start in (folder, Path.cwd()):
        for name in (text, f"{text}.gz"):
            path = start / os.path.expanduser(name)
            with suppress(OSError, ValueError):
                above = any(p.is_relative_to(path.resolve()) for p in (folder, Path.cwd()))
                if path.is_file() or (path.is_dir() and not above):
                    yield path


def _package(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _installed(module: str) -> bool:
    """A library's function, unlike the trainable, is taken from the cluster's own copy."""
    try:
        spec = importlib.util.find_spec(module.partition(".")[0])
    except (ImportError, ValueError):
        return True
    return spec is None or "-packages/" in (spec.origin or "")


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from filter(Path.is_file, (Path(parent, n) for n in names if n[0] != "."))
