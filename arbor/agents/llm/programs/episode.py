"""What the programs have in common: one run, in which the model's calls wait for Arbor."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from arbor.agents.llm.pictures import Illustrated
from arbor.agents.llm.programs.process import TMP, Event, ProgramBroke, SealedProcess
from arbor.agents.llm.transcript import Message
from arbor.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab import remove_tree
from arbor.text import one_line
from arbor.tree import Usage

Function = dict[str, Any]  # a tool's name, description and parameters
NAMESPACE = "arbor"  # of the tools, as the model sees them


class NotSignedIn(UsageError):
    """The program has no login, or its service refused it."""


@dataclass
class Answer:
    """One reply of the program's model."""

    text: str = ""
    calls: list[Message] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage(cost=None))
    cut_off: bool = False
    refusal: str = ""
    has_foreign_call: bool = False  # the program will refuse a call itself, and go on alone
    is_astray: bool = False  # the model was told something else than Arbor's results

    def add_call(self, id: str, name: str, arguments: str, is_arbors: bool) -> None:
        function = {"name": name, "arguments": arguments}
        self.calls.append({"id": id, "type": "function", "function": function})
        self.has_foreign_call |= not is_arbors

    @property
    def awaits_results(self) -> bool:
        """Whether the program now does nothing until Arbor has answered the calls."""
        return bool(self.calls) and not (self.has_foreign_call or self.cut_off or self.refusal)


class Episode(ABC):
    """One run of a program, from a prompt until Arbor ends it."""

    title: ClassVar[str]
    command: ClassVar[str]
    login_command: ClassVar[str]

    def __init__(self, config: Config, model: str, warn: Callable[[str], None]) -> None:
        """`model` is the program's own name for one, or empty for the one that the user chose."""
        self._llm = config.llm
        self._model = model
        self._warn = warn
        self._folder = Path(tempfile.mkdtemp(prefix="arbor-program-", dir=TMP)).resolve()
        self._process = SealedProcess(config, self._folder)
        self._answer = Answer()  # the one that is arriving
        self._requests: dict[str, Event] = {}  # for the results of calls, by the call's id
        self._results: dict[str, Illustrated] = {}  # those that it has not asked for yet
        self._was_given_results = False

    @classmethod
    def path(cls) -> str:
        """Return where the program is, or raise `UsageError`."""
        path = shutil.which(cls.command)
        if not path:
            raise UsageError(
                f"`{cls.command}` is not on PATH. "
                f"Install {cls.title}, and sign in with `{cls.login_command}`."
            )
        return os.path.abspath(path)  # noqa: PTH100 - a link keeps its name

    @abstractmethod
    async def start(self, system: str, prompt: str, tools: list[Function]) -> None:
        """Start the program, with these tools and no others."""

    @abstractmethod
    def _read(self, event: Event) -> bool:
        """Take in what the program has printed. Return whether the answer is now whole."""

    @abstractmethod
    def _send_result(self, request: Event, result: Illustrated) -> None:
        """Answer the program's request for the result of a call."""

    async def next_answer(self) -> Answer:
        """Return the model's next reply.

        Raise `UsageLimit`, `Overflow`, `ProgramBroke`, or another `ArborError` that no retry mends.
        """
        self._answer = Answer()
        while True:
            event = await self._process.receive()
            try:
                is_whole = self._read(event)
            except (KeyError, TypeError, AttributeError):
                quoted = one_line(str(event), 200)
                raise ProgramBroke(f"Arbor can't read what this version prints: {quoted}") from None
            if is_whole:
                has_missed_results = self._answer.is_astray or bool(self._results)
                self._answer.is_astray = self._was_given_results and has_missed_results
                return self._answer

    def give_results(self, results: dict[str, Illustrated]) -> None:
        """Hand over the results of the last reply's calls, by their ids."""
        self._results = dict(results)
        self._was_given_results = True
        self._pass_results_on()

    async def close(self) -> None:
        try:
            await self._process.stop()
        finally:
            remove_tree(self._folder)

    def _on_call(self, id: str, request: Event) -> None:
        self._requests[id] = request
        self._pass_results_on()

    def _pass_results_on(self) -> None:
        for id in self._requests.keys() & self._results.keys():
            self._send_result(self._requests.pop(id), self._results.pop(id))

    def _not_signed_in(self, words: str) -> ArborError:
        return NotSignedIn(
            f"{self.title} is not signed in: {one_line(words, 300).rstrip('.')}. "
            f"Run `{self.login_command}`. An API key doesn't take the place of a login here; "
            "to pay by key, pick that provider in `arbor setup`."
        )
