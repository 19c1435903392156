"""Every change that a study can undergo. This is the stored format: add to it, and never rename."""

from typing import Annotated, Any, Literal

from pydantic import Field

from arbor.tree.records import Choices, Code, Contest, Measurement, Record, Source, StopReason, Usage, Verdict

FORMAT = 2


class Event(Record):
    at: float = 0  # Unix time
    clock: float = 0  # seconds that the study has run, over all its processes

    @property
    def nodes(self) -> list[str]:
        """The nodes that it concerns, and that must exist."""
        match self:
            case Proposed():
                named = [self.parent, self.build_on]
            case Measured():
                named = [self.measurement.node]
            case _:
                named = [getattr(self, "node", None), *getattr(self, "insights", ())]
        return [id for id in named if id is not None]

    @property
    def commits(self) -> list[str]:
        """The commits that it is the first to name."""
        return [found.commit for found in (getattr(self, "code", None), self) if found and hasattr(found, "commit")]


class Started(Event):
    type: Literal["started"] = "started"
    format: int = FORMAT
    id: str  # marks this study's processes
    run: str
    repo: str
    base: str  # the user's HEAD
    trunk: str  # the branch
    code: Code  # base with the scaffold
    sealed: bool
    config: dict[str, Any]
    invocation: dict[str, Any] | None = None  # how the config was composed, so that a resume can do it again
    private_files: list[str] = []  # config files of the repository, which name held-out commands
    lessons: list[str] = []  # from earlier studies


class Resumed(Event):
    type: Literal["resumed"] = "resumed"
    config: dict[str, Any]
    invocation: dict[str, Any] | None = None
    sealed: bool


class Baselined(Event):
    type: Literal["baselined"] = "baselined"
    commit: str
    dev: float
    direction: Literal["maximize", "minimize"]


class Proposed(Event):
    type: Literal["proposed"] = "proposed"
    node: str
    parent: str
    hypothesis: str
    by_user: bool = False
    is_direction: bool = False  # never runs: its children do
    build_on: str | None = None  # the node whose code it starts from
    choices: Choices = {}


class Ranked(Event):
    type: Literal["ranked"] = "ranked"
    first: list[str]


class Began(Event):
    """One experiment was dispatched."""

    type: Literal["began"] = "began"
    node: str
    base: str  # trunk's commit


class Acted(Event):
    type: Literal["acted"] = "acted"
    node: str  # ROOT for the strategist
    text: str


class Implemented(Event):
    type: Literal["implemented"] = "implemented"
    node: str
    code: Code
    report: str
    void: str = ""  # why this code must not be scored


class Submitted(Event):
    type: Literal["submitted"] = "submitted"
    key: str
    node: str | None
    handle: str


class Queued(Event):
    """A node's job waited on a cluster, which doesn't count against the node's time."""

    type: Literal["queued"] = "queued"
    node: str
    seconds: float


class Wanted(Event):
    """A person is asked to measure a node's code."""

    type: Literal["wanted"] = "wanted"
    node: str
    count: int


class Entered(Event):
    type: Literal["entered"] = "entered"
    node: str
    values: list[float]


class Measured(Event):
    """With the key of an earlier run, it is that run taken again, and replaces it."""

    type: Literal["measured"] = "measured"
    measurement: Measurement


class Recorded(Event):
    """A node's code and dev result became a branch and a DVC experiment."""

    type: Literal["recorded"] = "recorded"
    node: str
    code: Code
    base: str  # the commit of trunk that the code contains
    commit: str
    branch: str
    experiment: str
    dev: float | None
    metrics: dict[str, float | bool] = {}
    problem: str = ""  # why there is no score


class Conflicted(Event):
    type: Literal["conflicted"] = "conflicted"
    node: str
    base: str  # the commit of trunk that it conflicts with


class Judged(Event):
    type: Literal["judged"] = "judged"
    node: str
    verdict: Verdict
    contest: Contest | None = None  # format 1 has none


class Merged(Event):
    type: Literal["merged"] = "merged"
    node: str


class Closed(Event):
    """A node ended without a merge."""

    type: Literal["closed"] = "closed"
    node: str
    status: Literal["done", "failed"]
    reason: str
    public_reason: str  # what agents are told
    infrastructure: bool = False  # the machinery failed, not the idea


class Reflected(Event):
    type: Literal["reflected"] = "reflected"
    node: str
    insights: dict[str, str]  # of the node and its ancestors


class Pruned(Event):
    type: Literal["pruned"] = "pruned"
    node: str
    lesson: str


class Retried(Event):
    type: Literal["retried"] = "retried"
    node: str


class Scouted(Event):
    type: Literal["scouted"] = "scouted"
    node: str
    sources: list[Source]  # none means unknown, never novel


class Spent(Event):
    type: Literal["spent"] = "spent"
    role: str
    node: str | None
    model: str
    usage: Usage


class Steered(Event):
    type: Literal["steered"] = "steered"
    text: str


class Paused(Event):
    type: Literal["paused"] = "paused"
    paused: bool


class Asked(Event):
    type: Literal["asked"] = "asked"
    node: str  # a node to review, or ROOT: where should the next ideas go?
    text: str


class Answered(Event):
    type: Literal["answered"] = "answered"
    node: str
    hypothesis: str | None = None  # the reviewer's own wording


class Noted(Event):
    type: Literal["noted"] = "noted"
    text: str


class Ticked(Event):
    """Keeps the clock through long silences."""

    type: Literal["ticked"] = "ticked"


class Repaired(Event):
    """The journal was cut back to before a damaged line. What the lost lines had used up still counts."""

    type: Literal["repaired"] = "repaired"
    usage: Usage
    contests: int
    seconds: float


class Stopped(Event):
    type: Literal["stopped"] = "stopped"
    reason: StopReason
    detail: str = ""


AnyEvent = Annotated[
    Started
    | Resumed
    | Baselined
    | Proposed
    | Ranked
    | Began
    | Acted
    | Implemented
    | Submitted
    | Queued
    | Wanted
    | Entered
    | Measured
    | Recorded
    | Conflicted
    | Judged
    | Merged
    | Closed
    | Reflected
    | Pruned
    | Retried
    | Scouted
    | Spent
    | Steered
    | Paused
    | Asked
    | Answered
    | Noted
    | Ticked
    | Repaired
    | Stopped,
    Field(discriminator="type"),
]
