"""Every change that a study can undergo. This is the stored format: add to it, and never rename."""

from typing import Any, Literal

from pydantic import computed_field

from arbor.tree.memory import DataMark, EarlierUse, Origin, Recollection
from arbor.tree.records import (
    Choices,
    Code,
    Contest,
    Measurement,
    Protected,
    Record,
    Review,
    Sharing,
    Source,
    StopReason,
    Tuning,
    Usage,
    Verdict,
)

FORMAT = 3


class Event(Record):
    at: float = 0  # Unix time
    clock: float = 0  # seconds that the study has run, over all its processes

    @computed_field  # type: ignore[prop-decorator]
    @property
    def type(self) -> str:
        return self.__class__.__name__.lower()

    @property
    def nodes(self) -> list[str]:
        """Return the nodes that it concerns, which must exist."""
        fields = vars(self)  # pydantic is slow to say that an attribute is missing
        named = [fields.get("node"), *fields.get("insights", ())]
        return [id for id in named if id is not None]

    @property
    def commits(self) -> list[str]:
        """Return the commits that it is the first to name."""
        fields = vars(self)
        commits = []
        if "code" in fields:
            commits.append(fields["code"].commit)
        if fields.get("commit"):
            commits.append(fields["commit"])
        return commits


class Started(Event):
    format: int = FORMAT
    id: str  # marks this study's processes
    run: str
    repo: str
    base: str  # the user's HEAD
    trunk: str  # the branch
    code: Code  # base with any inherited changes, and the scaffold
    sealed: bool
    config: dict[str, Any]
    invocation: dict[str, Any] | None = None  # what was typed, so that a resume can compose it
    private_files: list[str] = []  # config files of the repository, which name held-out commands
    lessons: list[str] = []  # from earlier studies, as releases without `Recalled` stored them
    earlier: list[str] = []  # their names
    origin: Origin | None = None  # the study that it goes on from
    pulled_from: str = ""  # the remote, if it is a copy of someone else's study
    protected: Protected | None = None  # None: it is guessed each time

    @property
    def commits(self) -> list[str]:
        if self.origin and self.origin.pile:
            return [self.code.commit, self.origin.pile.commit]
        return [self.code.commit]


class Recalled(Event):
    """What the study remembers of earlier ones, and what it must allow for because of them."""

    studies: list[Recollection] = []
    marks: dict[str, DataMark] = {}  # of its own data: the "gate" split's, and the "final" one's
    uses: list[EarlierUse] = []
    left_open: list[str] = []  # held-out files that the agents who wrote its baseline could read
    # For each input outside git that its agents can read: hashes of the file, and of some rows.
    open_inputs: list[list[str]] = []


class Resumed(Event):
    config: dict[str, Any]
    invocation: dict[str, Any] | None = None
    sealed: bool


class Baselined(Event):
    commit: str
    dev: float
    direction: Literal["maximize", "minimize"]
    recipe: list[str] = []  # shell lines that evaluate a clone, given the user's checkout in $REPO
    unseeded: list[str] = []  # the user's stages that repeats reuse, since they don't read the seed


class Audited(Event):
    """What the audit of this evaluation found, before the study began."""

    probes: int
    holes: list[str]  # the ways in which a probe got a false gain
    suspicions: dict[str, str] = {}  # what only looks wrong, by its name for task.dismissed


class Shared(Event):
    sharing: Sharing
    afresh: bool = False  # the baseline's runs so far had other files, and count for nothing


class Proposed(Event):
    node: str
    parent: str
    hypothesis: str
    by_user: bool = False
    is_direction: bool = False  # never runs: its children do
    build_on: str | None = None  # the node whose code it starts from
    start_from: str | None = None  # the same, but as it is: trunk is never merged in
    combine: list[str] = []  # nodes whose edits it starts with
    choices: Choices = {}

    @property
    def nodes(self) -> list[str]:
        named = [self.parent, self.build_on, self.start_from, *self.combine]
        return [id for id in named if id is not None]


