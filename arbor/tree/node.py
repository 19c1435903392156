"""One hypothesis, and all that is known about it."""

import re
from dataclasses import dataclass, field
from statistics import mean
from typing import Literal, NamedTuple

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
    Tuning,
    Usage,
    Verdict,
)

# What models put before a title: Markdown's marks, or a word such as "Hypothesis:".
_LABEL = re.compile(
    r"(?i)\A[-#*\s]*((title|mechanism|hypothesis|idea)\**:[*\s]*|(?<=[#*] )|(?<=\*\*))"
)
_END_OF_SENTENCE = re.compile(r"(?<=[a-z)]{2}[.!?])\s|\n")
_LONGEST_TITLE = 72

Phase = Literal["implement", "measure", "decide", "resolve", "promote"]
EDITING: tuple[Phase, ...] = ("implement", "resolve")
AT_THE_GATE: tuple[Phase, ...] = ("decide", "promote")


def node_id(typed: str) -> str:
    """Return the id that the user means. Branches call node 1.2 "n1.2", and so may they."""
    return re.sub(r"(?i)^n(?=\d[\d.]*$)", "", typed.strip())


class Reference(NamedTuple):
    """The node whose dev score another had to beat, and what it was at the time."""

    node: str
    role: Literal["trunk", "tip", "line"]  # the tip of carried changes, or a step of a rival line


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

    tunings: list[Tuning] = field(default_factory=list)
    sampled: dict[str, list[list[str]]] = field(default_factory=dict)  # by search, until handed in
    report: str = ""
    void: bool = False  # its code broke a rule, and is never run
    is_only_a_seed: bool = False  # it is void for that alone
    problem: str = ""  # why it has no score
    dev: float | None = None
    dev_alone: float | None = None  # before a newer trunk was merged into it
    trunk_dev: float | None = None  # the score that it had to beat
    reference: Reference | None = None  # whose score that is
    metrics: dict[str, float | bool] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    wanted: int = 0  # measurements that a person has yet to enter
    entered: list[float] = field(default_factory=list)  # by a person, and not yet run
    verdict: Verdict | None = None
    review: Review | None = None
    overruled: str = ""  # a concern of the reviewer's that the user has set aside
    is_unread: bool = False  # it won while a reviewer was set, and nobody read it
    outdated_runs: int = 0  # its first runs as trunk or tip, from before the machine changed
    periods: dict[str, int] = field(default_factory=dict)  # the drifts before a run, by its key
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

    def begin(self, base: str, clock: float, dev_to_beat: float | None) -> None:
        """Start an attempt, and forget what belonged to the last one."""
        self.attempts += 1
        self.status = "running"
        self.phase = "implement"
        self.base = base
        self.began = clock
        self.trunk_dev = dev_to_beat
        self.ended = None
        self.queued = 0
        self.conflicts = 0
        self.wanted = 0
        self.entered = []
        self.dev_alone = None
        self.verdict = None
        self.review = None
        self.overruled = ""

    @property
    def title(self) -> str:
        """Return the first line or sentence of its hypothesis, cut at a word."""
        text = _LABEL.sub("", self.hypothesis.strip()) or self.hypothesis
        sentence = _END_OF_SENTENCE.split(text, maxsplit=1)[0]
        title = one_line(sentence.rstrip(".*"), 200)
        # A search's nodes may differ only in their last choice.
        if len(title) <= _LONGEST_TITLE or self.choices:
            return title
        start = title[: _LONGEST_TITLE - 1]
        whole_words = start.rpartition(" ")[0]
        if len(whole_words) < _LONGEST_TITLE // 2:  # too little is left before a very long word
            return f"{start}…"
        return f"{whole_words}…"

    @property
    def detail(self) -> str:
        """Return its hypothesis, without a first line that is only its title."""
        first_line, _, rest = self.hypothesis.strip().partition("\n")
        if _LABEL.sub("", first_line).rstrip(".* ") == self.title:
            return rest.strip()
        return self.hypothesis.strip()

    @property
    def summary(self) -> str:
        """Return its hypothesis for a single line, with a full stop after the title."""
        hypothesis = self.hypothesis.strip()
        if "\n" in hypothesis and self.detail != hypothesis:
            return f"{self.title}. {self.detail}"
        return self.hypothesis

    @property
    def is_kept(self) -> bool:
        return self.carried or self.status == "merged"

    @property
    def has_lost(self) -> bool:
        """Return whether it has ended, and is neither merged, carried nor held for the user."""
        is_open = self.status in ("pending", "running")
        return not (is_open or self.is_kept or self.concern)

    @property
    def concern(self) -> str:
        """Return why the reviewer holds it for the user, or an empty text."""
        if self.review and self.status in ("running", "done"):
            return self.review.concern
        return ""

    def runs(self, split: Split) -> list[Measurement]:
        """Return the full runs of its present code that have a score."""
        if not self.code:
            return []
        return [run for run in self.measurements if run.counts_for(self.code, split)]

    @property
    def last_dev_run(self) -> Measurement | None:
        """Return the latest run of its present code that an agent may see.

        A full run comes first, since trunk also has short ones for others to keep up with.
        """
        tree = self.code.tree if self.code else None
        runs = [run for run in self.measurements if run.purpose == "screen" and run.tree == tree]
        full_runs = [run for run in runs if run.stage == "full"]
        return (full_runs or runs)[-1] if runs else None

    def replace_run(self, earlier: Measurement, run: Measurement) -> None:
        """Put a run in the place of an earlier one. With new inputs, its dev score counts."""
        self.measurements[self.measurements.index(earlier)] = run
        is_its_dev_run = run is self.last_dev_run and run.stage == "full" and self.dev is not None
        if is_its_dev_run and run.inputs != earlier.inputs:
            self.dev = run.score
            self.metrics = run.metrics

    def confirming_runs(self, split: Split) -> list[Measurement]:
        """Return the runs that were taken when the study ended."""
        return [run for run in self.runs(split) if run.purpose == "final"]

    def runs_by_period(self, split: Split) -> dict[int, list[Measurement]]:
        """Group its runs by how many drifts came before them. Only one group's are comparable."""
        groups: dict[int, list[Measurement]] = {}
        for run in self.runs(split):
            groups.setdefault(self.periods.get(run.key, 0), []).append(run)
        return groups

    def latest_runs(self, split: Split) -> list[Measurement]:
        """Return its runs of the last period in which it ran."""
        groups = self.runs_by_period(split)
        return groups[max(groups)] if groups else []

    def score(self, split: Split) -> float | None:
        scores = [run.score for run in self.latest_runs(split) if run.score is not None]
        return mean(scores) if scores else None

    @property
    def test(self) -> float | None:
        return self.score("test")

    @property
    def final(self) -> float | None:
        return self.score("final")
