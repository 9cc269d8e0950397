"""The request of each command, and the answer that every command gives.

A request declares its command's interface. The class's docstring is the command's help, each field
is an argument or an option, and a field's docstring is its help. A flag that is true by default
has the option `--no-NAME`, and its docstring says what that option does.
"""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, dataclass_transform

from pydantic import TypeAdapter
from typer import Argument, Option

from trialtree.commands import options as o
from trialtree.commands.options import CATALOG, HOME, Strings
from trialtree.report.document import Report
from trialtree.store.store import Store

REQUESTS: dict[str, type["Request"]] = {}
"""The request of each command, by the command's name, in the order of `--help`."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a command has found, or the error that ended it."""

    data: dict[str, Any] | None = None
    """The object that `--json` prints."""
    text: str = ""
    """The lines that are printed without `--json`."""
    document: Report | str = ""
    """A report to print instead, or the content of a file. Both are always written as UTF-8."""
    remarks: str = ""
    """The lines that follow on standard error."""
    status: int = 0
    """The exit status."""
    error: str | None = None
    """Why the command could not be carried out. The status is then 2 if the input was bad."""
    is_logged: bool = False
    """Whether the remarks and the error have been printed already, as part of a job's log."""

    def to_json(self) -> str:
        """Return the answer as JSON text, without the data of pictures, which is not printed."""
        return json.dumps(asdict(self), default=lambda picture: "")

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Reverse `to_json`."""
        return TypeAdapter(cls).validate_python(json.loads(text))


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Request:
    """The base class of the requests. Each subclass is a frozen dataclass."""

    command: ClassVar[str]
    """The name of the command."""
    function: ClassVar[str]
    """The function that answers the request, as `MODULE:NAME` within `commands`."""
    if TYPE_CHECKING:  # A field of each command that has `--json`.
        as_json: bool = False
    else:
        as_json = False

    def __init_subclass__(cls, command: str = "", function: str = "") -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        if command:
            cls.command, cls.function, REQUESTS[command] = command, function, cls

    def to_json(self) -> str:
        """Return the command's name and the fields as JSON text."""
        return json.dumps({"command": self.command, **vars(self)}, default=os.fspath)

    @staticmethod
    def from_json(text: str) -> "Request":
        """Reverse `to_json`."""
        given = json.loads(text)
        return TypeAdapter(REQUESTS[given.pop("command")]).validate_python(given)


class StoreRequest(Request):
    """A request that uses a store, and so may be meant for a cluster."""

    if TYPE_CHECKING:  # Each subclass declares them, at their place in its `--help`.
        home: Path = HOME
        store: str | None = None

    def open_store(self, *, create: bool = False) -> Store:
        """Open the store that the request names, or else the one in its home."""
        return Store(self.store or self.home.expanduser().resolve() / "store", create=create)


class SweepChoice(StoreRequest):
    """A sweep to plan, and the trials of it that are wanted."""

    name: o.Name
    profile: o.Profile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    data_dir: o.DataDir = None
    settings: o.Set = ()
    only: o.Only = ()
    share: bool = True
    """Make each trial compute all its stages itself, instead of sharing those that it has in
    common with other trials."""
    code: Annotated[str | None, Option(metavar="REV")] = None
    """Use the files of this git revision, without touching the working tree. Files that git does
    not track come from the working tree."""

    @staticmethod
    def within(request: Request) -> "SweepChoice":
        """Return the choice that another request makes with its fields of the same names."""
        names = {field.name for field in fields(SweepChoice)}
        return SweepChoice(**{key: value for key, value in vars(request).items() if key in names})


class CostedChoice(SweepChoice):
    """A sweep whose cost is estimated."""

    smoke: bool = False
    """First run a few shortened trials, to catch errors early and to time each kind of stage for
    the plan. Their results are discarded."""
    price: Annotated[float | None, Option(envvar="TRIALTREE_PRICE", metavar="AMOUNT")] = None
    """The price of one GPU-hour, for the plan's cost estimate. If the sweep uses no GPU, the price
    of one hour of the machine."""


