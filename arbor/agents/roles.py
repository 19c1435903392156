"""The seams between the study, which decides, and the agents, which propose."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from arbor.tree import AgentView, Choices, Usage


class Meter(Protocol):
    """One role's account with the study's budget, and with its node's."""

    def room(self) -> tuple[float, float]:
        """Tokens and dollars still free, less what calls in flight hold. Infinite without a limit."""

    def hold(self, tokens: int, cost: float) -> AbstractContextManager[None]:
        """Sets aside the most that a call can use while it is in flight. Raises `OverBudget` if that doesn't fit."""

    def charge(self, model: str, usage: Usage) -> None: ...


class Output(NamedTuple):
    exit_code: int | None  # None: it was stopped at its time limit
    text: str  # standard output and error together, bounded


class Files(Protocol):
    """A checkout as an agent may see it. Paths are relative; one that is off limits raises `UsageError`."""

    def paths(self) -> list[str]:
        """Its files, with each shared input folder as one entry that ends in a slash."""

    def resolve(self, path: str) -> Path:
        """The real file or folder to read."""


class WritableFiles(Files, Protocol):
    def resolve_for_writing(self, path: str) -> Path: ...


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
        """A shell command, in the sandbox. No process outlives it. `login` lets the executor's own keys through."""

    async def diff(self) -> str:
        """The edits so far, against trunk."""

    def diff_of(self, node: str) -> str:
        """The edits of another node that ran."""

    async def problems(self) -> list[str]:
        """What would void the node if it ended now."""

    async def evaluate(self, repeats: int = 1) -> str:
        """Scores the edits on dev in a clean checkout, and describes the result. Each repeat has a seed of its own."""


@dataclass(frozen=True)
class AgentContext:
    """What every episode works with."""

    view: AgentView
    meter: Meter
    folder: Path  # for its transcript
    protected: list[str]  # the task's patterns, and the scripts that are protected by default
    act: Callable[[str], None]  # tells those who watch what the agent is doing
    redact: Callable[[str], str] | None = None  # blanks the study's secrets


@dataclass(frozen=True)
class Idea:
    parent: str
    hypothesis: str
    children: list["Idea"] = field(
        default_factory=list
    )  # with any, it is a direction, and their `parent` is unused
    build_on_parent: bool = False  # start from the parent's code merged with trunk
    choices: Choices = field(
        default_factory=dict
    )  # values for the params file: no executor is needed
    build_on: str | None = None  # the same as build_on_parent, for any node that ran
    start_from: str | None = (
        None  # a node, or ROOT, whose code it starts from as it is: a step of a rival line
    )
    combine: list[str] = field(default_factory=list)  # nodes whose edits it starts with


@dataclass(frozen=True)
class Plan:
    ideas: list[Idea] = field(default_factory=list)
    prune: dict[str, str] = field(default_factory=dict)  # node, and the lesson
    run_first: list[str] = field(default_factory=list)  # pending leaves to put ahead
    stop: str = ""  # why nothing more is worth trying


@dataclass(frozen=True)
class Reflection:
    insights: dict[str, str] = field(default_factory=dict)  # for the node and its ancestors
    prune: dict[str, str] = field(default_factory=dict)
    run_first: list[str] = field(default_factory=list)


class Past(Protocol):
    """What may be looked up of any study."""

    view: AgentView

    def diff(self, node: str, most: int | None = 60_000) -> str:
        """At most about so many bytes of it."""

    def dev_log(self, node: str) -> str: ...

    def examples(self, node: str, most: int) -> str:
        """Which of dev's it won, lost and still fails, with `most` of each kind named."""


class Archive(Past, Protocol):
    """What a strategist may look up."""

    @property
    def earlier(self) -> dict[str, Past]:
        """Studies of the same goal, by name."""

    async def trunk(self, node: str | None = None) -> Files:
        """The tip's files, or that node's."""

    async def look(self, command: str, timeout: float) -> Output:
        """Runs a command on a copy of the files that `trunk` gave last, which is thrown away."""

    def leaders(self) -> dict[str, int]:
        """Nodes that lost overall, with the number of dev's examples on which each leads."""

    def check(self, plan: Plan) -> None:
        """Raises `UsageError` with the reason if the study would refuse this plan."""


@dataclass(frozen=True)
class Turn:
    """Whom the next ideas are for. By default, trunk."""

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
    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        """An empty plan waits for running experiments; with none running, the study is exhausted."""

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection: ...


@dataclass(frozen=True)
class Assignment:
    node: str
    attempt: int  # above 1, the worktree holds the earlier attempt's edits
    conflicts: list[str] = field(
        default_factory=list
    )  # files that a merge with trunk left markers in
    resolving: bool = False  # the work is done and scored: only the conflicts remain
    toolbox: list[str] = field(default_factory=list)  # the files that executors have left in it
    notes: str = ""  # the end of its NOTES.md
    budget_left: str = ""  # the study's, in words


class Executor(Protocol):
    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        """Edits the worktree and returns a report. Called again after a crash, it goes on from where it was.

        `ExecutorFailed` fails the node; any other `ArborError` stops the study, which can then be resumed.
        """


class ExecutorFailed(Exception):
    """The executor could not do its work at all."""