class Ranked(Event):
    first: list[str]


class Began(Event):
    """One experiment was dispatched."""

    node: str
    base: str  # the tip's commit, or that of the node that it starts from


class Acted(Event):
    node: str  # ROOT for the strategist
    text: str


class Sampled(Event):
    """A search drew values to try. If it is cut short and asked for again, it starts with them."""

    node: str
    search: str  # the digest of the code and the ranges
    values: list[str]


class Tuned(Event):
    node: str
    tuning: Tuning


class Implemented(Event):
    node: str
    code: Code
    report: str
    void: str = ""  # why this code must not be scored
    is_only_a_seed: bool = False  # that is why: the idea is empty, and nothing has gone wrong


class Submitted(Event):
    key: str
    node: str | None
    handle: str


class Queued(Event):
    """A node's job waited on a cluster, which doesn't count against the node's time."""

    node: str
    seconds: float


class Wanted(Event):
    """A person is asked to measure a node's code."""

    node: str
    count: int


class Entered(Event):
    node: str
    values: list[float]


class Surveyed(Event):
    """What scores depend on beside their commits was first seen, or has changed."""

    inputs: str
    changed: list[str] = []  # some of the files and packages, where they are known


class Digested(Event):
    """The digest of each file or folder of data outside git, as the study ended."""

    data: dict[str, str]


class Measured(Event):
    """With the key of an earlier run, it is that run taken again, and replaces it."""

    measurement: Measurement

    @property
    def nodes(self) -> list[str]:
        return [] if self.measurement.node is None else [self.measurement.node]


class Recorded(Event):
    """A node's code and dev result became a branch and a DVC experiment."""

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
    node: str
    base: str  # the commit of trunk that it conflicts with


class Judged(Event):
    node: str
    verdict: Verdict
    contest: Contest | None = None
    review: Review | None = None


class Released(Event):
    """The user sent a node that the reviewer held back to the gate."""

    node: str


class Merged(Event):
    node: str


class Carried(Event):
    """A node became the tip, from which new experiments start. Trunk stays."""

    node: str


class Tried(Event):
    """The tip was measured against trunk. If the verdict is to merge, `PileMerged` follows."""

    node: str
    verdict: Verdict
    contest: Contest
    is_last: bool  # the study is ending
    sheds: bool  # the pile is given up


class PileMerged(Event):
    node: str


class TakenBack(Event):
    """Trunk's later runs contradict its last move, so it is where it was before that."""

    node: str  # at which trunk was
    verdict: Verdict
    contest: Contest


class Closed(Event):
    """A node ended without a merge."""

    node: str
    status: Literal["done", "failed"]
    reason: str
    public_reason: str  # what agents are told
    infrastructure: bool = False  # the machinery failed, not the idea


class Reflected(Event):
    node: str
    insights: dict[str, str]  # of the node and its ancestors


class Pruned(Event):
    node: str
    lesson: str


class Retried(Event):
    node: str


class Scouted(Event):
    node: str
    sources: list[Source]  # none means unknown, never novel
    novelty: str = ""  # a model's verdict, from those


class Spent(Event):
    role: str
    node: str | None
    model: str
    usage: Usage


class Steered(Event):
    text: str


class Paused(Event):
    paused: bool


class Asked(Event):
    node: str  # a node to review, or ROOT: where should the next ideas go?
    text: str


class Answered(Event):
    node: str
    hypothesis: str | None = None  # the reviewer's own wording


class Noted(Event):
    text: str
    waits_until: float | None = None  # the Unix time at which a usage limit resets


class Ticked(Event):
    """Keeps the clock through long silences."""


class Repaired(Event):
    """The journal was cut back to before a damaged line. What the lost lines spent still counts."""

    usage: Usage
    contests: int
    seconds: float


class Stopped(Event):
    reason: StopReason
    detail: str = ""
    public_detail: str = ""  # of an error: its message without anything held out


TYPES = {kind.__name__.lower(): kind for kind in Event.__subclasses__()}