class RunRequest(StoreRequest):
    """A request that runs trials."""

    max_time: Annotated[str | None, Option(metavar="DURATION")] = None
    """Stop after this much time, such as 45m or 1h30m. Run the same command again to resume."""
    max_gpu_hours: Annotated[float | None, Option(metavar="HOURS")] = None
    """Stop after using this many GPU-hours, including the time that workers spend starting or
    idle. Run the same command again to resume."""
    checkpoint_every: Annotated[str, Option(metavar="DURATION")] = "5m"
    """How often a long stage saves a checkpoint that it can resume from."""
    tracking_uri: o.TrackingUri = None
    as_json: o.Json = False
    debug: bool = False
    """Run one trial at a time in this process, without Ray. print and breakpoint() use the
    terminal, and a failure opens the debugger. The results are stored as usual."""
    stage_timeout: Annotated[str | None, Option(metavar="DURATION")] = None
    """End any stage that runs for longer than this and fail its trials, unless the stage has a
    time-out of its own."""


class InitRequest(Request, command="init", function="starting:init"):
    """Write a sweep file for your script, or convert a W&B sweep.

    The script is read, and is neither run nor changed. Use this in the folder from which you
    usually run the script. Whatever needs your attention is printed, and is also noted at the top
    of the new file.
    """

    source: Annotated[Path, Argument(metavar="SCRIPT_OR_SWEEP")]
    """A training script, a program's config file, or a W&B sweep."""
    config: Annotated[Path | None, Option(metavar="FILE")] = None
    """The script's own YAML, JSON or TOML config file."""
    output: Annotated[Path | None, Option(metavar="FILE")] = None
    """The file to write, which must not exist. Default: train.yaml for train.py, and
    sweep_trialtree.yaml for sweep.yaml."""
    as_json: o.Json = False


class SweepRequest(RunRequest, CostedChoice, command="sweep", function="sweep:sweep"):
    """Run a sweep, and print its table of results.

    This first shows the plan, then runs only the work that is not in the store yet. Run the same
    command again to resume a stopped sweep or to retry its failed trials.

    \b
    Exit status:
      0    All trials ended without an error.
      1    A trial failed, or the store could not be used.
      2    The input was invalid.
      3    --max-time, --max-gpu-hours or the end of a SLURM job stopped the sweep.
      130  Ctrl-C, SIGTERM or SIGHUP stopped the sweep.
    """

    rerun: Annotated[Strings, Option(metavar="STAGE")] = ()
    """Compute this stage again for the selected trials, and whatever then gets other arguments.
    The earlier results are kept as a version. Can be repeated."""
    keep_going: bool = False
    """Run every trial, even if the first ones all fail alike."""


class PlanRequest(CostedChoice, command="plan", function="sweep:plan"):
    """Show what a sweep would run, and estimate its cost.

    The plan counts the trials and stages that are not in the store yet, and gives lower and upper
    bounds on their time, GPU-hours, disk space and price. To find the stages, it calls the
    trainable twice for each unfinished trial, with placeholders for their results. No stage runs
    unless you give --smoke.
    """

    as_json: o.Json = False


class CompareRequest(RunRequest, command="compare", function="compare.command:compare"):
    """Judge whether your edit has helped, against a git revision.

    This screens the working tree with one run, and tests a promising edit on fresh seeds. The
    verdict is better, worse, no_gain, identical or undecided, and the exit status is 0 for each.
    Over all the edits of a sweep, at most 5% of the `better` verdicts are expected to be false.
    """

    name: Annotated[str, Argument(metavar="FILE")]
    """The sweep file. Its first variant is judged, unless --only names another."""
    against: Annotated[str | None, Option(metavar="REV")] = None
    """The git revision to compare with. Default: HEAD."""
    metric: Annotated[str | None, Option(metavar="NAME")] = None
    """The validation metric to judge by. Default: that of the search, or the table's first."""
    history: bool = False
    """List the earlier tries with their diffs, and plot them. Nothing runs."""
    final: bool = False
    """Test the working tree against the series' first version, once, on test data."""
    profile: o.Profile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    data_dir: o.DataDir = None
    settings: o.Set = ()
    only: o.Only = ()


