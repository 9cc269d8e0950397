"""The records that the store keeps of stages, trials and sweeps."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from trialtree.errors import Failure


class MetricPoint(NamedTuple):
    """One point of a metric's curve."""

    name: str
    step: int
    value: float
    time: float


class Workload(NamedTuple):
    """The amount of work in one call of a stage."""

    kind: str
    """A hash that is equal for calls that take the same time per unit of work."""
    work: float
    """The number of units of work, from the stage's sketch."""


@dataclass(frozen=True)
class StageRecord:
    """The committed result of one stage call."""

    stage: str
    """The stage's import path."""
    result: Any
    """The result, as `codec.encode` returns it."""
    blobs: dict[str, int]
    """The size in bytes of each blob in the result, by name."""
    points: list[MetricPoint]
    """The points that the stage logged."""
    seconds: float
    """The running time, including that of earlier attempts up to their last checkpoint."""
    setup_seconds: float = 0.0
    """The part of `seconds` that doesn't grow with the work."""
    load: Workload | None = None
    """The amount of work that the call did."""
    recipe: dict[str, str] = field(default_factory=dict)
    """A summary of what entered the key, so that a plan can explain a cache miss."""
    inputs: dict[str, str] | None = None
    """Digests of the files, variables and code that it used, or None if they were not recorded."""
    outputs: dict[str, str] = field(default_factory=dict)
    """Digests of the files that it wrote outside the store."""
    sources: str | None = None
    """The name of a blob with the modules and scripts that it found only when it ran."""
    randomness: str | None = None
    """`seeded` or `unseeded` if it drew random numbers, as in `TrialRecord.randomness`."""
    follows: list[str] = field(default_factory=list)
    """The keys of the results for earlier inputs, through which a lookup finds this one."""
    gpus: list[str] = field(default_factory=list)
    """The distinct models of the GPUs that it ran on."""
    mutated: list[str] = field(default_factory=list)
    """The arguments that it changed in place, if an earlier release stored it."""
    effects: dict[str, Any] = field(default_factory=dict)
    """What it changed besides returning a result, which each trial that uses it repeats."""
    observed: str = ""
    """How its inputs were found: `kernel` or `coarse`.

    It is empty if an earlier release wrote the record, which no sweep then reuses.
    """
    kept: list[str] = field(default_factory=list)
    """What had changed when `keep` took this result as valid. It is empty if it was computed."""


class Timing(NamedTuple):
    """The time and disk space that one stage call took."""

    key: str
    kind: str
    work: float
    seconds: float
    setup_seconds: float
    size: int
    """The size of the stored result in bytes."""
    smoke: bool
    """Whether the call was part of a smoke run."""

    def scaled_to(self, work: float) -> float:
        """Return the seconds for another amount of work. The set-up time stays the same."""
        growing = self.seconds - self.setup_seconds
        return self.setup_seconds + growing * (work / self.work if self.work else 1.0)


class StageUse(NamedTuple):
    """A trial's use of a stage: its label in the trial, its key and its recorded time."""

    label: str
    key: str
    seconds: float


@dataclass
class TrialRecord:
    """The outcome of one version of a trial."""

    axes: dict[str, Any]
    config: dict[str, Any]
    provenance: dict[str, str]
    """The commit, data hashes and library versions that the trial ran with."""
    status: Literal["finished", "failed", "pruned", "stopped"] = "failed"
    """How the trial ended. `stopped` is never stored: a trial stopped by a limit has no record."""
    error: str | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    points: list[MetricPoint] = field(default_factory=list)
    stages: list[StageUse] = field(default_factory=list)
    artifacts: dict[str, str] = field(default_factory=dict)
    """The blob name of each artifact, by file name."""
    trained: str = ""
    """A hash of everything that the trial's `group` stages returned."""
    model: dict[str, Any] | None = None
    """The model from `keep_model`: its `handler`, its encoded `value` and its `blobs` by name."""
    randomness: dict[str, str] = field(default_factory=dict)
    """Each stage that drew random numbers, by its label in `stages`.

    The value is `unseeded` if the stage drew from a generator that it had not seeded, and
    otherwise `seeded`.
    """
    inputs: dict[str, str] | None = None
    """Digests of the files, variables and code that the trial used.

    It is None if they were not recorded. A key that starts with `unrecorded ` means that the
    trial used a stage whose inputs were not recorded.
    """
    sources: list[str] = field(default_factory=list)
    """The names of blobs with the modules and scripts that were found only when they ran."""
    gpus: list[str] = field(default_factory=list)
    """The distinct models of the GPUs that its stages ran on."""
    mutated: dict[str, list[str]] = field(default_factory=dict)
    """The arguments that stages changed in place, by the stage's name."""
    outputs: dict[str, list[str]] = field(default_factory=dict)
    """The files that stages wrote outside the store, by the stage's key."""
    observed: str = ""
    """How its inputs were found, as in `StageRecord.observed`."""
    kept: list[str] = field(default_factory=list)
    """What had changed when `keep` took its result, or that of one of its stages, as valid."""
    failure: Failure | None = None
    """The parts of `error`, if they are known."""

    def fail(self, failure: Failure) -> None:
        """Record why the trial has failed."""
        self.failure, self.error = failure, str(failure)

    @property
    def cause(self) -> str:
        """The error in one line, or "" if there is none."""
        return (self.failure or Failure(self.error or "")).cause


