"""Builds a job bundle: trialtree itself, and the user's sweep file, modules and data."""

import hashlib
import importlib.util
import json
import os
import re
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet

from trialtree.core import redaction, stand_ins
from trialtree.environment.origin import Origin
from trialtree.errors import InputError
from trialtree.reuse.revision import Revision, commit_of
from trialtree.reuse.snapshot import CodeSnapshot
from trialtree.sites.cluster.job_spec import FILES, ORIGIN_FILE, SPEC_FILE, JobSpec
from trialtree.sites.cluster.project_files import environment_of, parts, walk
from trialtree.sweep_file import schema
from trialtree.values.function import PATH
from trialtree.values.nested import strings

OWN_PACKAGES = ("trialtree", "trainables", "search_spaces")
"""The packages that every bundle includes."""
MAX_BYTES = 90_000_000
"""The limit on the total size of the user's files. Ray accepts bundles of up to 100 MiB."""


class JobBundle:
    """The files to send with a job, and the job spec that describes them."""

    def __init__(self, job_spec: JobSpec) -> None:
        self.spec, self.origin, self.size = job_spec, Origin(), 0
        self.key = Fernet.generate_key()
        """The key with which the job decrypts the bundle's credentials."""
        self.named: list[Path] = []
        """The user's files and folders that the bundle includes."""
        self._files: set[Path] = set()
        self._private: set[Path] = set()
        self._code = {
            f"{name}/{file.relative_to(folder)}": file
            for name in OWN_PACKAGES
            for folder in _package(name)
            for file in walk(folder)
        }
        job_spec.cwd = str(Path.cwd())

    def add(self, path: Path, text: str | None = None) -> str:
        """Add a file or folder, and return the path by which the job must refer to it.

        `text` is the path as a setting spells it. A path that would exceed the size limit is left
        out and recorded in the job spec, and the job looks for it at the same absolute path.
        """
        path = Path(os.path.abspath(path.expanduser()))
        new, size = [], self.size
        for file in walk(path):
            if file not in self._files:
                new.append(file)
                size += file.stat().st_size
                if size > MAX_BYTES:
                    self.origin.oversized_paths[text or str(path)] = str(path)
                    return str(path)
        self._files.update(new)
        self.size = size
        if new:
            self.named.append(path)
        if path.is_dir():
            self.spec.folders.append(str(path))
        if text and text.startswith(("/", "~")):
            self.origin.bundled_paths[text] = str(Path(text).expanduser())
        return os.path.relpath(path)

    def add_sweep(self, name: str, profile: str | None, settings: Sequence[str]) -> list[str]:
        """Add the modules and files that a sweep names, and return the job's extra settings."""
        extra_settings = []
        for loaded in _load_candidates(name, profile, settings):
            spec = loaded.spec
            if stand_ins.PATTERN.search(repr(spec)):  # Its own reading has found credentials.
                self._private.update(
                    Path(path).resolve() for path in (loaded.path, *loaded.bases.values())
                )
            for text, base in loaded.bases.items():
                self.add(base, text)
            texts = set(strings(spec.model_dump(mode="json", exclude={"profiles", "table"})))
            for text in sorted(texts):
                if re.match(PATH, text) and not spec.all_steps:
                    self.add_module(text.partition(":")[0], text == spec.trainable)
            texts -= {spec.folder, spec.description}
            if spec.all_steps:
                self._add_project(loaded, texts)
            else:
                for text in sorted(texts):
                    for path in _named_by(text, loaded.folder):
                        self.add(path, text)
            self.spec.imports.append(str(loaded.folder))
            if spec.folder.startswith(("/", "~")):
                folder = os.path.relpath(loaded.folder, loaded.path.resolve().parent)
                extra_settings = [f"folder={json.dumps(folder)}"]
        return extra_settings

    def _add_project(self, loaded: schema.LoadedSweep, texts: set[str]) -> None:
        """Add what the steps name, and then as much of their folder as fits."""
        folder, steps = loaded.folder, loaded.spec.all_steps.values()
        texts = texts | {text.partition("=")[2] for text in texts}
        texts |= {found.detail for step in steps for found in step.config_files}
        texts -= {"", *(step.run[0] for step in steps if step.run[0].startswith(("/", "~")))}
        named = [(path, text) for text in sorted(texts) for path in _named_by(text, folder)]
        for path, text in [*named, *((part, None) for part in parts(folder, MAX_BYTES))]:
            path = Path(os.path.abspath(path))
            if environment := environment_of(path):
                self.spec.linked.append(str(environment))
                continue
            self.add(path, text)
            if str(path) in self.origin.oversized_paths.values():
                self.spec.linked.append(str(path))
        self.spec.folders.append(str(folder))
        self.origin.commit = commit_of(folder)

    def add_module(self, root: str, trainable: bool = False) -> None:
        """Add a module and all the user's modules that it imports, with their whole packages.

        A module of an installed library is skipped, unless it holds the trainable.
        """
        if not trainable and _installed(root):
            return
        try:
            modules = CodeSnapshot(root).texts()
        except SyntaxError as error:
            raise InputError(f"can't import {root}: {error}") from error
        for name, module in modules.items():
            top, file = name.partition(".")[0], Path(module["path"])
            depth = name.count(".") + (1 if file.name == "__init__.py" else 0)
            start = file.parents[depth]
            if trainable and name == root:
                self.origin.commit = commit_of(file.parent)
            if top not in OWN_PACKAGES:
                self.add(file)
                if (start / top).is_dir():
                    self.add(start / top)
                self.spec.imports.append(str(start))

    def add_revision(self, code: Revision) -> None:
        """Add a revision, and the working tree's versions of the files in which it differs."""
        own = [(name, folder.resolve()) for name in OWN_PACKAGES for folder in _package(name)]
        files = {}
        for path, file in code.files.items():
            inside = (
                f"{n}/{Path(path).relative_to(f)}" for n, f in own if f in Path(path).parents
            )
            if (name := next(inside, path)) == path:
                self.add(Path(path))
            files[name] = file and [file.data.hex(), *file[1:]]
        self.spec.revisions = {code.commit: files} if code.commit else {}

    def write(self, archive: Path) -> str:
        """Write the zip archive, and return a hash of its files, excluding the job spec."""
        members = self._code | {f"{FILES}{file}": file for file in self._files}
        self.spec.imports = list(dict.fromkeys(self.spec.imports))
        digest, self.spec.time = hashlib.sha256(), time.time()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip_:
            for name, file in sorted(members.items()):
                try:
                    if file in self._files and self._is_private(file):
                        data = self.spec.private_files[str(file)] = file.read_bytes().hex()
                        self.spec.executable += [str(file)] * os.access(file, os.X_OK)
                        checksum = zlib.crc32(data.encode())
                    else:
                        zip_.write(file, name)
                        checksum = zip_.getinfo(name).CRC
                except OSError as error:
                    raise InputError(f"can't read {file}: {error.strerror}.") from error
                digest.update(f"{name} {checksum}".encode())
            zip_.writestr(ORIGIN_FILE, json.dumps(vars(self.origin)))
            spec_entry = zipfile.ZipInfo(SPEC_FILE)
            spec_entry.external_attr = 0o600 << 16
            zip_.writestr(spec_entry, self.spec.to_json(self.key))
        return digest.hexdigest()

    def _is_private(self, file: Path) -> bool:
        return file.resolve() in self._private or redaction.holds_credential(str(file))


