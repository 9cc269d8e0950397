"""What an option is for, as far as its name and the script's use of it show."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from trialtree.planning.scripts.interface import TEXT_TYPES, Option
from trialtree.planning.scripts.source import Source, keywords, name_of
from trialtree.sweep_file.config_file import SUFFIXES

_SEED = re.compile(r"((random|rand|rng|manual|global|torch)_?)?seed(_everything)?|random_state")
_OUTPUT = re.compile(
    r"(out(put)?|save|results?|run|exp|work|log(s|ging)?|default_root)_?(dir|folder)|"
    r"(out(put)?|save|results?)_?(path|file)|(checkpoints?|ckpt)_?dir|out(put|f)?|save(_to)?"
)
_CONFIG = re.compile(r"c|(config|cfg|conf|hparams|params|yaml)(_?(file|path|yaml))?")
_INPUT = re.compile(r"data|cache|corpus|vocab|pretrain|resume|init|load|input|name|prefix|tag")
"""A script may write beside what it reads, as it does with a cache."""
_WRITERS = ("makedirs", "save_pretrained", "save_model", "SummaryWriter", "to_csv", "savefig")


def is_seed(name: str) -> bool:
    """Return whether this is one of the usual names of a random seed."""
    return bool(_SEED.fullmatch(_last_part(name)))


def is_output(name: str) -> bool:
    """Return whether this is one of the usual names of the place that a script writes to."""
    return bool(_OUTPUT.fullmatch(_last_part(name)))


def takes_output(option: Option, source: Source | None) -> bool:
    """Return whether an option takes a path to write to."""
    name = _last_part(option.name)
    is_text = option.type in ("", "File", *TEXT_TYPES) and not isinstance(
        option.written, int | float
    )
    if option.kind not in ("value", "positional") or not is_text:
        return False
    return is_output(name) or bool(source and name in _written(source) and not _INPUT.search(name))


def takes_config(option: Option) -> bool:
    """Return whether an option takes the script's own config file."""
    is_named = _CONFIG.fullmatch(option.name.replace("-", "_").lower())
    written = option.written
    fits = (
        written.lower().endswith(SUFFIXES)
        if isinstance(written, str) and written
        else len(option.name) > 1
    )
    is_text = option.type not in ("int", "float", "bool")
    return bool(is_named and fits and is_text and option.kind != "switch")


def output_word(name: str, path: Any) -> str:
    """Return the value that puts an option's output in the step's folder, in place of `path`.

    A file keeps its name, so `results/scores.json` becomes `{out}/scores.json`.
    """
    old = PurePath(path if isinstance(path, str) else "")
    if re.fullmatch(r"\.[A-Za-z]\w*", old.suffix) and not name.endswith(("dir", "folder")):
        return "{out}/" + old.name.replace("{", "{{").replace("}", "}}")
    return f"{{out}}/{_last_part(name)}" if name.endswith("file") else "{out}"


def _written(source: Source) -> Iterator[str]:
    """Yield the name of each variable or attribute with which a path that is written starts."""
    for call in source.calls("save", "open", *_WRITERS):
        paths = call.args[:1]
        if ast.unparse(call.func) == "torch.save":
            paths = call.args[1:2]
        elif name_of(call) == "open":
            mode = source.text(keywords(call, "file", "mode").get("mode"))
            paths = paths if mode.startswith("w") else []
        for path in paths:
            while isinstance(path, ast.BinOp) or (
                name_of(path) in ("join", "Path") and getattr(path, "args", None)
            ):
                path = path.left if isinstance(path, ast.BinOp) else path.args[0]  # type: ignore[attr-defined]
            if isinstance(path, ast.Attribute | ast.Name):
                yield name_of(path).lower()


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").lower()
