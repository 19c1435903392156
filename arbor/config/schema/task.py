"""The task: what to improve, how to measure it, and which files are off limits."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from arbor.config.schema.section import Free, Scalar, Seconds, Section, Strings
from arbor.tree import Split

_DIRECTIONS = {"max": "maximize", "maximise": "maximize", "min": "minimize", "minimise": "minimize"}


def _is_inside(name: str) -> bool:
    return bool((path := PurePosixPath(name)).parts) and not path.is_absolute() and ".." not in path.parts


class Metric(Section):
    name: str = "score"
    direction: Literal["maximize", "minimize"] = "maximize"
    regex: str | None = None  # for log formats: its first group is the score
    lower_is_better_key: str | None = None  # the baseline's report may give the direction under this key
    stop_key: str | None = None  # the study ends when trunk's report has this key true

    @property
    def sign(self) -> int:
        return 1 if self.direction == "maximize" else -1

    @field_validator("direction", mode="before")
    @classmethod
    def _spelling(cls, value: Any) -> Any:
        word = str(value).strip().lower()
        return _DIRECTIONS.get(word, word)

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
    produce: str | None = None
    outputs: Strings = []  # all that reaches the scorer, which then runs in a checkout of the user's own commit
    keep: Free[Strings] = []  # what dev runs leave that is worth keeping with the node
    cost: Free[str | None] = None  # the metric that gives a run's own cost in dollars, which counts against the budget
    timeout: Free[Seconds] = 3600
    stall_timeout: Free[Seconds | None] = None  # give up after this long without output
    retries: Free[int] = Field(0, ge=0)
    exclusive: Free[bool] = False  # measure alone, for metrics that are timings
    manual: bool = False  # a person measures, and enters the values

    @model_validator(mode="after")
    def _a_person_or_commands(self) -> Self:
        if self.manual and (self.dev or self.test or self.final or self.produce):
            raise ValueError("with manual, a person measures; remove dev, test, final and produce")
        if self.outputs and (
            self.manual or any(isinstance(each, DvcStage) for each in (self.dev, self.test, self.final))
        ):
            raise ValueError("outputs go to a scorer that is a command, not to a person or a DVC stage")
        if not all(map(_is_inside, [*self.outputs, *self.keep])):
            raise ValueError("outputs and keep name files or folders inside the repository")
        return self

    def command(self, split: Split) -> str | DvcStage | None:
        return {"dev": self.dev, "test": self.test, "final": self.final}[split]


class Guard(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min or max")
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
    required_outputs: Strings = []
    sample_output: Free[str | None] = None  # shown to the executor as the format of the required output
    guards: dict[str, Guard] = {}
    env: Free[Strings] = []  # variables let through although they look like secrets
    vars: dict[str, str] = {}  # variables set for every command
    prepare: Free[str | None] = None  # makes the ignored inputs: in the user's checkout, outside the sandbox
    setup: str | None = None  # installs dependencies: in every worktree, inside the sandbox
    max_file_mb: Free[float] = Field(10, gt=0)  # larger files stay out of git
    space: Free[dict[str, dict[str, list[Scalar]]]] = {}  # group, then dotted key of the params file, then its choices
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

    @field_validator("space", mode="before")
    @classmethod
    def _lone_keys_are_groups(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        return {name: {name: group} if isinstance(group, list) else group for name, group in space.items()}

    @property
    def uses_dvc_stages(self) -> bool:
        return any(isinstance(command, DvcStage) for command in (self.eval.dev, self.eval.test, self.eval.final))

    def outputs(self, split: Split) -> list[str]:
        return [str(PurePosixPath(name.replace("{split}", split))) for name in self.eval.outputs]

    @property
    def gate_split(self) -> Split:
        return "test" if self.eval.test else "dev"
