"""The interfaces between the study, which decides, and the agents, which propose."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from arbor.agents.usage_limits import Wait
from arbor.curves import Plots
from arbor.tree import AgentView, Choices, Usage


class Meter(Protocol):
    """One role's account with the study's budget, and with its node's."""

    def room(self) -> tuple[float, float]:
        """Return the tokens and dollars still free, less what calls in flight hold.

        Each is infinite if it has no limit.
        """

    def hold(self, tokens: int, cost: float) -> AbstractContextManager[None]:
        """Set aside the most that a call can use, while it is in flight.

        Raises `OverBudget` if that doesn't fit.
        """

    def charge(self, model: str, usage: Usage) -> None:
        """Record what a call used."""


class Output(NamedTuple):
    """How a shell command ended, and what it printed."""

    exit_code: int | None  # None: it was stopped at its time limit
    text: str  # standard output and error together, bounded


class Files(Protocol):
    """A checkout as an agent may see it.

    Paths are relative. One that is off limits raises `UsageError`.
    """

    def paths(self) -> list[str]:
        """List its files, with each shared input folder as one entry that ends in a slash."""

    def resolve(self, path: str) -> Path:
        """Return the real file or folder to read."""


class WritableFiles(Files, Protocol):
    """A checkout that an agent may also edit."""

    def resolve_for_writing(self, path: str) -> Path:
        """Return the real file to write."""


class Workspace(WritableFiles, Protocol):
    """An executor's worktree."""

    async def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        stdin: str = "",
        env: dict[str, str] | None = None,
        login: bool = False,
    ) -> Output:
        """Run a shell command in the sandbox. No process outlives it.

        `login` lets the executor's own keys through.
        """

    async def diff(self) -> str:
        """Return the edits so far, against trunk."""

    def diff_of(self, node: str) -> str:
        """Return the edits of another node that ran."""

    async def problems(self) -> list[str]:
        """Return what would void the node if it ended now."""

    async def evaluate(self, repeats: int = 1) -> str:
        """Score the edits on dev in a clean checkout, and describe the result.

        Each repeat has a seed of its own.
        """

    def evaluated_plots(self) -> tuple[Plots, Plots]:
        """Return the plots of the last `evaluate`, and those of the code before the edits."""

    async def tune(self, params: list[str], tries: int, metric: str = "") -> str:
        """Search these ranges on dev, write in any values that win, and describe the search."""


@dataclass(frozen=True)
class AgentContext:
    """What every episode works with."""

    view: AgentView
    meter: Meter
    folder: Path  # for its transcript
    protected: list[str]  # the task's patterns, and the scripts that are protected by default
    act: Callable[[str], None]  # tells those who watch what the agent is doing
    redact: Callable[[str], str] | None = None  # blanks the study's secrets
    wait: Wait | None = None  # waits out a subscription's usage limit
    warn: Callable[[str], None] | None = None  # keeps an error that the episode goes on after


@dataclass(frozen=True)
class Idea:
    """A hypothesis to add to the tree, and the code that its work starts from."""

    parent: str
    hypothesis: str
    # An idea with children is a direction, and their `parent` is unused.
    children: list["Idea"] = field(default_factory=list)
    # Start from the parent's code merged with trunk.
    build_on_parent: bool = False
    # Values for the params file. An idea that has them needs no model or command to implement it.
    choices: Choices = field(default_factory=dict)
    # The same as `build_on_parent`, for any node that ran.
    build_on: str | None = None
    # A node, or ROOT, whose code it starts from as it is. That makes it a step of a rival line.
    start_from: str | None = None
    # Nodes whose edits it starts with.
    combine: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """What a strategist wants to happen next."""

    ideas: list[Idea] = field(default_factory=list)
    prune: dict[str, str] = field(default_factory=dict)  # the lesson, by node
    run_first: list[str] = field(default_factory=list)  # pending leaves to put ahead
    stop: str = ""  # why nothing more is worth trying


@dataclass(frozen=True)
class Reflection:
    """What a strategist learned from one result. `prune` and `run_first` are as in a `Plan`."""

    insights: dict[str, str] = field(default_factory=dict)  # for the node and its ancestors
    prune: dict[str, str] = field(default_factory=dict)
    run_first: list[str] = field(default_factory=list)


class StudyHistory(Protocol):
    """What may be looked up of any study, this one or an earlier one."""

    view: AgentView

    def diff(self, node: str, most: int | None = 60_000) -> str:
        """Return a node's code change, cut to about `most` bytes."""

    def dev_log(self, node: str) -> str:
        """Return the output of a node's dev evaluation."""

    def plots(self, node: str) -> Plots:
        """Return the curves and pictures of a node's dev evaluation."""

    def examples(self, node: str, most: int) -> str:
        """Describe the dev examples that a node won, lost and still fails.

        At most `most` of each kind are named.
        """


class Archive(StudyHistory, Protocol):
    """What a strategist may look up."""

    @property
    def earlier(self) -> dict[str, StudyHistory]:
        """Return the earlier studies of the same goal, by name."""

    async def trunk(self, node: str | None = None) -> Files:
        """Return the tip's files, or those of the given node."""

    async def look(self, command: str, timeout: float) -> Output:
        """Run a command on a throwaway copy of the files that `trunk` returned last."""

    def leaders(self) -> dict[str, int]:
        """Return nodes that lost overall, with the number of dev examples on which each leads."""

    def check(self, plan: Plan) -> None:
        """Raise `UsageError` with the reason if the study would refuse this plan."""


@dataclass(frozen=True)
class Turn:
    """The line that the next ideas are for. By default it is trunk."""

    start_from: str | None = None  # the best node of a rival line, or ROOT for a fresh one
    combine: list[str] = field(default_factory=list)  # near misses that may add up


@dataclass(frozen=True)
class Outlook:
    """Where the study stands against its limits."""

    experiments_left: int  # not counting those that wait in the queue
    budget_left: str  # in words
    advice: str = ""  # what convergence asks for
    turn: Turn = field(default_factory=Turn)
    is_early: bool = False  # most of the budget is left


class Strategist(Protocol):
    """The role that chooses what to try, and says what each result taught."""

    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        """Propose what to try next.

        An empty plan waits for running experiments. With none running, the study is exhausted.
        """

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection:
        """Say what was learned from a node that has ended."""


@dataclass(frozen=True)
class Assignment:
    """The work that an executor is given."""

    node: str
    # Above 1, the worktree holds the earlier attempt's edits.
    attempt: int
    # The files that a merge with trunk left markers in.
    conflicts: list[str] = field(default_factory=list)
    # The work is done and scored, and only the conflicts remain.
    resolving: bool = False
    # The files that executors have left in the study's toolbox.
    toolbox: list[str] = field(default_factory=list)
    # The end of the toolbox's NOTES.md.
    notes: str = ""
    # What is left of the study's budget, in words.
    budget_left: str = ""


class Executor(Protocol):
    """The role that turns a hypothesis into edits."""

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        """Edit the worktree, and return a report. After a crash, go on from where the work was.

        `ExecutorFailed` fails the node, and so does `CutShort` if there is no edit. Any
        `ArborError` stops the study, which can then be resumed.
        """


class ExecutorFailed(Exception):
    """The executor could not do its work at all."""


class CutShort(Exception):
    """The executor had to stop before it finished. Its edits are scored, if it made any."""

    def __init__(self, why: str, report: str) -> None:
        """`why` names the setting, if it reached a limit. `report` goes with the edits."""
        super().__init__(why)
        self.report = report