class TrialRef(NamedTuple):
    """A sweep's reference to a trial. The trial's record is in the store once it has ended."""

    id: str
    version: str
    axes: dict[str, Any]
    run_id: str | None = None
    """The id of the trial's MLflow run."""


class Look(NamedTuple):
    """The trials whose results one command showed for the first time."""

    time: float
    rounds: tuple[int, ...]
    """The number of seeds after each of the command's rounds. It is empty for listed seeds."""
    trials: list[str]
    """Each trial's id, with a digest of its scores."""


@dataclass
class SweepRecord:
    """Everything that is needed to read a sweep without its file or its code."""

    id: str
    name: str
    profile: str
    share: bool
    """Whether trials shared their stages. It is False with `--no-share`."""
    spec: dict[str, Any]
    """The sweep file, with its profile and each `--set` applied."""
    folder: str
    """The folder against which the sweep's relative paths were resolved."""
    command: list[str]
    """The arguments of the last command that ran the sweep."""
    notes: list[str]
    """The caveats that are shown under the table."""
    provenance: dict[str, str]
    """The commit, data hashes and library versions."""
    resources: dict[str, Any]
    """The size and device of a worker group."""
    code: str
    """The fingerprint of the trainable's code."""
    source: str
    """The name of a JSON blob that holds the `path` and `text` of each project module."""
    libraries: dict[str, str]
    """The version of every library that was installed."""
    trials: list[TrialRef]
    total: int
    """The expected number of trials. It exceeds `len(trials)` while a search has points left."""
    time: float
    """When the record was last saved, in seconds since the epoch."""
    text: str = ""
    """The text that the sweep printed at its end."""
    files: dict[str, str] = field(default_factory=dict)
    """The blob name of each artifact of the parent MLflow run, by file name."""
    mlflow: dict[str, str] = field(default_factory=dict)
    """MLflow's `uri`, without a password, and the ids of the `experiment` and `parent` run."""
    version: int = 0
    """The version number among the sweeps with this name, counting from 1.

    A run that would drop a finished trial from `trials` starts the next version.
    """
    looks: list[Look] = field(default_factory=list)
    """The looks of the commands before the last one, in this version and the earlier ones."""
    user: str = ""
    """The Unix id of the user who ran it in another's store. It is empty for the store's owner."""


Verdict = Literal["better", "worse", "no_gain", "identical", "undecided"]


@dataclass(frozen=True)
class Cost:
    """What judging an edit has computed."""

    runs: int = 0
    stages: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.runs + other.runs, self.stages + other.stages, self.seconds + other.seconds
        )


@dataclass
class Try:
    """One edit that `compare` has judged, or has begun to."""

    series: str
    """The id of the series, which depends only on the sweep's name and its user."""
    sweep: str
    against: str
    """The commit of the old side."""
    diff: str
    is_final: bool = False
    """Whether it is the series' one test on test data."""
    sweep_ids: list[str] = field(default_factory=list)
    """The sweep ids of both sides' trials, which no sweep's record lists."""
    number: int = 0
    """Its place in the series, counting from 1."""
    time: float = 0.0
    metric: str = ""
    sign: int = 1
    """1 if the metric is better when higher, and -1 if when lower."""
    seed: int = 0
    """The seed with which it was screened."""
    old: str = ""
    new: str = ""
    """Hashes of what the two sides computed at that seed, by which the edit is known again."""
    seeds: list[int] = field(default_factory=list)
    """The fresh seeds that are set aside for it, if it was promising."""
    level: float = 0.0
    """The p-value below which it is `better`."""
    differences: list[float] = field(default_factory=list)
    """The gain at each of `seeds` that has run."""
    verdict: Verdict | None = None
    """It is None while seeds remain to be run."""
    reason: str = ""
    score: float | None = None
    """The new side's mean score."""
    effect: float | None = None
    """The new side's score minus the old side's."""
    interval: list[float] | None = None
    cost: Cost = Cost()
    run_id: str | None = None
