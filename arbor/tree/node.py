"""One hypothesis, and all that is known about it."""

import re
from dataclasses import dataclass, field
from statistics import mean
from typing import Literal

from arbor.text import one_line
from arbor.tree.records import (
    ROOT,
    Choices,
    Code,
    Measurement,
    Review,
    Source,
    Split,
    Status,
    Usage,
    Verdict,
)

_LABEL = re.compile(
    r"(?i)\A[-#*\s]*((title|mechanism|hypothesis|idea)\**:[*\s]*|(?<=[#*] )|(?<=\*\*))"
)
Phase = Literal["implement", "measure", "decide", "resolve", "promote"]
EDITING: tuple[Phase, ...] = ("implement", "resolve")
AT_THE_GATE: tuple[Phase, ...] = ("decide", "promote")


def node_id(typed: str) -> str:
    """Branches and experiments call node 1.2 n1.2, and so may the user."""
    return re.sub(r"(?i)^n(?=\d[\d.]*$)", "", typed.strip())


@dataclass
class Node:
    id: str
    parent: str | None
    hypothesis: str
    by_user: bool = False
    is_direction: bool = False
    build_on: str | None = None
    start_from: str | None = None
    line: str = ""  # the first node of its rival line, if it has a `start_from`
    combine: list[str] = field(default_factory=list)
    choices: Choices = field(default_factory=dict)
    children: list[str] = field(default_factory=list)

    status: Status = "pending"
    phase: Phase | None = None  # while running: what happens next
    activity: str = ""
    approved: bool = False
    attempts: int = 0
    conflicts: int = 0  # in this attempt
    began: float | None = None  # on the study's clock
    ended: float | None = None
    queued: float = 0  # seconds of this attempt that went by in a cluster's queue

    base: str | None = None  # the commit of trunk that its code contains
    code: Code | None = None
    commit: str | None = None
    branch: str | None = None
    experiment: str | None = None

    report: str = ""
    void: bool = False  # its code broke a rule, and is never run
    problem: str = ""  # why it has no score
    dev: float | None = None
    dev_alone: float | None = None  # before a newer trunk was merged into it
    trunk_dev: float | None = None  # the score that it had to beat
    metrics: dict[str, float | bool] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    wanted: int = 0  # measurements that a person has yet to enter
    entered: list[float] = field(
        default_factory=list
    )  # by a person, and not yet run through the stage
    verdict: Verdict | None = None
    review: Review | None = None
    overruled: str = ""  # a concern of the reviewer's that the user has set aside
    carried: bool = False  # it is in the pile on the tip
    merged_with: Verdict | None = None  # that of its pile
    carried_by: str | None = None  # a merged node that was built on this one
    reason: str = ""
    public_reason: str = ""

    insight: str = ""
    lesson: str = ""  # why it was pruned
    sources: list[Source] | None = None  # None until a scout has looked
    novelty: str = ""
    usage: Usage = field(default_factory=Usage)

    @property
    def depth(self) -> int:
        return 0 if self.id == ROOT else self.id.count(".") + 1

    @property
    def title(self) -> str:
        """The first line or sentence of its hypothesis, cut at a word."""
        text = _LABEL.sub("", self.hypothesis.strip()) or self.hypothesis
        first = one_line(
            re.split(r"(?<=[a-z)]{2}[.!?])\s|\n", text, maxsplit=1)[0].rstrip(".*"), 200
        )
        return first if len(first) <= 72 else f"{first[:71].rpartition(' ')[0] or first[:71]}…"

    @property
    def detail(self) -> str:
        """Its hypothesis, less a first line that is only its title."""
        first, _, rest = self.hypothesis.strip().partition("\n")
        return (
            rest if _LABEL.sub("", first).rstrip(".* ") == self.title else self.hypothesis
        ).strip()

    @property
    def summary(self) -> str:
        """Its hypothesis for a single line, where a title would otherwise run into what follows."""
        has_both = "\n" in self.hypothesis.strip() and self.detail != self.hypothesis.strip()
        return f"{self.title}. {self.detail}" if has_both else self.hypothesis

    @property
    def is_kept(self) -> bool:
        return self.carried or self.status == "merged"

    @property
    def concern(self) -> str:
        """Why the reviewer holds it for the user, if it does."""
        return self.review.concern if self.review and self.status in ("running", "done") else ""

    def runs(self, split: Split) -> list[Measurement]:
        """The full runs of its present code that scored."""
        tree = self.code and self.code.tree
        return [
            run
            for run in self.measurements
            if (run.split, run.stage, run.tree) == (split, "full", tree) and run.score is not None
        ]

    @property
    def last_dev_run(self) -> Measurement | None:
        """Of its present code, and one that an agent may see."""
        tree = self.code and self.code.tree
        return next(
            (
                run
                for run in reversed(self.measurements)
                if (run.purpose, run.tree) == ("screen", tree)
            ),
            None,
        )

    def replace_run(self, earlier: Measurement, run: Measurement) -> None:
        """After a change of inputs, the dev score that others must beat is the new one."""
        self.measurements[self.measurements.index(earlier)] = run
        if (
            run.inputs != earlier.inputs
            and run is self.last_dev_run
            and run.stage == "full"
            and self.dev is not None
        ):
            self.dev, self.metrics = run.score, run.metrics

    def confirming_runs(self, split: Split) -> list[Measurement]:
        """Those taken when the study ended."""
        return [run for run in self.runs(split) if run.purpose == "final"]

    def score(self, split: Split) -> float | None:
        scores = [run.score for run in self.runs(split) if run.score is not None]
        return mean(scores) if scores else None

    @property
    def test(self) -> float | None:
        return self.score("test")

    @property
    def final(self) -> float | None:
        return self.score("final")
