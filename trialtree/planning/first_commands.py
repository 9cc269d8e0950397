"""The commands of a sweep's first trial, as the plan shows them."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial
from trialtree.planning.plan import Plan
from trialtree.planning.step_calls import StepCall, StepInputs
from trialtree.sweep_file import templates
from trialtree.values import codec


def first_commands(plan: Plan, trial: Trial | None = None) -> dict[str, str]:
    """Return each step's command in `trial`, or in the plan's first. Paths stay placeholders."""
    if not plan.sweep.spec.all_steps:
        return {}
    trial = trial or plan.trials[0]
    calls = codec.decode(trial.inputs, StepInputs, plan.blobs.__getitem__).calls
    return {call.name: _command(call, trial.axes["seed"]) for call in calls}


def _command(call: StepCall, seed: int) -> str:
    step = call.step
    values: dict[str, Any] = {found.key: found.text for found in step.placeholders}
    values |= call.values | {templates.SEED: seed}
    for found in step.config_files:
        values[found.key] = f"{{config:{templates.fill(found.detail, values)}}}"
    words = [f"{name}={_quoted(templates.fill(text, values))}" for name, text in step.env.items()]
    words += map(_quoted, templates.arguments(step.run, values, call.unnamed))
    in_file: Mapping[str, Any] = {}
    if any(found.style in ("json", templates.CONFIG) for found in step.placeholders):
        in_file = call.unnamed | templates.typed_fill(step.config, values)
    comment = f"  # The file gets {json.dumps(in_file, ensure_ascii=False)}" * bool(in_file)
    return " ".join(words) + comment


def _quoted(word: str) -> str:
    """Return a word as a shell needs it, except that a placeholder alone calls for no quotes."""
    word = without_password(word)
    bare = re.sub(r"\{[\w*/:.-]+\}", "x", word)
    return word if shlex.quote(bare) == bare else shlex.quote(word)
