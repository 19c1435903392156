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
    """The loop that runs the experiments."""

    kind: Fixed[Literal["tree", "ratchet"]] = "tree"
    max_cycles: Raisable[int] = Field(20, ge=0)
    max_depth: int = Field(2, ge=1)
    parallel: int = Field(2, ge=1)
    merge_threshold: Fixed[Percent] = Field(0, ge=0)
    insights: bool = True
    rivals: bool = True  # at a stall, code gives some of the budget to other designs than trunk's
    lessons: bool = True  # start from the lessons of the earlier studies that bear on this one
    lessons_from: Strings = []  # the user's other repositories, whose studies count too
    max_failures: int = Field(3, ge=1)  # infrastructure failures in a row that stop the study
    experiment_time: Seconds | None = None  # for one experiment's edits and dev evaluation together
    on_crash: Literal["discard", "retry", "stop"] = "discard"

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
    """The rule that decides what is merged."""

    kind: Literal["noise", "margin", "verdict"] = "noise"
    false_merge_rate: Share = Field(0.05, gt=0, lt=1)  # for the whole study
    carry: bool = True  # likely gains pile up on a working tip, until trunk can take them together
    review: Free[bool] = True  # a model reads each winner's diff, and may hold it for the user
    max_repeats: Free[int] = Field(8, ge=1)  # held-out runs of a candidate, and of each trunk
    # For verdicts: measurements of the baseline, and of each trunk.
    baseline_runs: int = Field(10, ge=10)
    round_runs: int = Field(5, ge=1)  # for verdicts: measurements of a candidate in one round


class Limits(Section):
    """What one node may spend on models."""

    cost: Raisable[Dollars | None] = Field(None, gt=0)  # dollars
    tokens: Raisable[Count | None] = Field(None, gt=0)

    @property
    def max_dollars(self) -> float | None:
        """Return the limit in dollars, or None if there is none."""
        return self.cost


class Stage(Section):
    """A short run that a node must survive before the full one."""

    timeout: Seconds
    params: dict[str, Scalar] = {}  # each reaches the evaluation as ARBOR_<NAME>
    tolerance: Percent = Field(10, ge=0)  # percent behind trunk at which a node stops


class BudgetSettings(Section):
    """What a study may spend, and when it has done enough."""

    cost: Raisable[DollarLimit | None] = None
    # It holds where `cost` isn't set. Profiles and tasks set this, so they never lift the user's.
    default_cost: DollarLimit = 50.0
    tokens: Raisable[Count | None] = Field(None, gt=0)
    time: Raisable[Seconds] = 48 * 3600
    # Seconds kept back to finish. The default comes from the baseline's timing.
    reserve: Duration | None = Field(None, ge=0)
    target: float | None = None
    node: Limits = Limits()
    stages: Fixed[dict[Literal["smoke", "pilot", "full"], Stage]] = {}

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
    """What happens when experiments stop finding gains."""

    enabled: bool = True
    min_experiments: int = Field(0, ge=0)
    warn_after: int = Field(3, ge=1)
    force_after: int = Field(5, ge=1)
    stop_after: int | None = Field(None, ge=1)  # default: only a long stall, late in the study
    parent_exhaustion_count: int = Field(3, ge=1)


Ports = Annotated[list[Annotated[int, Field(ge=1, le=65535)]], BeforeValidator(as_list)]


class SandboxSettings(Section):
    """What commands may read, write and reach."""

    mode: Literal["auto", "required", "off"] = "auto"
    backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    network: bool = True
    writable: Strings = []
    # Let through although closed by default: paths in the home folder or /tmp, and sockets.
    readable: Strings = []
    ports: Ports = []  # services on this machine that commands may reach
    deny: Strings = []  # paths, or `localhost:PORT`
    deny_packages: Strings = []  # installed Python packages that hold answers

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
    address: str | None = None  # of Ray's head; default: the cluster that this machine is part of
    resources: dict[str, Annotated[float, Field(gt=0)]] = {}  # that each job asks of Ray
    gpus_per_slot: int | None = Field(None, ge=1)  # default: an equal share of the visible GPUs
    long_job_seconds: Seconds = 600  # an executor's command that asks for more goes to the cluster
    sbatch: dict[str, bool | int | str] = {}  # options for every job, without their dashes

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
    """The study's branches and worktrees."""

    base_branch: str | None = None  # default: the remote's default branch, main or master
    allow_non_base_branch: bool = False
    branch_prefix: Fixed[str] = "research"
    trunk_branch: Fixed[str | None] = None  # default: <branch_prefix>/<run>/trunk
    workspace_dir: Fixed[str | None] = None  # where worktrees go; default: the study's folder
    dvc_stub: bool = True  # an empty .dvc/ in the checkout, so that plain `dvc exp show` works


class HooksSettings(Section):
    """The paths of the user's scripts."""

    on_workspace_setup: str | None = None
    after_executor: str | None = None
    on_finalize: str | None = None


class UiSettings(Section):
    """When a study asks or tells the user something."""

    mode: Literal["auto", "direction", "review", "collaborative"] = "auto"
    answer_timeout: Seconds = 1800
    unanswered: Literal["stop", "approve", "skip", "wait"] = "stop"
    web_port: int | None = Field(None, ge=0, le=65535)  # serve the live page during the study
    notify_on_merge: bool = False


class Config(Section):
    """Every setting of a study."""

    task: Fixed[Task] = Task()
    ideas: Free[Strings] = []
    notify: Free[Strings] = []  # Apprise addresses, which hold tokens
    tracker: Free[Literal["none", "mlflow", "wandb"]] = "none"
    seed: Fixed[int] = Field(0, ge=0)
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
