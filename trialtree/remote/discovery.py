"""Finds the clusters that `ray up` has started, by the files that it leaves. Contacts nothing."""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from trialtree.core.errors import InputError
from trialtree.environment import head_node
from trialtree.environment.head_node import Launch

MEMORY = "clusters.json"
_KEPT = ("cluster_name", "provider", "auth", "auth_mode", "head_start_ray_commands")
_SERVICES = r"trialtree\.remote\.services (\d+)"


@dataclass(frozen=True)
class Target:
    launch: Launch | None = None
    address: str | None = None
    """Of Ray's dashboard, if that needs no tunnel."""
    chosen: bool = False
    """By the user, and not found."""
    seen: float = 0.0
    down: bool = False
    """When it was last asked for, and nothing tells of a `ray up` since."""

    @property
    def name(self) -> str:
        return f"the cluster {self.launch['cluster_name'] if self.launch else self.address}"

    @property
    def identity(self) -> str:
        if self.launch is None:
            return str(self.address)
        provider = self.launch["provider"]
        place = provider.get("region") or provider.get("head_ip")
        return f"{provider['type']} {place} {self.launch['cluster_name']}"


def targets(home: Path, file: Path | None, address: str | None) -> list[Target]:
    """The likeliest first."""
    if address:
        if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", address):
            raise InputError("--address should be Ray's dashboard, as in http://127.0.0.1:8265.")
        return [Target(address=address.rstrip("/"), chosen=True)]
    if file:
        return [Target(_read(file), chosen=True)]
    found = {target.identity: target for target in _remembered(home)}
    for target in sorted(_cached(), key=lambda target: target.seen):
        seen = max(target.seen, found.get(target.identity, target).seen)
        found[target.identity] = replace(target, seen=seen)
    return [*_this_head(), *sorted(found.values(), key=lambda target: -target.seen)]


def recall(home: Path) -> dict[str, dict[str, Any]]:
    """What is known of each cluster that this home has used, by its identity."""
    with suppress(OSError, ValueError):
        return dict(json.loads((home / MEMORY).read_text()))
    return {}


def remember(home: Path, target: Target, **facts: Any) -> None:
    """Ray's own files lie in a temporary folder, which a restart may empty."""
    known, launch = recall(home), None if target.address else target.launch
    kept = launch and {key: launch[key] for key in _KEPT if key in launch}
    facts = {"launch": kept, "seen": time.time(), "down": False} | facts
    known[target.identity] = known.get(target.identity, {}) | facts
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=home, delete=False) as draft:
        json.dump(known, draft, indent=2)
    os.replace(draft.name, home / MEMORY)


def dashboard_port(launch: Launch) -> int:
    return _port(launch, r"--dashboard-port[= ](\d+)") or 8265


def mlflow_port(launch: Launch) -> int | None:
    """None unless the cluster is one of trialtree's."""
    return _port(launch, _SERVICES)


def _port(launch: Launch, pattern: str) -> int | None:
    found = re.search(pattern, " ".join(launch.get("head_start_ray_commands", ())))
    return int(found[1]) if found else None


def _read(file: Path) -> Launch:
    try:
        launch = yaml.safe_load(file.expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"can't read --cluster {file}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"--cluster {file} is not YAML: {error}") from error
    provider = launch.get("provider") if isinstance(launch, dict) else None
    if not (isinstance(provider, dict) and "type" in provider):
        raise InputError(f"--cluster {file} is no config for `ray up`: it lacks provider.type.")
    return {"cluster_name": "default", "auth": {}} | launch


def _this_head() -> Iterator[Target]:
    with suppress(OSError, yaml.YAMLError):
        if (launch := head_node.config()) and mlflow_port(launch):
            address = f"http://127.0.0.1:{dashboard_port(launch)}"
            yield Target(launch, address, seen=head_node.config_file().stat().st_mtime)


def _cached() -> Iterator[Target]:
    for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            # Anyone can write to this folder, and a config names the host that gets the job.
            if (about := path.lstat()).st_uid == os.getuid():
                launch = json.loads(path.read_text())["config"]
                if mlflow_port(launch):
                    yield Target(launch, seen=about.st_mtime)


def _remembered(home: Path) -> Iterator[Target]:
    for known in recall(home).values():
        if known.get("launch"):
            yield Target(known["launch"], seen=known["seen"], down=known["down"])
