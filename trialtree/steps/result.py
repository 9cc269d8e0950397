"""What a step stores, and the scores that are read from it."""

from typing import NotRequired, TypedDict

from trialtree.steps.private_folder import Changes, beside
from trialtree.steps.scoring import rules, sources
from trialtree.steps.scoring.result_files import Files
from trialtree.sweep_file.scoring_spec import Scoring
from trialtree.values.folder import Folder


class Result(TypedDict):
    """What a step stores. Nothing in it depends on how its scores are read."""

    folder: Folder
    logs: NotRequired[Folder]
    """What it printed and logged. A plan's sketch lacks it."""
    changes: NotRequired[Changes]
    """What it did to its working folder."""
    shown: list[str]
    """The files of the folder that are small enough to be artifacts of each trial."""
    refers_to: list[str]
    """The earlier steps whose paths the folder's files hold."""


def scores(result: Result, scoring: Scoring, sign: int) -> rules.Scores:
    """Return a step's scores. `sign` is 1 if the metric in `select` is better when higher.

    Raise `InputError` if a result file is unreadable, or if `scoring` names what does not exist.
    """
    return rules.score(sources.gather(_files(result), result["logs"], scoring), scoring, sign)


def all_files(result: Result) -> Folder:
    """Return the files in a step's `{out}`, and those that it wrote in its working folder."""
    changes = result.get("changes")
    return beside(result["folder"], changes["files"]) if changes else result["folder"]


def _files(result: Result) -> Files:
    folders = [*([result["changes"]["files"]] if "changes" in result else []), result["folder"]]
    return {name: folder.blob(name) for folder in folders for name in folder.names}
