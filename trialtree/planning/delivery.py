"""Checks that each setting reaches its script, by reading the script and its config file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from trialtree.core.trial import label
from trialtree.errors import InputError, suggest
from trialtree.planning.misspelling import meant_by
from trialtree.planning.scripts.interface import Option
from trialtree.planning.scripts.script import Script, script_of
from trialtree.planning.scripts.source import UNKNOWN
from trialtree.planning.step_calls import StepCall, leaves_out
from trialtree.sweep_file import templates
from trialtree.sweep_file.config_file import ConfigFile
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.templates import ARGS, MISSING, OUT, SEED
from trialtree.values.nested import strings

_FALSE = ("false", "0", "no", "off", "none")


class Delivery:
    """The scripts and config files of a sweep's steps. Each is read once."""

    def __init__(self, spec: SweepFile, folder: Path) -> None:
        self._spec, self._folder = spec, folder
        self._scripts: dict[tuple[str, ...], Script | None] = {}
        self._files: dict[str, ConfigFile] = {}

    def script(self, words: Sequence[str]) -> Script | None:
        """Return the script that a step's words run."""
        if (key := tuple(words)) not in self._scripts:
            self._scripts[key] = script_of(words, self._folder)
        return self._scripts[key]

    def file(self, name: str) -> ConfigFile:
        """Return the file of a `{config:FILE}`."""
        if name not in self._files:
            self._files[name] = ConfigFile(self._folder / Path(name).expanduser())
        return self._files[name]

    def check(self, calls: list[StepCall], settings: Mapping[str, Any]) -> None:
        """Raise `InputError` if a setting would not arrive, or would arrive as another value."""
        flat = dict(templates.flattened(settings))
        _check_values(calls, flat)
        receivers = [
            _Receiver(call, self.script(call.step.run), self._bases(call)) for call in calls
        ]
        base = dict(templates.flattened(self._spec.config))
        searched = [
            k for k in (self._spec.search.space if self._spec.search else ()) if k not in flat
        ]
        for key in (*flat, *searched):
            takers = [
                r
                for r in receivers
                if key in r.call.unnamed
                or (key in searched and r.styles and not leaves_out(r.call.step, key))
            ]
            if takers:
                _check_known(key, takers, [] if key in base else [*base])
        for position, receiver in enumerate(receivers):
            try:
                _check_shared(receiver, calls[:position], calls[position + 1 :])
                receiver.check(base)
            except InputError as error:
                raise InputError(f"step {receiver.call.name}: {error}") from None

    def _bases(self, call: StepCall) -> list[ConfigFile]:
        """Return a step's config files, apart from those that an earlier step has yet to write."""
        return [
            self.file(templates.fill(found.detail, call.values))
            for found in call.step.config_files
            if all(inner.key in call.values for inner in templates.placeholders(found.detail))
        ]


