"""Detection of the metrics that can run on this machine, and of what the others need."""

from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from trainables.commongen.metrics import java
from trainables.data import files
from trialtree import Setup

_RELEASE = "stanford-corenlp-full-2015-12-09"
CORENLP = [
    files.DataFile(
        f"corenlp/{jar}",
        f"https://nlp.stanford.edu/software/{_RELEASE}.zip",
        member=f"{_RELEASE}/{jar}",
    )
    for jar in ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
]

_GET_JAVA = "Java (`apt install default-jre-headless`)"
_GET_CORENLP = "CoreNLP 3.6.0 (`trialtree data corenlp`)"
_GET_SPACY_MODEL = "spaCy's en_core_web_sm (`python -m spacy download en_core_web_sm`)"


@dataclass(frozen=True)
class Toolkit:
    """The metrics that can run on this machine, and notes on those that cannot."""

    ready: dict[str, str]
    """Each metric that can run, with the version or folder (if any) that affects its result."""
    notes: tuple[str, ...]
    """One line for each metric that cannot run, saying what to install."""


def detect(setup: Setup) -> Toolkit:
    """Look for Java, CoreNLP and spaCy's model, and return which metrics can run."""
    has_java, corenlp, lemmatiser = java.release() is not None, find_corenlp(setup), _lemmatiser()
    needs = {
        "meteor": {_GET_JAVA: has_java},
        "spice": {_GET_JAVA: has_java, _GET_CORENLP: corenlp is not None},
        "coverage": {_GET_SPACY_MODEL: lemmatiser is not None},
    }
    tools = {"spice": str(corenlp), "coverage": f"en_core_web_sm {lemmatiser}"}
    ready, notes = dict.fromkeys(["rouge", "bleu", "cider"], ""), []
    for metric, parts in needs.items():
        absent = [part for part, present in parts.items() if not present]
        if absent:
            notes.append(f"{metric} is missing: it needs {' and '.join(absent)}.")
        else:
            ready[metric] = tools.get(metric, "")
    return Toolkit(ready, tuple(notes))


def find_corenlp(setup: Setup) -> Path | None:
    """Return the folder that has both CoreNLP jars, or None if there is none.

    The data folder is searched first, then the home's downloads, then pycocoevalcap's files.
    """
    folders = [
        files.folder(setup) / "corenlp",
        files.folder(replace(setup, data_dir=None)) / "corenlp",
        java.coco_folder("spice") / "lib",
    ]
    for folder in folders:
        if all((folder / Path(file.path).name).is_file() for file in CORENLP):
            return folder.resolve()
    return None


def _lemmatiser() -> str | None:
    try:
        return metadata.version("en_core_web_sm")
    except metadata.PackageNotFoundError:
        return None