class ReportRequest(StoreRequest, command="report", function="report:report"):
    """Print the tables and statistical tests of stored sweeps.

    The report also gives a verdict on each claim in the sweep file. It is built from the store
    alone, so no trial runs.
    """

    name: Annotated[str, Argument(metavar="NAME_OR_FILE")]
    """The name or file of a sweep that has run. With a file, the report uses the table, claims and
    figures that the file declares now."""
    others: Annotated[Strings, Argument(metavar="[OTHERS]...")] = ()
    """Further sweeps, whose variants join the first one's table, tests and claims."""
    imports: Annotated[tuple[Path, ...], Option("--import", metavar="FILE.csv")] = ()
    """Add results made elsewhere. The file has a row for each run, and the columns variant, seed,
    each axis of the grid and the metrics. Can be repeated."""
    format: o.Format | None = None
    """The format of the report. Default: the suffix of --output, or md, or csv for the tables of
    trials and curves."""
    output: Annotated[Path | None, Option(metavar="FILE")] = None
    """Write the report to this file, with any figures beside it, instead of printing it."""
    force: bool = False
    """Replace the file of --output even if it is not an unedited report."""
    table: Annotated[str | None, Option(metavar="KIND_OR_TITLE")] = None
    r"""Write only this table: results, tuning, differences, claims, seeds, effects, bootstrap,
    trials, curves or a title. In LaTeX, it is then a file for \input."""
    caption: Annotated[str | None, Option(metavar="TEXT")] = None
    """The caption of --table. Default: the table's title."""
    label: Annotated[str | None, Option(metavar="KEY")] = None
    """The LaTeX label of --table. Default: tab:SWEEP-TABLE."""
    metrics: Annotated[str | None, Option(metavar="A,B")] = None
    """The metrics to show in the table. * is a wildcard, as in 'test/*'."""
    rows: Annotated[str | None, Option(metavar="A,B")] = None
    """The axes that form the table's rows: variant, metric, seed or keys of the grid."""
    columns: Annotated[str | None, Option(metavar="A,B")] = None
    """The axes that form the table's columns, as for --rows."""
    effects: bool = False
    """Add main effects and interactions. A grid in which two axes vary always gets them."""
    bootstrap: bool = False
    """Add intervals from a paired bootstrap over test items and seeds. It needs stored predictions
    and, unless the trainable is a shipped one, --scorer."""
    scorer: Annotated[str | None, Option(metavar="MODULE:FUNCTION")] = None
    """The metric for --bootstrap. It is called as function(predictions, references), and returns a
    number, or a number for each prediction."""
    draws: Annotated[int | None, Option(min=100, max=100_000, metavar="N")] = None
    """The draws of --bootstrap. Default: 1000."""
    only: o.Only = ()
    settings: Annotated[Strings, Option("--set", metavar="KEY=YAML")] = ()
    """Override the sweep file's description, table, claims or figures, as in --set
    table.reference=acm. Can be repeated."""
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    mlflow_url: Annotated[str | None, Option(metavar="URL")] = None
    """The MLflow server that the links in an HTML report point to. Default: the server that
    tracked the sweep, or the one that `trialtree ui` started last."""
    as_json: o.Json = False


class StatusRequest(StoreRequest, command="status", function="status:status"):
    """Show the progress and failures of stored sweeps.

    For each sweep, this counts the trials by status, lists the stages that are running, and gives
    the cause and the traceback of each failure.
    """

    name: Annotated[str | None, Argument(metavar="NAME_OR_FILE")] = None
    """The name or file of a sweep that has run. Default: all stored sweeps."""
    profile: Annotated[str | None, Option(metavar="NAME")] = None
    """Show only sweeps that ran with this profile. Default: all profiles, or for a named sweep the
    one that ran last."""
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class DoctorRequest(StoreRequest, command="doctor", function="doctor:doctor"):
    """Check the set-up, and suggest a fix for each problem.

    This checks the devices, the store, MLflow, and what the tasks need, such as data and models.
    The exit status is 1 if any check fails.
    """

    name: Annotated[str | None, Argument(metavar="NAME_OR_FILE")] = None
    """A shipped sweep or a sweep file whose data and models to fetch and check too."""
    profile: o.Profile = None
    settings: o.Set = ()
    home: o.Home = HOME
    store: o.StoreUri = None
    data_dir: o.DataDir = None
    tracking_uri: o.TrackingUri = None
    catalog: o.Catalog = CATALOG
    as_json: o.Json = False