class _Receiver:
    """A step, with what is known of its script and config files."""

    def __init__(self, call: StepCall, script: Script | None, bases: list[ConfigFile]) -> None:
        self.call, self.script, self.bases = call, script, bases
        self.interface = script.interface if script else None
        self.styles = {found.style for found in call.step.placeholders if found.name == ARGS}
        self.file_keys = [key for base in bases for key in base.values()]

    def option(self, key: str) -> Option | None:
        """Return the script's option for a setting."""
        return self.interface.named(key) if self.interface else None

    def declares(self, key: str) -> bool:
        """Return whether the script has an option for a setting, or its file has the key."""
        key = key.lstrip("+~")
        in_file = any(
            f"{key}.".startswith(f"{k}.") or k.startswith(f"{key}.") for k in self.file_keys
        )
        return in_file or bool(self.option(key))

    def mentions(self, key: str) -> bool:
        """Return whether the script's code has each part of a setting's name."""
        return bool(self.script and all(map(self.script.mentions, key.lstrip("+~").split("."))))

    def cannot_take(self, key: str) -> bool:
        """Return whether it is certain that the script has no use for a setting of `{args}`."""
        if self.interface and self.interface.roots and key[0].isalpha():
            return re.split("[./@]", key)[0] not in self.interface.roots
        if not (self.script and self.interface) or self.interface.is_open or self.styles != {None}:
            return False
        # argparse accepts the start of a flag.
        flags = (flag for option in self.interface.options for flag in option.flags)
        is_start = any(flag.startswith(f"--{key}") for flag in flags)
        return not (
            is_start or self.declares(key) or (self.script.uses_wandb and self.mentions(key))
        )

    def own_flags(self, words: Sequence[str]) -> set[str]:
        """Return the names of the options that these words of the command set."""
        flags = [word.partition("=")[0] for word in words if re.match(r"-|[\w.+]+=", word)]
        options = [self.interface.flagged(flag) for flag in flags if self.interface]
        return {flag.lstrip("-+") for flag in flags} | {o.name for o in options if o}

    def check(self, base: Mapping[str, Any]) -> None:
        """Raise `InputError` if the script would miss or misread one of the step's settings."""
        call, script = self.call, self.script
        for file in self.bases:
            file.merged(call.unnamed | call.step.config)
        in_words = (found for word in call.step.run for found in templates.placeholders(word))
        is_given = call.unnamed and any(found.name == ARGS for found in in_words)
        if script and is_given and script.ignores_arguments:
            remedy = (
                'Pass them on with "$@"' if script.path.suffix == ".sh" else "Let it read them"
            )
            raise InputError(
                f"{script.path.name} never reads its arguments, so {next(iter(call.unnamed))} "
                f"would change nothing. {remedy}."
            )
        self._check_overridden()
        for key, value in call.unnamed.items() if None in self.styles else ():
            self._check_argument(key, value, base)
        self._check_named()

    def _check_overridden(self) -> None:
        """Of two values for one option the later counts, and a flag counts before a file."""
        step = self.call.step
        words = self.script.words if self.script else step.run[1:]
        start = next((i for i, word in enumerate(words) if word.startswith("{args")), 0)
        fixed = self.own_flags(words[start:]) | step.config.keys()
        for key in self.call.unnamed:
            option = self.option(key)
            if fixed & {key, option and option.name} and not (
                option and option.kind == "repeated"
            ):
                raise InputError(
                    f"the step gives {key} a value of its own, which would override the setting. "
                    f"Remove that value, or give the step `without: [{key}]`."
                )

    def _check_argument(self, key: str, value: Any, base: Mapping[str, Any]) -> None:
        """Check a setting that `{args}` passes as `--key=value`."""
        option = self.option(key)
        if value is None:
            default = option.written if option else UNKNOWN
            # A null that no variant or axis has set is the usual way to list an unused setting.
            if default is None or (default is UNKNOWN and base.get(key, UNKNOWN) is None):
                return
            shown = "" if default is UNKNOWN else f" of {default!r}"
            raise InputError(
                f"{key} is null, which {{args}} leaves out, so the script's default{shown} would "
                f"apply. Give the value that you mean, such as 0. To pass the word None, write "
                f"--{key}={{{key}}}. To get the default, set {key} only in the other variants."
            )
        if self.interface and self.interface.is_dotlist:
            raise InputError("the script takes key=value. Write {args:hydra} in place of {args}.")
        if not option:
            return
        if option.is_fixed and value != option.default:
            raise InputError(_cannot_change(option))
        is_right = f"--{key}" in option.flags and option.kind != "positional"
        if option.kind == "switch":
            is_right = option.on.endswith("=True") and str(value).lower() not in _FALSE
        elif option.kind != "value":
            is_right &= not isinstance(value, list)
        if not is_right:
            words = " ".join(option.words(key))
            if option.kind == "switch" and key.replace("-", "_") != option.name.replace("-", "_"):
                words = f"{{{key}:flag}}"
            raise InputError(
                f"{{args}} would pass --{key}={templates.as_text(value)}, which the script would "
                f"not read as {label(value)}. Add {words} to the command."
            )

    def _check_named(self) -> None:
        """Check the switches that the command names."""
        run, values = self.call.step.run, self.call.values
        for before, word in pairwise(run):
            for found in templates.placeholders(word):
                if (value := values.get(found.name, UNKNOWN)) is UNKNOWN or not self.interface:
                    continue
                if found.style == "flag":
                    option = self.option(found.name)
                    given = "".join(templates.arguments([word], values, {}))
                    is_wrong = _seen(option, found.name, given) not in (value, UNKNOWN)
                else:
                    option = self.interface.flagged(
                        word.partition("=")[0] if "=" in word else before
                    )
                    is_bool = option and option.on.endswith("=True")
                    is_wrong = bool(is_bool and str(value).lower() in _FALSE)
                if option and is_wrong:
                    right = " ".join(option.words(found.name))
                    raise InputError(
                        _cannot_change(option)
                        if option.is_fixed
                        else f"{found.name} is {label(value)}, but {word} would give the script "
                        f"the opposite. Write {right} instead."
                    )


