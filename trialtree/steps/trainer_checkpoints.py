"""Finds the files of Trainer's checkpoints that a finished trial can do without."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePosixPath

from trialtree.core.trainable import STEPS_HANDLER
from trialtree.errors import DamageError
from trialtree.store.records import SweepRecord, TrialRecord
from trialtree.store.store import Store
from trialtree.values import codec
from trialtree.values.folder import Folder

_STATE = re.compile(r"(.*/)?checkpoint-(\d+)/trainer_state\.json")
_FOR_RESUMING = re.compile(r"(optimizer(\.pt|\.bin|_\d+/.*)|global_step\d+/.*_states\.pt)")
_WEIGHTS = re.compile(r"((adapter_)?model|pytorch_model)[\w-]*\.(safetensors|bin)")


def spare_blobs(store: Store, sweep: SweepRecord, trial: TrialRecord) -> set[str]:
    """Return the blobs that a trial holds only as the weights or state of unneeded checkpoints.

    Each run's last checkpoint stays whole, and its best keeps its weights. So do all of them if
    the sweep file names a checkpoint, or takes its scores from one with `select`.
    """
    if not trial.model or trial.model["handler"] != STEPS_HANDLER:
        return set()
    settings = json.dumps([sweep.spec.get("steps"), sweep.spec.get("command"), trial.config])
    keeps_weights = '"select":' in settings or "checkpoint-" in settings
    spare, needed = set[str](), set[str]()
    for folder in codec.decode(trial.model["value"], dict[str, Folder], store.blob).values():
        unneeded = _unneeded(folder, keeps_weights)
        for name in folder.names:
            (spare if name in unneeded else needed).add(folder.blob(name).name)
    return spare - needed


def collected(store: Store, folder: Folder) -> set[str]:
    """Return the files of a step's folder that `gc` has deleted."""
    names = (name for name in folder.names if "checkpoint-" in name)
    return {name for name in names if store.was_collected(folder.blob(name).name)}


def _unneeded(folder: Folder, keeps_weights: bool) -> set[str]:
    runs: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for state in filter(None, map(_STATE.fullmatch, folder.names)):
        runs[state[1]].append((int(state[2]), state[0].rpartition("/")[0]))
    found = set()
    for *earlier, (_, last) in map(sorted, runs.values()):
        with suppress(DamageError, ValueError):  # Then the best one is unknown, and all stay.
            state_of_last = json.loads(folder.read(f"{last}/trainer_state.json"))
            best = PurePosixPath(state_of_last.get("best_model_checkpoint") or "").name
            for _, checkpoint in earlier:
                has_model = keeps_weights or PurePosixPath(checkpoint).name == best
                for name in (name for name in folder.names if name.startswith(f"{checkpoint}/")):
                    file = name.removeprefix(f"{checkpoint}/")
                    is_weights = _WEIGHTS.fullmatch(file) or "model_states" in file
                    if (not has_model) if is_weights else _FOR_RESUMING.fullmatch(file):
                        found.add(name)
    return found
