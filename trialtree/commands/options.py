"""The types of the fields that several requests share, with their options' names and help."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

HOME = Path(".trialtree")
CATALOG = "trainables.catalog"
Strings = tuple[str, ...]
Format = Literal["md", "tex", "csv", "html"]

Name = Annotated[
    str,
    Argument(
        metavar="NAME_OR_FILE",
        help="The name of a shipped sweep (see `trialtree list`) or the path of a sweep file. "
        "NAME@last or NAME@VERSION means a stored sweep, with the code that it ran with.",
    ),
]
StoredName = Annotated[
    str,
    Argument(
        metavar="NAME[@VERSION]",
        help="The name or file of a sweep that has run. Without a version (see `trialtree "
        "versions`), this is the version that ran last.",
    ),
]
Profile = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The size to run the sweep at: demo (a tiny model on synthetic data), small (real "
        "data on a CPU) or paper (full size, on GPUs). Default: paper if there is a GPU, "
        "otherwise demo.",
    ),
]
StoredProfile = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The profile that the sweep ran with. Default: the one that ran last."
    ),
]
NewFolder = Annotated[
    Path, Option(metavar="DIR", help="The folder to write, which must be new or empty.")
]
Home = Annotated[
    Path,
    Option(
        envvar="TRIALTREE_HOME",
        metavar="DIR",
        help="The folder for trialtree's files: the store, MLflow's database, logs and downloads.",
    ),
]
StoreUri = Annotated[
    str | None,
    Option(
        envvar="TRIALTREE_STORE",
        metavar="DIR_OR_URI",
        help="The folder or s3:// URI where results are stored. Default: store/ in the home "
        "folder (see --home).",
    ),
]
DataDir = Annotated[
    Path | None,
    Option(
        envvar="TRIALTREE_DATA_DIR",
        metavar="DIR",
        help="Read the data sets from this folder instead of downloading them.",
    ),
]
Set = Annotated[
    Strings,
    Option(
        "--set",
        metavar="KEY=YAML",
        help="Override a key of the sweep file, as in --set 'seeds=[1, 2]' or --set "
        "config.epochs=3. Takes precedence over the profile. Can be repeated.",
    ),
]
Only = Annotated[
    Strings,
    Option(
        metavar="AXIS=A,B",
        help="Select only the trials with these values of an axis (variant, seed or a key of "
        "the grid), as in --only seed=1,2. Can be repeated.",
    ),
]
TrackingUri = Annotated[
    str | None,
    Option(
        envvar="MLFLOW_TRACKING_URI",
        metavar="URI",
        help="The MLflow server or database that tracks the runs. Default: an SQLite database "
        "in the home folder (see --home).",
    ),
]
Catalog = Annotated[
    str,
    Option(
        metavar="MODULE", help="The Python module that defines the tasks, their data and metrics."
    ),
]
TaskFile = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A sweep file that declares your own tasks under config.tasks. --profile and --set "
        "apply to this file.",
    ),
]
Tolerance = Annotated[
    float,
    Option(
        min=0,
        metavar="X",
        help="How far a number from a GPU may differ, relative to its size, or to 1 if it is "
        "smaller. Results from a CPU must be equal.",
    ),
]
Json = Annotated[
    bool, Option("--json", help="Print the result as one JSON object on standard output.")
]