class GcRequest(StoreRequest, command="gc", function="gc:gc"):
    """Free disk space by deleting intermediate weights.

    This lists what it would delete, then asks for confirmation. Scores, predictions and final
    models are kept, unless --models or --results names their sweep. It refuses to run while a
    sweep is using the store.
    """

    models: Annotated[Strings, Option(metavar="SWEEP")] = ()
    """Also delete the final models of this sweep, given by name or id. Can be repeated."""
    results: Annotated[Strings, Option(metavar="SWEEP")] = ()
    """Delete this sweep from the store entirely, with its scores, predictions and models. Can be
    repeated."""
    unfinished: bool = False
    """Also delete the checkpoints and weights that stopped or failed sweeps would resume from."""
    yes: bool = False
    """Delete without asking for confirmation."""
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class LogsRequest(StoreRequest, command="logs", function="logs:logs"):
    """Print what a sweep's stages have printed.

    This works while the sweep runs, and includes every attempt and rank. A stage that several
    trials share is shown once.
    """

    name: o.StoredName
    only: o.Only = ()
    stage: Annotated[str | None, Option(metavar="NAME")] = None
    """Show only this stage, given by its name or its label. `trainable` is what a trial prints
    outside its stages."""
    follow: Annotated[bool, Option("--follow", "-f")] = False
    """Keep printing until the sweep stops running."""
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None


class ScoreRequest(Request, command="score", function="tasks:score"):
    """Score a file of predictions with a task's metrics.

    The predictions may come from any system.
    """

    task: Annotated[str, Argument()]
    """The task to score. `trialtree data` lists the tasks."""
    predictions: Annotated[Path, Option(metavar="FILE")]
    """A text file with one prediction per line, in the order of the split's examples."""
    split: Annotated[str, Option(metavar="valid|test")] = "test"
    """The split that the predictions are for."""
    sweep: o.TaskFile = None
    profile: o.Profile = None
    settings: o.Set = ()
    home: o.Home = HOME
    data_dir: o.DataDir = None
    catalog: o.Catalog = CATALOG
    as_json: o.Json = False


class DataRequest(Request, command="data", function="tasks:data"):
    """Download, check and preview the data of tasks.

    This shows the size of each split and the first examples. With neither a task nor --sweep, it
    lists the available tasks.
    """

    tasks: Annotated[Strings, Argument()] = ()
    """The tasks to show. Default: the tasks that --sweep declares."""
    sweep: o.TaskFile = None
    profile: o.Profile = None
    settings: o.Set = ()
    home: o.Home = HOME
    data_dir: o.DataDir = None
    catalog: o.Catalog = CATALOG
    as_json: o.Json = False


class SheetRequest(StoreRequest, command="sheet", function="tasks:sheet"):
    """Write a sweep's generated sentences as a rating sheet.

    The sheet is a CSV file for people to fill in. It is blind: it doesn't show which system wrote
    a sentence. The sweep must have finished, and you must give the same options that it ran with.
    """

    name: o.Name
    output: Annotated[Path, Option(metavar="FILE")]
    """The CSV file to write."""
    profile: o.Profile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    data_dir: o.DataDir = None
    settings: o.Set = ()
    only: o.Only = ()
    catalog: o.Catalog = CATALOG


class GenerateRequest(StoreRequest, command="generate", function="inference:generate"):
    """Run a trial's trained model on your own inputs.

    This prints one line of output for each input. If the sweep has several trials, select exactly
    one with --only.
    """

    name: o.StoredName
    texts: Annotated[Strings, Argument(metavar="[TEXT]...")] = ()
    """The inputs to run the model on."""
    input: Annotated[Path | None, Option(metavar="FILE")] = None
    """Read the inputs from this file, one per line, instead of from the arguments."""
    only: o.Only = ()
    task: Annotated[str | None, Option(metavar="NAME")] = None
    """The task to perform, if the model has learnt more than one."""
    question: Annotated[str | None, Option(metavar="TEXT")] = None
    """The question to ask about each input. Default: the task's own question."""
    device: Annotated[str, Option(metavar="NAME")] = "cpu"
    """The torch device to run the model on, such as cpu or cuda."""
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class ExportRequest(StoreRequest, command="export", function="inference:export"):
    """Save a trial's model in a folder that loads without trialtree.

    If the sweep has several trials, select exactly one with --only.
    """

    name: o.StoredName
    output: o.NewFolder
    only: o.Only = ()
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None


