"""A user's script: which file a command runs, and what that file accepts."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trialtree.errors import InputError
from trialtree.planning.scripts import (
    absl_options,
    argparse_options,
    click_options,
    dataclass_options,
    hydra_options,
    literal_options,
)
from trialtree.planning.scripts.interface import Interface
from trialtree.planning.scripts.source import Source

_READERS = (
    hydra_options.read,
    dataclass_options.read,
    click_options.read,
    literal_options.read,
    argparse_options.read,
    absl_options.read,
)
_STARTS_PYTHON = re.compile(r"python[\d.]*|torchrun|deepspeed|accelerate|uv|poetry|pixi|conda")
_SHELL_ARGUMENTS = re.compile(
    r"\$\{?[@*1-9!#]|getopts|\bfor +\w+ *(;|\n|do\b)|^\s*(source|\.) ", re.M
)
_WITHOUT_PARSER = {"numpy", "pandas", "scipy", "sklearn", "torch", "torchvision", "tqdm", "yaml"}
_WITHOUT_PARSER |= {"datasets", "matplotlib", "mlflow", "peft", "transformers"}
_WITHOUT_PARSER |= sys.stdlib_module_names - {"argparse", "fileinput", "optparse", "unittest"}
_INDIRECT = ("argv", "orig_argv", "exec", "runpy", "importlib", "__import__", "cmdline")
"""The names through which a script may reach its arguments in a way that no reader follows."""


def interface_of(source: Source) -> Interface | None:
    """Return the options that a script declares, or else those of a module that it imports."""
    for module in [source, *source.neighbours]:
        for read in _READERS:
            if found := read(module):
                found.options = list({option.flag: option for option in found.options}.values())
                return found
    return None


@dataclass
class Script:
    """The file that a command runs."""

    path: Path
    words: Sequence[str]
    """The words of the command that come after it."""

    @cached_property
    def source(self) -> Source | None:
        """Its syntax, if it is Python that this interpreter can parse."""
        try:
            return Source(self.path) if self.path.suffix == ".py" else None
        except InputError:
            return None

    @cached_property
    def interface(self) -> Interface | None:
        """Its options, if they can be read and are those of the subcommand that is run."""
        found = interface_of(self.source) if self.source else None
        is_other = found and (found.is_mixed or found.subcommand not in ("", *self.words))
        return None if is_other else found

    @property
    def _modules(self) -> list[Source]:
        return [self.source, *self.source.neighbours] if self.source else []

    def mentions(self, name: str) -> bool:
        """Return whether it, or a module beside it, has this name in its code or its strings."""
        return any(module.mentions(name) for module in self._modules)

    @property
    def uses_wandb(self) -> bool:
        """Whether it may take settings from `wandb.config`."""
        return any(module.uses("wandb") for module in self._modules)

    @cached_property
    def ignores_arguments(self) -> bool:
        """Whether it is certain that nothing reads its command line."""
        if self.path.suffix != ".py":
            return not _SHELL_ARGUMENTS.search(self.path.read_text(errors="replace"))
        source = self.source
        if not source or not source.tree.body or source.has_relative_imports:
            return False
        packages = {name.partition(".")[0] for name in source.imports}
        is_plain = packages <= _WITHOUT_PARSER and not interface_of(source)
        return is_plain and not any(map(source.mentions, _INDIRECT))


def script_of(words: Sequence[str], folder: Path) -> Script | None:
    """Return the script that a command runs in `folder`, or None if that is not plain to see."""
    program, found = os.path.basename(words[0]), None
    if program.endswith((".py", ".sh")):
        found = 0, words[0]
    elif program in ("bash", "sh") and words[1:] and words[1].endswith(".sh"):
        found = 1, words[1]
    elif _STARTS_PYTHON.fullmatch(program):
        for i, word in enumerate(words[1:], 1):
            if word == "-c":
                break
            if words[i - 1] == "-m" and not word.startswith("torch.distributed."):
                word = word.replace(".", os.sep) + ".py"
            if word.endswith(".py"):
                found = i, word
                break
    if found and os.path.isfile(path := folder / found[1]):
        return Script(path, words[found[0] + 1 :])
    return None
