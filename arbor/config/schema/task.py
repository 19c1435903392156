"""Defines the task: what to improve, how to measure it, and which files are off limits."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from arbor.config.schema.section import Free, Scalar, Section, Strings
from arbor.config.schema.typed import Seconds

Split = Literal["dev", "test", "final"]

_DIRECTIONS = {"max": "maximize", "maximise": "maximize", "min": "minimize", "minimise": "minimize"}


def _is_inside_repository(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def _parse_direction(value: Any) -> Any:
    word = str(value).strip().lower()
    return _DIRECTIONS.get(word, word)


def _parse_amount(value: Any) -> Any:
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(%?)\s*", str(value))
    if not match:
        raise ValueError(
            "should be a number in the metric's own units, or a percentage such as 10%"
        )
    number, percent_sign = match.groups()
    return f"{number}%" if percent_sign else float(number)


Direction = Annotated[Literal["maximize", "minimize"], BeforeValidator(_parse_direction)]
Amount = Annotated[float | str, BeforeValidator(_parse_amount)]


def in_units(amount: float | str, of: float) -> float:
    """Return an amount in the metric's own units. A percentage is taken of `of`."""
    if isinstance(amount, str):
        return abs(of) * float(amount.removesuffix("%")) / 100
    return amount


class Metric(Section):
    """The number that a study improves."""

    name: str = "score"
    direction: Direction = "maximize"
    exact: bool = False  # the score is no sample, so examples bring no luck
    # The score is a time or a speed. By default it is if it has such a unit, or runs alone.
    timing: bool | None = None
    tolerance: Amount = 0.0  # how far below its best it may fall, for a gain in another objective
    regex: str | None = None  # for log formats: its first group is the score
    where: str | None = None  # picks one of several reports, by a text on its line or above it
    # The baseline's report may give the direction under this key.
    lower_is_better_key: str | None = None
    stop_key: str | None = None  # the study ends when trunk's report has this key true

    @property
    def sign(self) -> int:
        """Return 1 if higher is better, and -1 if lower is."""
        return 1 if self.direction == "maximize" else -1

    @field_validator("regex")
    @classmethod
    def _check_regex(cls, value: str) -> str:
        try:
            groups = re.compile(value).groups
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if not groups:
            raise ValueError("needs a group around the score, as in 'loss=(\\S+)'")
        return value


class DvcStage(Section):
    """A stage of the repository's own `dvc.yaml`, used as an evaluation."""

    stage: str
    metrics: str | None = None  # default: the stage's one metrics file


class Eval(Section):
    """The commands that measure a commit."""

    dev: str | DvcStage | None = None
    test: str | DvcStage | None = None
    final: str | DvcStage | None = None
    # Runs once for a commit and a seed, with nothing held out, and serves every split.
    train: str | None = None
    produce: str | None = None
    # A share's sample size, where the evaluator gives no per_example. With "fresh", each seed
    # draws new examples, so that repeats cover their luck too.
    examples: int | Literal["fresh"] | None = None
    # All that reaches the scorer, which then runs in a checkout of the user's own commit.
    outputs: Strings = []
    keep: Free[Strings] = []  # what dev runs leave that is worth keeping with the node
    # The metric that gives a run's own cost in dollars, which counts against the budget.
    cost: Free[str | None] = None
    timeout: Free[Seconds] = 3600
    stall_timeout: Free[Seconds | None] = None  # give up after this long without output
    retries: Free[int] = Field(0, ge=0)
    exclusive: Free[bool] = False  # measure alone, for metrics that are timings
    manual: bool = False  # a person measures, and enters the values

    @field_validator("examples", mode="before")
    @classmethod
    def _check_examples(cls, value: Any) -> Any:
        word = str(value).strip().lower().removesuffix(".0")
        if value is None or word == "fresh":
            return value and word
        if not word.isdecimal() or int(word) < 2:
            raise ValueError("should be the number of examples, at least 2, or `fresh`")
        return int(word)

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if self.manual and (self.dev or self.test or self.final or self.produce):
            raise ValueError("with manual, a person measures; remove dev, test, final and produce")
        if self.train and (self.manual or "{split}" in self.train):
            raise ValueError(
                "train serves every split, so it takes no {split}, and no person can measure it"
            )
        if self.outputs and (self.manual or self.uses_dvc_stages):
            raise ValueError(
                "outputs go to a scorer that is a command, not to a person or a DVC stage"
            )
        if not all(_is_inside_repository(name) for name in [*self.outputs, *self.keep]):
            raise ValueError("outputs and keep name files or folders inside the repository")
        return self

    @property
    def uses_dvc_stages(self) -> bool:
        """Return whether a stage of the repository's own `dvc.yaml` scores any split."""
        return any(isinstance(command, DvcStage) for command in (self.dev, self.test, self.final))

    @property
    def has_fresh_examples(self) -> bool:
        return self.examples == "fresh"

    @property
    def sample_size(self) -> int | None:
        """Return the number of examples of which the score is a share, if that is set."""
        return self.examples if isinstance(self.examples, int) else None

    def command(self, split: Split) -> str | DvcStage | None:
        """Return the command or DVC stage that scores a split."""
        return {"dev": self.dev, "test": self.test, "final": self.final}[split]