class RescoreRequest(StoreRequest, command="rescore", function="rescore:rescore"):
    """Score a sweep's stored predictions with a new metric.

    Only the store is needed: no model runs, and nothing is trained again.
    """

    name: o.StoredName
    metric: Annotated[str, Option(metavar="MODULE:FUNCTION")]
    """The function that computes the metric. It is called as function(predictions, references) for
    each task and split, and returns a number."""
    metric_name: Annotated[str | None, Option("--name", metavar="NAME")] = None
    """The name to report the metric under. Default: the function's name."""
    tasks: Annotated[Strings, Option("--task", metavar="NAME")] = ()
    """Score only this task. Can be repeated. Default: all."""
    save: bool = False
    """Add the scores to the stored trials, so that `trialtree report` can show them."""
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class VersionsRequest(StoreRequest, command="versions", function="history:versions"):
    """List the stored versions of a sweep.

    A new version starts when a run would replace or drop a finished trial, for example after you
    edit the code. Other commands accept a version as NAME@VERSION.
    """

    name: o.StoredName
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class SourceRequest(StoreRequest, command="source", function="history:source"):
    """Write out the code and settings that a stored sweep ran with.

    The folder gets the project's modules, the resolved sweep file, and a requirements.txt with the
    versions of the libraries.
    """

    name: o.StoredName
    output: o.NewFolder
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None


class VerifyRequest(StoreRequest, command="verify", function="verify:verify"):
    """Compute some stored stages again, and compare the results.

    Each stage runs in a new process, with the stored code and the files as they are now. The
    sample takes each kind of stage in turn. The stored results are left as they are.

    The exit status is 1 if any result differs.
    """

    name: o.StoredName
    profile: o.StoredProfile = None
    home: o.Home = HOME
    store: o.StoreUri = None
    data_dir: o.DataDir = None
    sample: Annotated[int, Option(min=1, metavar="N")] = 10
    """The number of stored stages to compute again."""
    tolerance: o.Tolerance = 1e-3
    seed: Annotated[int, Option(metavar="N")] = 0
    """The seed with which the sample is drawn."""
    debug: bool = False
    """Compute the stages in this process, without Ray."""
    as_json: o.Json = False


class KeepRequest(SweepChoice, command="keep", function="keep.command:keep"):
    """Keep stored results after a harmless edit or an upgrade.

    This first runs the cheapest outdated step or stage again. If its outputs differ, nothing is
    kept, and the exit status is 1. Trials whose settings have changed are never kept. The report's
    provenance says what had changed.
    """

    check: bool = True
    """Keep the results without running any step again."""
    tolerance: o.Tolerance = 1e-3
    debug: bool = False
    """Run the check without Ray."""
    as_json: o.Json = False


class MergeRequest(StoreRequest, command="merge", function="merge:merge"):
    """Add the results of another home, such as a co-author's.

    Trials of the same sweep join one table if they ran the same code on the same files. Otherwise
    they become a version of their own. None of your results is replaced.
    """

    other: Annotated[str, Argument(metavar="OTHER_HOME")]
    """The home folder to take results from, or its store's folder or s3:// URI."""
    home: o.Home = HOME
    store: o.StoreUri = None
    as_json: o.Json = False


class ListRequest(Request, command="list", function="starting:list_sweeps"):
    """List the sweeps that ship with trialtree."""

    as_json: o.Json = False


class UiRequest(StoreRequest, command="ui", function="serve_ui:ui"):
    """Browse the stored sweeps in MLflow's web UI.

    This starts a server on this machine, and first adds any stored runs that MLflow lacks. If a
    cluster is running, it connects to the MLflow server on the head node instead. Press Ctrl-C to
    stop.
    """

    home: o.Home = HOME
    store: o.StoreUri = None
    tracking_uri: o.TrackingUri = None
    port: Annotated[int, Option(min=1, max=65535)] = 5000
    """The port to serve the UI on, at 127.0.0.1."""