def _seen(option: Option | None, key: str, word: str) -> Any:
    """Return the value that a switch of this very name has after a word, or after none."""
    if (
        not option
        or option.kind != "switch"
        or option.name.replace("-", "_") != key.replace("-", "_")
    ):
        return UNKNOWN
    return {option.on: True, option.off: False, "": option.default}.get(word, UNKNOWN)


def _cannot_change(option: Option) -> str:
    return (
        f"the script's {option.name} is {label(option.default)} with or without its flag, so no "
        "command can change it. Give it action=argparse.BooleanOptionalAction."
    )


def _check_values(calls: list[StepCall], flat: Mapping[str, Any]) -> None:
    """Refuse what `init` left for the user to fill in, and placeholders that stay unfilled."""
    for key, value in flat.items():
        if any(MISSING in text for text in strings(value)):
            raise InputError(f"{key} is still {MISSING}. Give it a value.")
        # YAML reads an unquoted `{out}` as a mapping.
        name, _, last = key.rpartition(".")
        name, text = (name, f"{{{last}}}") if value is None and name else (key, value)
        is_unnamed = any(key in call.unnamed for call in calls)
        if (
            is_unnamed
            and isinstance(text, str)
            and re.fullmatch(rf"\{{({OUT}|{SEED})\}}(/.*)?", text)
        ):
            raise InputError(
                f"{name}: placeholders are not filled in settings. Put {text} in the command or, "
                f"for {{config:FILE}}, write `{name}: '{text}'` under the step's own `config`."
            )
    for call in calls:
        if word := next((text for text in call.step.texts if MISSING in text), None):
            raise InputError(f"step {call.name}: replace {MISSING} in {word}.")


def _check_known(key: str, takers: list[_Receiver], other_settings: list[str]) -> None:
    """Refuse a setting that looks misspelt or misplaced, or that every script would ignore."""
    if any(taker.declares(key) for taker in takers):
        return
    options = [o.name for taker in takers if taker.interface for o in taker.interface.options]
    file_keys = [name for taker in takers for name in taker.file_keys]
    is_used = any(taker.mentions(key) and not taker.cannot_take(key) for taker in takers)
    if not is_used and (meant := meant_by(key, [*options, *file_keys, *other_settings])):
        remedy = "add it to the config file" if file_keys else f"pass it as --{key}={{{key}}}"
        raise InputError(
            f"the setting {key} looks like a misspelling of {meant}. If it is not, {remedy}."
        )
    if nested := [name for name in file_keys if name.endswith(f".{key}")]:
        raise InputError(
            f"the config file has no key {key}, but has {' and '.join(nested)}. Give the setting "
            f"its full name, or add {key} to the file."
        )
    if all(t.interface and t.interface.drops_unknown and t.cannot_take(key) for t in takers):
        raise InputError(
            f"the script has no option --{key}, and would ignore it. {suggest(key, options)}"
        )


def _check_shared(receiver: _Receiver, earlier: list[StepCall], later: list[StepCall]) -> None:
    """Refuse a setting that `{args}` loses because another step names it, unless that is said.

    Naming an early step's settings is how it comes to be shared. So those are in doubt only if
    this script has the same option, and a later step's unless this script lacks it.
    """
    step = receiver.call.step
    if not step.names(ARGS):
        return
    own = {*_keys(receiver.call), *receiver.own_flags(step.run), *step.config}
    for other in (*earlier, *later):
        for key in _keys(other):
            option = receiver.option(key)
            if own & {key, option and option.name} or leaves_out(step, key):
                continue
            if receiver.declares(key) or (other in later and not receiver.cannot_take(key)):
                words = " ".join((option or Option(f"--{key}")).words(key))
                remedy = f"add {words} to its command"
                if step.config_files:
                    remedy = f"write `{key}: '{{{key}}}'` under its `config`"
                raise InputError(
                    f"it would not get {key}, because step {other.name} names that setting. If it "
                    f"needs it too, {remedy}. If not, give the step `without: [{key}]`."
                )


def _keys(call: StepCall) -> Iterator[str]:
    return (key for key in call.values if key != templates.OWN_CONFIG)
