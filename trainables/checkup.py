"""What `trialtree doctor` says of data, models and Java. It downloads nothing."""

from collections.abc import Iterator

from trainables.common import pretrained
from trainables.commongen import corpus
from trainables.commongen.metrics import java, toolkit
from trainables.data import files, tasks
from trialtree import Setup

MODELS = (
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "facebook/bart-base",
    "facebook/bart-large",
)


def checkup(setup: Setup) -> Iterator[tuple[str, str, str]]:
    """For each need: its name, what was found, and how to mend it if something lacks."""
    there = {name: tasks.present(name, setup) for name in tasks.NAMES}
    there["commongen"] = not files.missing(corpus.FILES.values(), setup)
    fetch = (
        "`trialtree data TASK` names the files to put there."
        if setup.data_dir
        else "A sweep downloads what it needs, and so does `trialtree data TASK`."
    )
    yield "data", f"{files.folder(setup)} {_holds(there)}", "" if all(there.values()) else fetch

    cached = {name: pretrained.cached(name) is not None for name in MODELS}
    fetch = "A sweep downloads its model. Offline, set config.model to a folder that holds it."
    yield "models", f"The cache {_holds(cached)}", "" if all(cached.values()) else fetch

    if release := java.release():
        yield "java", f"Java {release}", ""
    else:
        yield "java", "None runs", "METEOR and SPICE need it: apt install default-jre-headless"
    tools = toolkit.detect(setup)
    yield "metrics", f"CommonGen's {', '.join(tools.ready)} can run", " ".join(tools.notes)


def _holds(there: dict[str, bool]) -> str:
    names = {verb: [n for n in there if there[n] == (verb == "has")] for verb in ("has", "lacks")}
    return "; ".join(f"{verb} {', '.join(some)}" for verb, some in names.items() if some)
