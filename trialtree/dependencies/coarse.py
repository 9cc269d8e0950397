"""The inputs of work that was not observed, which err on the side of counting too much."""

from collections.abc import Iterable

from trialtree.dependencies.inputs import Checker
from trialtree.dependencies.recording import named_by


def inputs(checker: Checker, texts: Iterable[str]) -> dict[str, str]:
    """Return the project's folder and the paths that the texts name, with their current values."""
    locations = checker.locations
    project = f"folder {locations.name(locations.roots['project'])}"
    words = [word for text in texts for word in (text, text.partition("=")[2])]
    return {project: checker.value(project)} | named_by(words, checker)
