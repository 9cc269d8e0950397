"""Finds a crash of the user's program that a shell script has passed over, as `| tee` does."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from trialtree.core import redaction
from trialtree.errors import Failure
from trialtree.processes.own_process import ending
from trialtree.reuse.locations import is_below
from trialtree.reuse.recording import Event
from trialtree.reuse.tree import SCRIPTS

_ONLY_READ = (
    *("grep", "diff", "cmp", "test", "[", "ls", "cat", "cp", "rm", "mv", "stat", "which"),
    *("readlink", "realpath"),
)
"""The programs that may be given a script without running it."""
_TESTED = re.compile(r"\|\||^\s*(if|elif|while|until)\b|&&\s*(break|exit)\b|\$\?")
_PIPE = re.compile(r"(?<![|>])\|(?!\|)")


def first(
    events: Iterable[Event], arguments: list[str], folder: Path, root: str, has_traceback: bool
) -> Failure | None:
    """Return the first crash that the step's command has neither passed on nor tested for.

    The step has started in `folder`, which lies in the private folder at `root`.
    """
    events = list(events)
    for _, program, words, status in (e for e in events if e[0] == "ignored failure"):
        name = _own_code(program, words, folder, root)
        texts = [*arguments, *_shell_scripts(events, root)]
        if name and not any(name in text for text in texts):  # A variable may hold the name.
            name = os.path.basename(words[0])
        if name and not _is_tested(name, texts, is_answer=status > 0 and not has_traceback):
            command = shlex.join(map(redaction.concealed_argument, words)).replace(root, "")
            return ending(
                f"`{command}`",
                status,
                ", but the shell script went on and ended with status 0. If that failure is "
                "harmless, write `|| true` after the command.",
            )
    return None


def _own_code(program: str, words: list[str], folder: Path, root: str) -> str | None:
    """Return the name of the script, module or program of the user's that a command runs."""
    if os.path.basename(program) in _ONLY_READ:
        return None
    is_in_project = is_below(program, root) or is_below(program, str(folder)[len(root) :])
    if is_in_project and "python" not in os.path.basename(program):
        return os.path.basename(program)
    for before, word in zip(["", *words], words, strict=False):
        if before == "-c":
            break
        is_python = "python" in os.path.basename(before)
        is_own = not os.path.isabs(word) or is_below(
            word.removeprefix(root), str(folder)[len(root) :]
        )
        if before == "-m" or (word.endswith(SCRIPTS) and is_own):
            return os.path.basename(word)
        if is_python and not word.startswith("-"):  # A library's command, such as `lm_eval`.
            return os.path.basename(word)
    return None


def _is_tested(name: str, texts: list[str], is_answer: bool) -> bool:
    """Return whether the script looks at the status of each line that names a program.

    `&&` may only chain commands, so it counts as a test only if the status `is_answer`, no crash.
    """
    verdicts = []
    for text in texts:
        lines = [
            line for line in text.replace("\\\n", " ").splitlines() if line.strip()[:1] != "#"
        ]
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            if name in line:
                sees_status = "pipefail" in text or not _PIPE.search(line) or "|| true" in line
                is_tested = bool(_TESTED.search(line)) or "$?" in following
                is_tested |= is_answer and "&&" in line.partition(name)[2]
                verdicts.append((sees_status and is_tested) or "PIPESTATUS" in line + following)
    return bool(verdicts) and all(verdicts)


def _shell_scripts(events: list[Event], root: str) -> Iterable[str]:
    for path in {event[1] for event in events if event[0] in ("read", "execute")}:
        if is_below(path, root):
            with suppress(OSError), open(path, "rb") as file:
                start = file.readline(200)
                if path.endswith("sh") or (start.startswith(b"#!") and b"sh" in start):
                    yield (start + file.read(1_000_000)).decode(errors="replace")