class Guard(Section):
    """Bounds on another metric, which a winner must respect."""

    min: float | None = None
    max: float | None = None
    worse_by: Amount | None = None  # than the baseline
    direction: Direction | None = None  # which way is better, for worse_by

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None and self.worse_by is None:
            raise ValueError("give min or max, or worse_by")
        if self.direction and self.worse_by is None:
            raise ValueError("direction is for worse_by")
        return self


class Task(Section):
    """What to improve, how to measure it, and which files are off limits."""

    goal: Free[str] = ""
    folder: str = ""  # where commands start, from the top of the repository
    metric: Metric = Metric()
    eval: Eval = Eval()
    protected: Strings = []
    editable: Strings = []
    data: Strings | None = None
    artifacts: Strings = []
    hidden: Strings = []
    labels: Strings = []
    answers: Strings = []  # readable by every split's scoring command, and by nothing else
    # What `prepare` cuts the splits from, which no command may read. `$NAME` is expanded.
    sources: Free[Strings] = []
    dismissed: Free[Strings] = []  # the audit's suspicions that the user has looked into
    required_outputs: Strings = []
    # Shown to the executor as the format of the required output.
    sample_output: Free[str | None] = None
    picture: Free[str | None] = None  # an SVG or PNG file that the scorer draws, for the report
    records: Free[dict[str, float]] = {}  # published scores by their source, for the report
    objectives: dict[str, Direction] = {}  # further metrics worth improving
    exact_objectives: Strings = []  # those that are no sample of examples: a size, or a time
    guards: dict[str, Guard] = {}
    env: Free[Strings] = []  # variables let through although they look like secrets
    vars: dict[str, str] = {}  # variables set for every command
    # Makes the ignored inputs: in the user's checkout, outside the sandbox.
    prepare: Free[str | None] = None
    setup: str | None = None  # installs dependencies: in every worktree, inside the sandbox
    max_file_mb: Free[float] = Field(10, gt=0)  # larger files stay out of git
    # By group, and then by dotted key of the params file: the values to choose from.
    space: Free[dict[str, dict[str, list[Scalar]]]] = {}
    params_file: Free[str] = "params.yaml"

    # For tasks that ship with Arbor.
    example: Free[str | None] = None  # the folder of examples/ to copy into arbor-work/
    description: Free[str] = ""
    needs: Free[str] = ""  # in words, for `arbor tasks`
    requires: Free[Strings] = []  # Python modules of the `examples` extra

    @field_validator("folder")
    @classmethod
    def _check_folder(cls, name: str) -> str:
        if PurePosixPath(name).parts and not _is_inside_repository(name):
            raise ValueError("should be a folder inside the repository")
        return "/".join(PurePosixPath(name).parts)

    @field_validator("picture")
    @classmethod
    def _check_picture(cls, name: str) -> str:
        if not (_is_inside_repository(name) and name.endswith((".svg", ".png"))):
            raise ValueError("should be an .svg or .png file inside the repository")
        return name

    @field_validator("space", mode="before")
    @classmethod
    def _expand_lone_keys(cls, space: Any) -> Any:
        """Read `lr: [1, 2]` as a group of that name with one key."""
        if not isinstance(space, dict):
            return space
        groups = {}
        for name, group in space.items():
            groups[name] = {name: group} if isinstance(group, list) else group
        return groups

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        if self.metric.name in self.objectives:
            raise ValueError(
                f"objectives are further metrics, and {self.metric.name} is the main one"
            )
        if self.metric.exact and self.eval.examples:
            raise ValueError("an exact score is no sample. Remove metric.exact or eval.examples")
        for name in self.exact_objectives:
            if name not in self.objectives:
                raise ValueError(f"exact_objectives names {name}, which is not in objectives")
        if self.eval.manual and self.objectives:
            raise ValueError("a person enters one number, so there can be no objectives")
        return self

    def direction_of(self, name: str) -> str | None:
        """Return which way a metric is better, or None if no setting says."""
        guard = self.guards.get(name)
        if guard and guard.direction:
            return guard.direction
        if name in self.objectives:
            return self.objectives[name]
        if name == self.metric.name:
            return self.metric.direction
        if guard and guard.min is not None and guard.max is None:
            return "maximize"
        if guard and guard.max is not None and guard.min is None:
            return "minimize"
        return None

    @property
    def uses_dvc_stages(self) -> bool:
        """Return whether a stage of the repository's own `dvc.yaml` scores any split."""
        return self.eval.uses_dvc_stages

    def outputs(self, split: Split) -> list[str]:
        """Return the paths that pass from the candidate to the scorer, for one split."""
        return [str(PurePosixPath(name.replace("{split}", split))) for name in self.eval.outputs]

    @property
    def gate_split(self) -> Split:
        """Return the split on which merges are decided."""
        return "test" if self.eval.test else "dev"