def _load_candidates(
    name: str, profile: str | None, settings: Sequence[str]
) -> list[schema.LoadedSweep]:
    """Load the sweep once for each profile that the cluster may choose."""
    profiles = [profile] if profile else schema.profiles_of(name)
    found, errors = [], []
    for choice in profiles if len(profiles) == 1 else ("paper", "demo"):
        try:
            found.append(schema.load(name, choice, settings))
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def _named_by(text: str, folder: Path) -> Iterator[Path]:
    """Yield the existing files and folders that a setting's value may name.

    The sweep's folder, the working directory and their parents are skipped, so that a value such
    as `.` or `/` doesn't add everything below it.
    """
    for start in (folder, Path.cwd()):
        for name in (text, f"{text}.gz"):
            path = start / os.path.expanduser(name)
            with suppress(OSError, ValueError):
                is_ancestor = any(p.is_relative_to(path.resolve()) for p in (folder, Path.cwd()))
                if path.is_file() or (path.is_dir() and not is_ancestor):
                    yield path


def _package(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _installed(module: str) -> bool:
    """Return whether the cluster should use its own copy of a module, as it does for libraries."""
    try:
        spec = importlib.util.find_spec(module.partition(".")[0])
    except (ImportError, ValueError):
        return True
    return spec is None or "-packages/" in (spec.origin or "")
