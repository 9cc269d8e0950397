"""Detection of Java and of the jars that pycocoevalcap ships."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

# The jars read and print in the platform's encoding and number format unless told otherwise.
COMMAND = ["java", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]


def release() -> int | None:
    """Return the major version of the Java on the PATH, or None if it does not run."""
    try:
        done = subprocess.run(["java", "-version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    # Java 8 reports its version as 1.8.
    match = re.search(r'version "(?:1\.)?(\d+)', done.stderr + done.stdout)
    return int(match[1]) if match else None


def coco_folder(metric: str) -> Path:
    """Return the folder of a metric in pycocoevalcap, without importing the package."""
    spec = find_spec("pycocoevalcap")
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError("pycocoevalcap is not installed")
    return Path(next(iter(spec.submodule_search_locations)), metric)
