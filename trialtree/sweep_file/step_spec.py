"""The `steps` and `command` sections of a sweep file."""

import re
import shlex
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from trialtree.core.needs import Gpus, Memory, Needs
from trialtree.core.trial import label
from trialtree.sweep_file import templates
from trialtree.sweep_file.config_file import SUFFIXES
from trialtree.sweep_file.scoring_spec import Scoring
from trialtree.sweep_file.templates import ARGS, OUT, SEED, Placeholder
from trialtree.sweep_file.unquoted import Location
from trialtree.values.import_paths import stored_as
from trialtree.values.nested import strings

COMMAND = "command"
"""The name of the only step of a file that has `command`."""
_SHELL_OPERATOR = re.compile(r"\|[|&]?|&&?|;|<|[\d&]?>>?(&\d|[\w./{}]*)")


@stored_as("trialtree.sweep_file.step_spec:Step")
class Step(Scoring):
    """One command of a trial. A sweep file may give only its `run`, in place of the mapping."""

    run: Annotated[tuple[str, ...], Field(min_length=1)]
    """The program and its arguments, with placeholders. A string is split as a shell would."""
    env: dict[str, str] = Field(default_factory=dict)
    """Environment variables for the program. Their values may have placeholders."""
    config: dict[str, Any] = Field(default_factory=dict)
    """Further values for its `{config:FILE}`, by dotted key. They may have placeholders."""
    without: tuple[str, ...] = ()
    """The settings that its `{args}` or `{config:FILE}` leaves out."""
    depends_on: tuple[str, ...] = ()
    """Files and folders that the program reads although its command does not name them."""
    timeout: PositiveFloat | None = None
    """The seconds after which the step is ended and its trials fail."""
    workers: PositiveInt | None = None
    """The number of its processes. This and the next three replace those of `resources`."""
    cpus: PositiveInt | None = None
    gpus: Gpus | None = None
    memory: Memory | None = None
    distributed: bool = False
    """Whether it gets a launcher's variables, such as `RANK`, even with one worker."""
    resume: bool = False
    """Whether `{out}` holds the step's partial output after it was cut off, or is empty again."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, step: Any) -> Any:
        return {"run": step} if isinstance(step, str | list) else step

    @field_validator("run", mode="before")
    @classmethod
    def _split(cls, run: Any) -> Any:
        if not isinstance(run, str):
            return list(map(_word, run)) if isinstance(run, list) else run
        run = run.replace("\\\n", "")
        unquoted = re.sub(r"""\\.|'[^']*'|"(\\.|[^"\\])*\"""", "''", run)
        if operator := next(filter(_SHELL_OPERATOR.fullmatch, unquoted.split()), None):
            raise ValueError(
                f"{operator} needs a shell, and a step has none. Use one step for each command, "
                "or put the commands in a script and run `bash SCRIPT`"
            )
        return shlex.split(run)

    @field_validator("without", "depends_on", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("env", mode="before")
    @classmethod
    def _values_are_text(cls, env: Any) -> Any:
        return {k: _word(v) for k, v in env.items()} if isinstance(env, dict) else env

    @field_validator("config", mode="before")
    @classmethod
    def _dotted_keys(cls, config: Any) -> Any:
        if not isinstance(config, dict):
            return config
        return dict(templates.flattened({k: _quoted(v) for k, v in config.items()}))

    @field_validator("run")
    @classmethod
    def _check_words(cls, run: tuple[str, ...]) -> tuple[str, ...]:
        if re.match(r"\w+=", run[0]):
            raise ValueError(f"{run[0]} is not a program. Set variables under the step's `env`")
        if "python" in run[0] and run[1:] and re.fullmatch(r"-[a-zA-Z]*[IES][a-zA-Z]*", run[1]):
            raise ValueError(f"{run[1]} would hide what the script reads. Leave it out")
        for word in run:
            expanding = [found for found in templates.placeholders(word) if found.expands]
            for found in expanding:
                if word != str(found) and (found.style != "list" or expanding[1:]):
                    raise ValueError(f"{found} must be an argument by itself, not part of {word}")
        return run

    @field_validator("env", "config", "depends_on")
    @classmethod
    def _check_texts(cls, texts: Any) -> Any:
        for text in strings(texts if isinstance(texts, dict) else list(texts)):
            for found in templates.placeholders(text):
                if found.expands:
                    raise ValueError(f"{found} gives arguments, so it belongs in `run`")
        return texts

    @model_validator(mode="after")
    def _check_needs(self) -> Self:
        Needs(self.workers, self.cpus, self.gpus, self.memory)
        return self

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.config and not self.config_files:
            raise ValueError("a step's `config` goes into {config:FILE}, which this step lacks")
        if self.without and not self.names(ARGS):
            raise ValueError("`without` limits {args} or {config:FILE}, which this step lacks")
        inner = (p for text in strings(self.config) for p in templates.placeholders(text))
        if any(found.name == ARGS for found in inner):
            raise ValueError("{args} and {config:FILE} belong in `run` or `env`")
        for found in self.config_files:
            if not found.detail.lower().endswith((*SUFFIXES, "}")):
                raise ValueError(f"{found} needs a file that ends in {', '.join(SUFFIXES)}")
        return self

    @property
    def config_files(self) -> list[Placeholder]:
        """Each `{config:FILE}` of the step."""
        return [found for found in self.placeholders if found.style == templates.CONFIG]

    @property
    def texts(self) -> list[str]:
        """Every text of the step that may have placeholders."""
        return [*self.run, *self.env.values(), *self.depends_on, *strings(self.config)]

    @property
    def placeholders(self) -> list[Placeholder]:
        """Every placeholder of the step."""
        return [found for text in self.texts for found in _placeholders(text)]

    @property
    def identity(self) -> dict[str, Any]:
        """The parts of the step that can change its result."""
        unset = {name for name in ("cpus", "gpus") if getattr(self, name) is None}
        unset |= {name for name in ("config", "without", "distributed") if not getattr(self, name)}
        unset |= {name for name in ("results", "select", "runs") if not getattr(self, name)}
        return self.model_dump(exclude={"timeout", "resume", "memory", *unset})

    def names(self, name: str) -> bool:
        """Return whether the step has a placeholder with this name."""
        return any(found.name == name for found in self.placeholders)


@lru_cache(maxsize=1024)
def _placeholders(text: str) -> tuple[Placeholder, ...]:
    return tuple(templates.placeholders(text))


def check_name(name: str) -> str:
    """Return a step's name, or raise `ValueError` if a placeholder could not refer to it."""
    if not re.fullmatch(r"[A-Za-z_][\w-]*", name):
        raise ValueError(
            "a step's name must start with a letter, and have only letters, digits, _ and -"
        )
    if name in (OUT, SEED, ARGS):
        raise ValueError(f"{{{name}}} has another meaning, so give the step another name")
    return name


def part_at(location: Location) -> str | None:
    """Return the key of a step, such as `run`, under which a place in a sweep file lies."""
    inner = {"command": location[1:], "steps": location[2:]}.get(str(location[0]))
    return (inner[0] if isinstance(inner[0], str) else "run") if inner else None


def _word(value: Any) -> Any:
    """Return a YAML value as text."""
    return label(value) if isinstance(value, int | float) else _quoted(value)


def _quoted(value: Any) -> Any:
    """Return a YAML value with its placeholders. YAML reads an unquoted `{out}` as a mapping."""
    if isinstance(value, list):
        return list(map(_quoted, value))
    if not isinstance(value, dict):
        return value
    if list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    return {key: _quoted(item) for key, item in value.items()}
