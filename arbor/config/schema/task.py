"""The task: what to improve, how to measure it, and which files are off limits."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from arbor.config.schema.section import Free, Scalar, Section, Strings
from arbor.config.schema.typed import Seconds

Split = Literal["dev", "test", "final"]

_HIGHER_IS_BETTER = re.compile(
    r"(?i)(^|[\W_])(acc(uracy)?|auc|auroc|f1|r2|recall|precision|bleu|rouge\w*|map|ndcg|score|reward|pass(ed|es)?"
    r"|correct|success|coverage|throughput|speed(up)?|qps|fps|per_s(ec(ond)?)?)($|[\W_\d])"
)
_DIRECTIONS = {"max": "maximize", "maximise": "maximize", "min": "minimize", "minimise": "minimize"}


def _is_inside(name: str) -> bool:
    return (
        bool((path := PurePosixPath(name)).parts)
        and not path.is_absolute()
        and ".." not in path.parts
    )


def _spelled_out(value: Any) -> Any:
    word = str(value).strip().lower()
    return _DIRECTIONS.get(word, word)


def _amount(value: Any) -> Any:
    if not (found := re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(%?)\s*", str(value))):
        raise ValueError(
            "should be a number in the metric's own units, or a percentage such as 10%"
        )
    return f"{found[1]}%" if found[2] else float(found[1])


Direction = Annotated[Literal["maximize", "minimize"], BeforeValidator(_spelled_out)]
Amount = Annotated[float | str, BeforeValidator(_amount)]


def in_units(amount: float | str, of: float) -> float:
    return abs(of) * float(amount.removesuffix("%")) / 100 if isinstance(amount, str) else amount


class Metric(Section):
    name: str = "score"
    direction: Direction = "maximize"
    exact: bool = False  # the score is no sample, so any gain is proven
    tolerance: Amount = 0.0  # how far below its best it may fall, for a gain in another objective
    regex: str | None = None  # for log formats: its first group is the score
    lower_is_better_key: str | None = (
        None  # the baseline's report may give the direction under this key
    )
    stop_key: str | None = None  # the study ends when trunk's report has this key true

    @property
    def sign(self) -> int:
        return 1 if self.direction == "maximize" else -1

    @field_validator("regex")
    @classmethod
    def _has_a_group(cls, value: str) -> str:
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
    dev: str | DvcStage | None = None
    test: str | DvcStage | None = None
    final: str | DvcStage | None = None
    train: str | None = (
        None  # once for a commit and a seed, with nothing held out; serves every split
    )
    produce: str | None = None
    examples: int | None = Field(
        None, ge=2
    )  # a share's sample size, where the evaluator gives no per_example
    outputs: Strings = []  # all that reaches the scorer, which then runs in a checkout of the user's own commit
    keep: Free[Strings] = []  # what dev runs leave that is worth keeping with the node
    cost: Free[str | None] = (
        None  # the metric that gives a run's own cost in dollars, which counts against the budget
    )
    timeout: Free[Seconds] = 3600
    stall_timeout: Free[Seconds | None] = None  # give up after this long without output
    retries: Free[int] = Field(0, ge=0)
    exclusive: Free[bool] = False  # measure alone, for metrics that are timings
    manual: bool = False  # a person measures, and enters the values

    @model_validator(mode="after")
    def _a_person_or_commands(self) -> Self:
        if self.manual and (self.dev or self.test or self.final or self.produce):
            raise ValueError("with manual, a person measures; remove dev, test, final and produce")
        if self.train and (self.manual or "{split}" in self.train):
            raise ValueError(
                "train serves every split, so it takes no {split}, and no person can measure it"
            )
        if self.outputs and (
            self.manual
            or any(isinstance(each, DvcStage) for each in (self.dev, self.test, self.final))
        ):
            raise ValueError(
                "outputs go to a scorer that is a command, not to a person or a DVC stage"
            )
        if not all(map(_is_inside, [*self.outputs, *self.keep])):
            raise ValueError("outputs and keep name files or folders inside the repository")
        return self

    def command(self, split: Split) -> str | DvcStage | None:
        return {"dev": self.dev, "test": self.test, "final": self.final}[split]


class Guard(Section):
    min: float | None = None
    max: float | None = None
    worse_by: Amount | None = None  # than the baseline
    direction: Direction | None = None  # which way is better, for worse_by

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None and self.worse_by is None:
            raise ValueError("give min or max, or worse_by")
        if self.direction and self.worse_by is None:
            raise ValueError("direction is for worse_by")
        return self


class Task(Section):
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
    sources: Free[
        Strings
    ] = []  # what `prepare` cuts the splits from, which no command may read; `$NAME` is expanded
    required_outputs: Strings = []
    sample_output: Free[str | None] = (
        None  # shown to the executor as the format of the required output
    )
    picture: Free[str | None] = None  # an SVG or PNG file that the scorer draws, for the report
    records: Free[dict[str, float]] = {}  # published scores by their source, for the report
    objectives: dict[str, Direction] = {}  # further metrics worth improving
    guards: dict[str, Guard] = {}
    env: Free[Strings] = []  # variables let through although they look like secrets
    vars: dict[str, str] = {}  # variables set for every command
    prepare: Free[str | None] = (
        None  # makes the ignored inputs: in the user's checkout, outside the sandbox
    )
    setup: str | None = None  # installs dependencies: in every worktree, inside the sandbox
    max_file_mb: Free[float] = Field(10, gt=0)  # larger files stay out of git
    space: Free[
        dict[str, dict[str, list[Scalar]]]
    ] = {}  # group, then dotted key of the params file, then its choices
    params_file: Free[str] = "params.yaml"

    # For tasks that ship with Arbor.
    example: Free[str | None] = None  # the folder of examples/ to copy into arbor-work/
    description: Free[str] = ""
    needs: Free[str] = ""  # in words, for `arbor tasks`
    requires: Free[Strings] = []  # Python modules of the `examples` extra

    @field_validator("folder")
    @classmethod
    def _is_a_subfolder(cls, name: str) -> str:
        if PurePosixPath(name).parts and not _is_inside(name):
            raise ValueError("should be a folder inside the repository")
        return "/".join(PurePosixPath(name).parts)

    @field_validator("picture")
    @classmethod
    def _is_a_picture(cls, name: str) -> str:
        if not (_is_inside(name) and name.endswith((".svg", ".png"))):
            raise ValueError("should be an .svg or .png file inside the repository")
        return name

    @field_validator("space", mode="before")
    @classmethod
    def _lone_keys_are_groups(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        return {
            name: {name: group} if isinstance(group, list) else group
            for name, group in space.items()
        }

    @model_validator(mode="after")
    def _metrics_agree(self) -> Self:
        if self.metric.name in self.objectives:
            raise ValueError(
                f"objectives are further metrics, and {self.metric.name} is the main one"
            )
        if self.metric.exact and self.eval.examples:
            raise ValueError("an exact score is no sample. Remove metric.exact or eval.examples")
        if self.eval.manual and self.objectives:
            raise ValueError("a person enters one number, so there can be no objectives")
        return self

    def direction_of(self, name: str) -> str:
        """Of an objective or a guard. If nothing else says, its name does."""
        guard, known = (
            self.guards.get(name),
            {self.metric.name: self.metric.direction, **self.objectives},
        )
        if stated := (guard and guard.direction) or known.get(name):
            return stated
        if guard and (guard.min is None) != (guard.max is None):
            return "minimize" if guard.min is None else "maximize"
        return "maximize" if _HIGHER_IS_BETTER.search(name) else "minimize"

    @property
    def uses_dvc_stages(self) -> bool:
        return any(
            isinstance(command, DvcStage)
            for command in (self.eval.dev, self.eval.test, self.eval.final)
        )

    def outputs(self, split: Split) -> list[str]:
        return [str(PurePosixPath(name.replace("{split}", split))) for name in self.eval.outputs]

    @property
    def gate_split(self) -> Split:
        return "test" if self.eval.test else "dev"
