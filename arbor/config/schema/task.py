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
    """The metric's name in [your evaluation's output](scores.md)."""
    direction: Direction = "maximize"
    """Which way is better: `maximize` or `minimize`."""
    exact: bool = False
    """Set it if the score doesn't depend on a sample of examples, as with a file size. A gain can
    then be [proven](../believing-a-result.md#the-six-conditions) without per-example scores."""
    timing: bool | None = None
    """Whether the score is a time or a speed. By default it counts as one if it is printed with a
    unit of time, or if `task.eval.exclusive` is set."""
    tolerance: Amount = 0.0
    """How far the score may fall below its best in exchange for a gain in one of `task.objectives`.
    Give it in the metric's own units, or as `1%`."""
    regex: str | None = None
    """A regular expression that finds the score in a log. Its first group is the score."""
    where: str | None = None
    """If the output [holds several scores](scores.md#several-candidates), Arbor takes the one that
    has this text on its line or above it. In a benchmark tool's report, it takes the benchmarks
    that have this text in their names."""
    lower_is_better_key: str | None = None
    """A field of the evaluation's output that says whether lower is better. If the baseline reports
    it, it overrides `task.metric.direction`."""
    stop_key: str | None = None
    """A field of the evaluation's output, such as `gold_medal`. The study ends once it is true for
    trunk."""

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
    """The name of a stage in your `dvc.yaml`."""
    metrics: str | None = None
    """The file in which that stage writes the score. By default it is the stage's only metrics
    file."""


