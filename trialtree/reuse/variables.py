"""Which environment variables are inputs, and their values when the command started.

Values are always those of the command, so what launchers and libraries set in a worker never
matters. What the code itself sets follows from its other inputs.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache

from trialtree.core import redaction
from trialtree.values import codec

_LAUNCHERS = (
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "PBS_", "LSB_", "OMPI_", "PMI_", "PMIX_", "RAY_"),
    *("TORCHELASTIC_", "NCCL_", "GLOO_", "KUBERNETES_", "SSH_", "XDG_", "TRIALTREE_"),
    *("MLFLOW_", "AWS_", "PYTEST_", "BASH_", "PET_"),
)
_NEVER_TEXT = """
    HF_TOKEN HUGGING_FACE_HUB_TOKEN RANK LOCAL_RANK GROUP_RANK NODE_RANK WORLD_SIZE
    LOCAL_WORLD_SIZE GROUP_WORLD_SIZE MASTER_ADDR MASTER_PORT CUDA_VISIBLE_DEVICES
    ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL NVIDIA_VISIBLE_DEVICES OMP_NUM_THREADS
    MKL_NUM_THREADS OPENBLAS_NUM_THREADS PYTHONPATH PYTHONHASHSEED PYTHONUNBUFFERED
    PYTHONUSERBASE PYTHONDONTWRITEBYTECODE TOKENIZERS_PARALLELISM THP_MEM_ALLOC_ENABLE
    HF_HUB_DISABLE_TELEMETRY PATH LD_LIBRARY_PATH HOME HOSTNAME PWD OLDPWD TMPDIR TERM SHLVL TMUX
    TMUX_PANE PS1 _
"""
_NEVER = frozenset(_NEVER_TEXT.split())
"""Keys, and what a launcher or a shell sets. The files that paths lead to count instead."""
_OF_TOOLS = (
    *(
        "TUNE_",
        "WANDB_",
        "COMET_",
        "SENTRY_",
        "OTEL_",
        "TQDM_",
        "HF_HUB_",
        "HF_XET_",
        "LC_",
        "CONDA_",
    ),
    *("PYENV_", "GIT_", "PIP_", "UV_", "TERM_", "VSCODE_", "JUPYTER_", "JPY_", "GITHUB_"),
)
_OF_THE_SESSION_TEXT = """
    USER USERNAME LOGNAME SHELL EDITOR PAGER BROWSER LANG LANGUAGE TZ CI COLORTERM NO_COLOR
    FORCE_COLOR CLICOLOR WAYLAND_DISPLAY MPLBACKEND VIRTUAL_ENV TMP TEMP HTTP_PROXY HTTPS_PROXY
    ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE HF_HOME HF_ENDPOINT HF_DATASETS_CACHE HF_DATASETS_OFFLINE
    HF_MODULES_CACHE TRANSFORMERS_CACHE TRANSFORMERS_OFFLINE TRANSFORMERS_VERBOSITY TORCH_HOME
    TORCH_EXTENSIONS_DIR TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR MPLCONFIGDIR JOB_ID ENVIRONMENT
    WINDOW STY DISPLAY COLUMNS LINES
"""
_OF_THE_SESSION = frozenset(_OF_THE_SESSION_TEXT.split())
"""With `_OF_TOOLS`, the variables that count only if the project itself names them."""
_NAME = re.compile(r"\b[A-Z][A-Z\d_]+\b|(?<=\$)\w+|(?<=\$\{)\w+")
_LOOKUP = re.compile(r"(?i)env\w*\W{1,3}(\w+)")
MAX_NAMES = 2000
"""A file with more words in capitals is data. Only those of them count that are set."""


def is_input(name: str, value: str | None = None) -> bool:
    """Return whether an environment variable can be an input."""
    is_exempt = name in _NEVER or name.startswith(_LAUNCHERS) or name.endswith("_API_KEY")
    is_exempt &= name != "SLURM_ARRAY_TASK_ID"  # Scripts take their fold or seed from it.
    return not (is_exempt or (value and redaction.is_credential(name, value)))


def looked_up(names: Iterable[str]) -> set[str]:
    """Return those of the names that count if a library has looked them up."""
    exempt = (*_OF_TOOLS, *_LAUNCHERS)
    return {name for name in names if name not in _OF_THE_SESSION and not name.startswith(exempt)}


class Variables:
    """A hash of each variable that can be an input, and where programs and modules are found."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._hashes: dict[str, str] = {}
        self.path = environment.get("PATH", os.defpath)
        self.python_path = environment.get("PYTHONPATH", "")
        self.update(environment)

    def update(self, changes: Mapping[str, str | None]) -> None:
        """Set variables, or unset those whose value is None."""
        for name, value in changes.items():
            self._hashes.pop(name, None)
            if value is not None and is_input(name, value):
                self._hashes[name] = codec.digest([name, value])[:32]

    def entries(self, names: Iterable[str]) -> list[str]:
        """Return the inputs for these names. All that are not set share one."""
        kept = sorted(n for n in set(names) if n.isidentifier() and is_input(n))
        entries = [f"variable {name}" for name in kept if name in self._hashes]
        unset = [name for name in kept if name not in self._hashes]
        return entries + ([f"variables {','.join(unset)}"] if unset else [])

    def matching(self, names: str) -> list[str]:
        """Return the set variables that an input names. A name that ends in `_` is a prefix."""
        exact = set(names.split(","))
        prefixes = tuple(name for name in exact if name.endswith("_") and len(name) > 2)
        return sorted(n for n in self._hashes if n in exact or n.startswith(prefixes))

    def value(self, names: str) -> str:
        """Return a hash of the variables that an input names."""
        return codec.digest([self._hashes[name] for name in self.matching(names)])[:32]

    def named_in(self, text: str, is_python: bool = False) -> set[str]:
        """Return the words of a text that are variables, or that may become some."""
        words, names = _words(text, is_python)
        return (self._hashes.keys() & words) | (names if len(names) <= MAX_NAMES else set())


@lru_cache(maxsize=256)
def _words(text: str, is_python: bool) -> tuple[set[str], set[str]]:
    """Return all the words of a text, and those that look like variables."""
    text = _strings_of(text) if is_python else text
    return set(re.findall(r"\w+", text)), {*_NAME.findall(text), *_LOOKUP.findall(text)}


def _strings_of(source: str) -> str:
    """Return the parts of Python source that can name a variable."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return source
    unused = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = (n.value for n in nodes if isinstance(n, ast.Constant) and id(n) not in unused)
    strings = [value for value in constants if isinstance(value, str)]
    if "BaseSettings" in source:  # pydantic fills such a class's fields from the environment.
        fields = (node.target for node in nodes if isinstance(node, ast.AnnAssign))
        strings += [field.id.upper() for field in fields if isinstance(field, ast.Name)]
        strings += [text.upper() for text in strings if text.endswith("_")]
    return "\n".join(strings)
