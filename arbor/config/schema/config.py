"""Defines the whole config of a study, and its smaller sections."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from arbor.config.schema import agents
from arbor.config.schema.section import (
    Fixed,
    Free,
    Raisable,
    Scalar,
    Section,
    Strings,
    as_list,
    without_nulls,
)
from arbor.config.schema.task import Task
from arbor.config.schema.typed import Count, DollarLimit, Dollars, Duration, Percent, Seconds, Share

_RATCHET_DEFAULTS = {"parallel": 1, "max_depth": 1, "experiment_time": 1800, "rivals": False}
_VERDICT_DEFAULTS = {"parallel": 1, "rivals": False}
_RAY_ADDRESS = re.compile(r"auto|(ray://)?([\w.-]+|\[[\dA-Fa-f:]+\]):\d{1,5}")
_RESERVED_SBATCH_OPTIONS = {"job-name", "output", "error", "export"}


class CoordinatorSettings(Section):
    """The loop that starts the experiments."""

    kind: Fixed[Literal["tree", "ratchet"]] = "tree"
    """`tree` explores a tree of hypotheses. [`ratchet`](loops.md#the-ratchet) tries one change at a
    time on the best code so far."""
    max_cycles: Raisable[int] = Field(20, ge=0)
    """The most experiments that the study runs. Failures and retries count too."""
    max_depth: int = Field(2, ge=1)
    """How many levels the tree of hypotheses may have. The ratchet has 1."""
    parallel: int = Field(2, ge=1)
    """How many experiments run at once. The ratchet and `gate=verdict` run 1."""
    merge_threshold: Fixed[Percent] = Field(0, ge=0)
    """The smallest gain that is worth merging, in percent of trunk's score."""
    insights: bool = True
    """Whether what each experiment taught is passed up the tree, and shown to the model."""
    rivals: bool = True
    """Whether a study that has stalled spends some experiments on [other
    designs](search.md#rival-lines) than trunk's. It is off by default for the ratchet and
    `gate=verdict`."""
    lessons: bool = True
    """Whether the model is given the [lessons of related earlier studies](next-study.md#memory)."""
    lessons_from: Strings = []
    """The paths of your other repositories whose studies also supply lessons. You can set it only
    in `~/.arbor/config.yaml` or on the command line."""
    max_failures: int = Field(3, ge=1)
    """The study stops after this many failures in a row. A failure is an executor that couldn't
    work or reached its limit without an edit, or a plan with no usable idea."""
    experiment_time: Seconds | None = None
    """The time limit for one experiment's edits and dev evaluation together. The ratchet's default
    is 30 minutes."""
    on_crash: Literal["discard", "retry", "stop"] = "discard"
    """What happens when an experiment gives no score. `discard` goes on, `retry` tries it once
    more, and `stop` stops the study for you to look."""

    @model_validator(mode="before")
    @classmethod
    def _apply_ratchet_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("kind") != "ratchet":
            return data
        return _RATCHET_DEFAULTS | without_nulls(data)

    @field_validator("lessons_from")
    @classmethod
    def _check_repositories(cls, paths: list[str]) -> list[str]:
        if not all(path.startswith(("/", "~/")) for path in paths):
            raise ValueError("each repository's path should start with / or ~/")
        return paths

    @model_validator(mode="after")
    def _check_ratchet(self) -> Self:
        if self.kind == "ratchet" and (self.parallel != 1 or self.max_depth != 1):
            raise ValueError(
                "the ratchet has no tree and one slot; set parallel and max_depth to 1"
            )
        return self


class GateSettings(Section):
    """The gate is the rule that decides which changes are merged."""

    kind: Literal["noise", "margin", "verdict"] = "noise"
    """`noise` uses [a statistical test](gate.md#the-noise-rule) that allows for chance. `margin`
    compares one run of each side. [`verdict`](loops.md#the-verdict-loop) compares with a fixed band
    around trunk's score."""
    false_merge_rate: Share = Field(0.05, gt=0, lt=1)
    """The accepted chance that a study merges anything when none of its changes really helps."""
    carry: bool = True
    """Whether later experiments [build on gains](gate.md#carrying) that are likely but too small to
    prove, until they can be proven together. With `false`, each change must be proven alone."""
    review: Free[bool] = True
    """Whether a model [reads each winner's diff](gate.md#the-reviewer) for signs of cheating. It
    can hold a node for you to approve."""
    max_repeats: Free[int] = Field(8, ge=1)
    """The most held-out runs of each side in one comparison. More runs can prove smaller gains in a
    noisy score."""
    baseline_runs: int = Field(10, ge=10)
    """For `gate=verdict`: how many times the baseline and each new trunk are measured. The least is
    10."""
    round_runs: int = Field(5, ge=1)
    """For `gate=verdict`: how many times a change is measured in one round."""


class Limits(Section):
    """What one node may spend on model calls."""

    cost: Raisable[Dollars | None] = Field(None, gt=0)
    """The limit in dollars for one node."""
    tokens: Raisable[Count | None] = Field(None, gt=0)
    """The limit in tokens for one node."""

    @property
    def max_dollars(self) -> float | None:
        """Return the limit in dollars, or None if there is none."""
        return self.cost


class Stage(Section):
    """One length of run on dev. NAME is `smoke`, `pilot` or `full`, and they run in that order."""

    timeout: Seconds
    """The time limit for this run. `smoke: 30s` is short for `smoke: {timeout: 30s}`."""
    params: dict[str, Scalar] = {}
    """Values that tell your evaluation to do less. It gets `{steps: 100}` as `ARBOR_STEPS=100`."""
    tolerance: Percent = Field(10, ge=0)
    """A node ends here if it is more than this many percent behind trunk on the same short run. It
    has no effect on `full`."""


class BudgetSettings(Section):
    """What a study may spend, and when it has done enough."""

    cost: Raisable[DollarLimit | None] = None
    """The study's limit in dollars, or `unlimited`. If you set a number, Arbor must [know the price
    of every model](models.md#cost-and-limits). By default `budget.default_cost` applies."""
    default_cost: DollarLimit = 50.0
    """The limit in dollars when `budget.cost` is unset. It covers only spending whose price is
    known. Profiles and tasks set this key, so they never override your own limit."""
    tokens: Raisable[Count | None] = Field(None, gt=0)
    """The study's limit in tokens, over all model calls."""
    time: Raisable[Seconds] = 48 * 3600
    """The study's time limit."""
    reserve: Duration | None = Field(None, ge=0)
    """The part of `budget.time` that is kept back to score the experiments under way. By default it
    is 5% or six of the baseline's slowest runs, whichever is longer, but at most half."""
    target: float | None = None
    """The study ends once trunk reaches this score on the test split, or on dev if there is no test
    split."""
    node: Limits = Limits()
    stages: Fixed[dict[Literal["smoke", "pilot", "full"], Stage]] = {}
    """Short `smoke` and `pilot` runs on dev that a node must pass before its `full` run."""

    @field_validator("stages", mode="before")
    @classmethod
    def _expand_lone_timeouts(cls, stages: Any) -> Any:
        """Read `smoke: 30` as `smoke: {timeout: 30}`."""
        if not isinstance(stages, dict):
            return stages
        expanded = {}
        for name, stage in stages.items():
            expanded[name] = stage if isinstance(stage, dict | Stage) else {"timeout": stage}
        return expanded

    @property
    def max_dollars(self) -> float | None:
        """Return the limit on all spending whose price is known, or None if there is none."""
        limit = self.cost or self.default_cost
        return None if limit == "unlimited" else limit

    @property
    def needs_prices(self) -> bool:
        """Return whether the user set a limit in dollars, which no spending may escape."""
        return self.cost not in (None, "unlimited")


class ConvergenceSettings(Section):
    """What happens when a study stalls. A miss is an experiment that isn't merged or carried."""

    enabled: bool = True
    """Whether Arbor [reacts to a stall](search.md#at-a-stall) as the keys below say."""
    min_experiments: int = Field(0, ge=0)
    """Arbor doesn't react until this many experiments have finished."""
    warn_after: int = Field(3, ge=1)
    """After this many misses in a row, the strategist is warned."""
    force_after: int = Field(5, ge=1)
    """After this many misses in a row, the strategist must change direction."""
    stop_after: int | None = Field(None, ge=1)
    """After this many misses in a row, the study ends. By default it uses its whole budget."""
    parent_exhaustion_count: int = Field(3, ge=1)
    """Once this many of a node's children have lost, it gets no new ones until something is
    merged."""


Ports = Annotated[list[Annotated[int, Field(ge=1, le=65535)]], BeforeValidator(as_list)]


class SandboxSettings(Section):
    """What the model's commands and your evaluations may read, write and connect to."""

    mode: Literal["auto", "required", "off"] = "auto"
    """`auto` uses [a sandbox](sandbox.md) where one works, and elsewhere refuses to run code that a
    model wrote. `required` refuses to run anything without one. `off` uses none."""
    backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    """Which sandbox to use: `bubblewrap` or `landlock`. `auto` takes bubblewrap if it works."""
    network: bool = True
    """Whether commands may use the network."""
    writable: Strings = []
    """Folders outside their checkout that commands may write to. Parallel runs share them."""
    readable: Strings = []
    """Paths in [your home folder](sandbox.md#the-home-folder) or `/tmp` that commands may read, and
    Unix sockets that they may use. Most of these are closed by default."""
    ports: Ports = []
    """The ports of [services on this machine](sandbox.md#services-on-this-machine) that commands
    may connect to."""
    deny: Strings = []
    """Further paths that no command may read, or ports as `localhost:PORT`."""
    deny_packages: Strings = []
    """Installed Python packages that no command may read, because they hold the answers."""

    @model_validator(mode="before")
    @classmethod
    def _expand_lone_mode(cls, data: Any) -> Any:
        return {"mode": data} if isinstance(data, str | bool) else data

    @field_validator("mode", mode="before")
    @classmethod
    def _read_false_as_off(cls, mode: Any) -> Any:
        """Take False for `off`, which is how YAML 1.1 reads that word."""
        return "off" if mode is False else mode

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        if self.ports and not self.network:
            raise ValueError(
                "with network=false no port can be reached. Remove ports, or turn the network on"
            )
        return self


class ComputeSettings(Section):
    """Where evaluations run."""

    kind: Literal["local", "slurm", "ray"] = "local"
    """`local` runs them on this machine. `slurm` and `ray` run them on [a cluster](clusters.md)."""
    address: str | None = None
    """The address of Ray's head node: `HOST:6379`, or `ray://HOST:10001` from outside the cluster.
    By default Arbor uses the cluster that this machine belongs to."""
    resources: dict[str, Annotated[float, Field(gt=0)]] = {}
    """What each job asks Ray for apart from GPUs, as in `{CPU: 8, memory: 32e9}`. By default it
    asks for one CPU."""
    gpus_per_slot: int | None = Field(None, ge=1)
    """How many GPUs each running experiment gets. By default they share this machine's GPUs
    equally. Under Ray the default is one, if the cluster has any."""
    long_job_seconds: Seconds = 600
    """An executor's command runs on the cluster if it asks for a longer timeout than this."""
    sbatch: dict[str, bool | int | str] = {}
    """Options for every Slurm job, without their dashes, as in `{partition: gpu, mem: 32G}`."""

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        if not _RAY_ADDRESS.fullmatch(address):
            raise ValueError(
                "should be HOST:6379 on a machine of the cluster, or ray://HOST:10001 on any "
                "other. The dashboard's http:// address doesn't serve"
            )
        return address

    @field_validator("resources")
    @classmethod
    def _check_resources(cls, resources: dict[str, float]) -> dict[str, float]:
        if "GPU" in resources:
            raise ValueError("ask for GPUs with compute.gpus_per_slot")
        return resources

    @model_validator(mode="after")
    def _check_sbatch_options(self) -> Self:
        if self.sbatch and self.kind != "slurm":
            raise ValueError("sbatch options need compute=slurm")
        names = {name.replace("_", "-") for name in self.sbatch}
        reserved = names & _RESERVED_SBATCH_OPTIONS
        if reserved:
            raise ValueError(f"Arbor sets sbatch's {min(reserved)} itself")
        if any("\n" in f"{name}{value}" for name, value in self.sbatch.items()):
            raise ValueError("an sbatch option is one line")
        return self


class GitSettings(Section):
    """The study's branches and checkouts."""

    base_branch: str | None = None
    """The branch that you must be on to start a study. By default it is the remote's default
    branch, `main` or `master`."""
    allow_non_base_branch: bool = False
    """Whether a study may start from any branch."""
    branch_prefix: Fixed[str] = "research"
    """The first part of the name of each branch that the study makes."""
    trunk_branch: Fixed[str | None] = None
    """The branch into which winners are merged. By default it is `PREFIX/RUN/trunk`, where RUN is
    the study's name."""
    workspace_dir: Fixed[str | None] = None
    """The folder for the study's working checkouts. By default they are in the study's own
    folder."""
    dvc_stub: bool = True
    """Whether Arbor puts an empty `.dvc/` folder in your checkout, so that `dvc exp show` works
    there."""


class HooksSettings(Section):
    """The paths of scripts to run during a study. `$WORKSPACE_DIR` is the folder to work in."""

    on_workspace_setup: str | None = None
    """Runs in your checkout before the baseline is measured, outside the sandbox."""
    after_executor: str | None = None
    """Runs in a node's checkout after the executor's edits, inside the sandbox. If it fails, Arbor
    notes that and goes on."""
    on_finalize: str | None = None
    """Runs in your checkout when the study has ended, outside the sandbox. It [is given the
    result](watching.md#notifications)."""


class UiSettings(Section):
    """When a study asks or tells you something."""

    mode: Literal["auto", "direction", "review", "collaborative"] = "auto"
    """`auto` asks nothing. `direction` asks where the next ideas should go, `review` asks you to
    approve each experiment, and `collaborative` asks both."""
    answer_timeout: Seconds = 1800
    """How long the study waits for your answer."""
    unanswered: Literal["stop", "approve", "skip", "wait"] = "stop"
    """What the study does if you don't answer in time: `stop`, `approve` the experiment, `skip` it,
    or `wait` on."""
    web_port: int | None = Field(None, ge=0, le=65535)
    """The port on which to serve the study's live page while it runs. `0` picks a free one."""
    notify_on_merge: bool = False
    """Whether the addresses in `notify` are also told of each merge."""


class Config(Section):
    """Every setting of a study."""

    task: Fixed[Task] = Task()
    ideas: Free[Strings] = []
    """Your own hypotheses, in words. Arbor tries them first, in this order."""
    notify: Free[Strings] = []
    """Apprise addresses that [are told](watching.md#notifications) when the study ends or needs
    you. They can hold tokens, so Arbor never stores them."""
    tracker: Free[Literal["none", "mlflow", "wandb"]] = "none"
    """The [experiment tracker](trackers.md) that gets a run for each node: `mlflow`, `wandb` or
    `none`."""
    seed: Fixed[int] = Field(0, ge=0)
    """The study's random seed. Each evaluation's `$ARBOR_SEED` is derived from it."""
    coordinator: Free[CoordinatorSettings] = CoordinatorSettings()
    strategist: Free[agents.StrategistSettings] = agents.StrategistSettings()
    executor: Free[agents.ExecutorSettings] = agents.ExecutorSettings()
    gate: Fixed[GateSettings] = GateSettings()
    budget: Free[BudgetSettings] = BudgetSettings()
    convergence: Free[ConvergenceSettings] = ConvergenceSettings()
    llm: Free[agents.LlmSettings] = agents.LlmSettings()
    context: Free[agents.ContextSettings] = agents.ContextSettings()
    prompts: Free[agents.PromptsSettings] = agents.PromptsSettings()
    skills: Free[agents.SkillsSettings] = agents.SkillsSettings()
    scout: Free[agents.ScoutSettings] = agents.ScoutSettings()
    sandbox: Free[SandboxSettings] = SandboxSettings()
    compute: Free[ComputeSettings] = ComputeSettings()
    git: Free[GitSettings] = GitSettings()
    hooks: Free[HooksSettings] = HooksSettings()
    ui: Free[UiSettings] = UiSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_verdict_defaults(cls, data: Any) -> Any:
        """Give the coordinator one slot and no rivals, since verdicts come one at a time."""
        if not isinstance(data, dict):
            return data
        gate = data.get("gate")
        coordinator = data.get("coordinator") or {}
        has_verdicts = isinstance(gate, dict) and gate.get("kind") == "verdict"
        if not has_verdicts or not isinstance(coordinator, dict):
            return data
        return data | {"coordinator": _VERDICT_DEFAULTS | coordinator}

    @model_validator(mode="after")
    def _check_verdict_settings(self) -> Self:
        if self.gate.kind == "verdict" and self.coordinator.parallel != 1:
            raise ValueError("gate=verdict judges one change at a time. Set coordinator.parallel=1")
        if self.task.eval.manual and (self.gate.kind != "verdict" or self.budget.stages):
            raise ValueError("task.eval.manual needs gate=verdict, and no budget.stages")
        return self

    @property
    def is_timing(self) -> bool:
        """Return whether the gate runs a candidate and trunk in turns."""
        return self.task.eval.exclusive and self.gate.kind == "noise"

    @property
    def carries(self) -> bool:
        """Return whether likely gains pile up on a tip until they are proven together."""
        return self.gate.carry and self.gate.kind == "noise"

    @property
    def reviews(self) -> bool:
        """Return whether a model reads each winner's diff."""
        return self.gate.review and bool(self.llm.model or self.llm.coordinator_model)

    @property
    def is_sequential(self) -> bool:
        """Return whether experiments run one at a time, each as a row of results.tsv."""
        return self.coordinator.kind == "ratchet" or self.gate.kind == "verdict"

    def without_secrets(self) -> dict[str, Any]:
        """Return the settings as plain data that is safe to store and print."""
        return self.model_dump(mode="json", exclude={"llm": {"api_key"}, "notify": True})