class Eval(Section):
    """The commands that measure a commit."""

    dev: str | DvcStage | None = None
    """The command that scores the dev split. The model may run it and see its output. To use [a
    stage of your `dvc.yaml`](dvc.md#your-own-stages), write `{stage: NAME}`, and add `metrics:
    FILE` if the stage has several metrics files."""
    test: str | DvcStage | None = None
    """The command or stage that scores the held-out test split, which decides what is merged.
    Without it, the dev split decides."""
    final: str | DvcStage | None = None
    """The command or stage that scores a third split. It runs only when the study ends, so it has
    no part in choosing the winners."""
    train: str | None = None
    """A training command that runs first, [once for each commit and seed](gate.md#training-once).
    It can read nothing that is held out, and the files that it writes serve every split."""
    produce: str | None = None
    """A command that makes predictions before each split is scored. It can't read `task.labels`.
    Arbor replaces `{split}` in it with the split's name."""
    examples: int | Literal["fresh"] | None = None
    """For an evaluation that [prints no per-example scores](gate.md#what-your-evaluation-reports):
    the number of examples of which the score is a share. Write `fresh` if each seed draws new
    examples."""
    outputs: Strings = []
    """The files or folders that pass from the changed code to the scoring command. That command
    then [runs in a checkout of your own
    commit](sandbox.md#how-far-the-scorer-is-from-the-candidate). Arbor replaces `{split}` in
    them."""
    keep: Free[Strings] = []
    """Files, folders or globs that a dev run writes and that DVC should keep with the node. `arbor
    show NODE` lists them, and Arbor [draws logs and pictures](training.md#curves)."""
    cost: Free[str | None] = None
    """The field in which an evaluation reports its own cost in dollars. That cost then [counts
    against `budget.cost`](models.md#what-evaluations-cost)."""
    timeout: Free[Seconds] = 3600
    """The time limit for one evaluation."""
    stall_timeout: Free[Seconds | None] = None
    """Arbor stops an evaluation that prints nothing for this long."""
    retries: Free[int] = Field(0, ge=0)
    """How many times Arbor runs a failed evaluation again. A failed run at the gate is always
    retried at least once."""
    exclusive: Free[bool] = False
    """Set it if the metric is a timing. Each evaluation then runs alone, and the gate times a
    change and trunk in turns."""
    manual: bool = False
    """Set it if [a person measures each change](loops.md#measured-by-a-person) and enters the
    values. It needs `gate=verdict`."""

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
    """A limit on the metric called NAME, which every winner must respect."""

    min: float | None = None
    """The lowest value that the metric may have in any run."""
    max: float | None = None
    """The highest value that the metric may have in any run."""
    worse_by: Amount | None = None
    """How much worse than the baseline's its mean may be, in its own units or as `10%`."""
    direction: Direction | None = None
    """Which way is better, for `worse_by`: `maximize` or `minimize`. If no setting says, the metric
    may not move further than that in either direction."""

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
    """What to improve, in words. The model reads it."""
    folder: str = ""
    """The folder in which commands start, as a path from the top of the repository. By default it
    is the folder in which you start Arbor."""
    metric: Metric = Metric()
    eval: Eval = Eval()
    protected: Strings = []
    """Files that the model may not change, or single settings as `FILE:KEY`. A node that changes
    one is never run. Arbor [protects the evaluation's own scripts](sandbox.md#what-is-protected)
    anyway."""
    editable: Strings = []
    """If you list any files here, the model may change only those."""
    data: Strings | None = None
    """Input files that are not in git. Every checkout can read them, and none can write them. By
    default Arbor works them out from the files that git ignores."""
    artifacts: Strings = []
    """Large outputs that belong to a node, such as a trained model. DVC stores them."""
    hidden: Strings = []
    """Held-out files, which only the test and final evaluations can read. Arbor [also hides the
    files](sandbox.md#held-out-files-that-arbor-finds) that only those evaluations open. `!NAME`
    exempts one."""
    labels: Strings = []
    """Held-out files that only the test and final scoring commands can read. Unlike `task.hidden`,
    they are closed to `task.eval.produce`."""
    answers: Strings = []
    """Files that only the scoring commands can read, on every split including dev."""
    sources: Free[Strings] = []
    """The raw data from which `task.prepare` cuts the splits. No sandboxed command can read it.
    `$NAME` in a path is filled in from `task.vars`."""
    dismissed: Free[Strings] = []
    """The names of [the audit's suspicions](audit.md) that you have checked, and that Arbor should
    stop reporting."""
    required_outputs: Strings = []
    """Files that must exist for an evaluation to count, such as `submission.csv`."""
    sample_output: Free[str | None] = None
    """A file that shows the executor what format the required outputs have."""
    picture: Free[str | None] = None
    """An SVG or PNG file that your dev scoring command draws. The report shows it."""
    records: Free[dict[str, float]] = {}
    """Published scores for the report to show beside yours, as in `{Smith 2024: 0.91}`."""
    objectives: dict[str, Direction] = {}
    """[Further metrics worth improving](gate.md#guards-and-objectives), each with its direction, as
    in `{latency_ms: minimize}`. A clear gain in one of them can also win."""
    exact_objectives: Strings = []
    """The objectives that don't depend on a sample of examples, such as a size or a time. Naming
    one here lets a gain in it be proven."""
    guards: dict[str, Guard] = {}
    """[Limits on other metrics](gate.md#guards-and-objectives) that every winner must respect, as
    in `{latency_ms: {max: 20}}`."""
    env: Free[Strings] = []
    """Environment variables that commands get even though they look like secrets. To pass on the
    study's own model, list `ARBOR_LLM_MODEL`, `ARBOR_LLM_BASE_URL`, `ARBOR_LLM_API_KEY`,
    `ARBOR_LLM_INPUT_PRICE` or `ARBOR_LLM_OUTPUT_PRICE`. If `llm.api_key` is unset,
    `ARBOR_LLM_API_KEY` passes on the provider's own key variable."""
    vars: dict[str, str] = {}
    """Environment variables to set for every command, as in `{EPOCHS: 3}`."""
    prepare: Free[str | None] = None
    """A command that downloads or makes the input files that git ignores. It runs in your own
    checkout, outside the sandbox, and gets `sandbox.mode` as `$ARBOR_SANDBOX`."""
    setup: str | None = None
    """A command that installs dependencies. It runs in each checkout, inside the sandbox."""
    max_file_mb: Free[float] = Field(10, gt=0)
    """A node's files that are larger than this many megabytes are left out of its commit. Name
    those that you need in `task.artifacts`."""
    space: Free[dict[str, dict[str, list[Scalar]]]] = {}
    """The values that `strategist=search` tries in `task.params_file`, as in `{train.lr: [0.1,
    0.01]}`. To group keys, write `{GROUP: {KEY: [VALUES]}}`."""
    params_file: Free[str] = "params.yaml"
    """The file into which `strategist=search` writes the values that it tries."""

    example: Free[str | None] = None
    """For a bundled task: its folder in `examples/`, which Arbor copies into `arbor-work/`."""
    description: Free[str] = ""
    """One line about the task, which `arbor tasks` shows."""
    needs: Free[str] = ""
    """What the task needs in order to run, in words, which `arbor tasks` shows."""
    requires: Free[Strings] = []
    """Python modules that must be installed. Arbor checks them before a bundled task starts."""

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

    @property
    def may_call_a_service(self) -> bool:
        """Return whether the evaluation is given keys, or reports what it has paid."""
        return bool(self.env or self.eval.cost)

    def outputs(self, split: Split) -> list[str]:
        """Return the paths that pass from the candidate to the scorer, for one split."""
        return [str(PurePosixPath(name.replace("{split}", split))) for name in self.eval.outputs]

    @property
    def gate_split(self) -> Split:
        """Return the split on which merges are decided."""
        return "test" if self.eval.test else "dev"
