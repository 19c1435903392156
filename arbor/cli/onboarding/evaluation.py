"""The contract's evaluation during intake: a harness that a model may draft, its baselines, and its audit."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from arbor.audit.audit import Audit, audit
from arbor.audit.findings import Hole
from arbor.bench.harness import TrialData, adopt
from arbor.bench.workshop import Workshop
from arbor.bench.writer import MAX_TURNS, Writer
from arbor.cli.ask import ask, say
from arbor.cli.onboarding.contract import Contract, Terms
from arbor.config import Settings
from arbor.errors import UsageError
from arbor.lab import check_model_may_write_code
from arbor.views.data.wording import spending

_WORTH_ASKING = 120  # seconds of audit


class Evaluation:
    def __init__(self, contract: Contract, unattended: bool, stack: ExitStack) -> None:
        self._contract, self._unattended, self._stack = contract, unattended, stack
        self._data = stack.enter_context(TrialData(contract.settings.repo))
        self._drafting: tuple[Workshop, Writer] | None = None
        self._commit: str | None = None  # of the drafted harness
        self._latest: tuple[dict[str, Any], Audit] | None = None
        self.has_model = False  # a model takes part in this intake

    @property
    def _settings(self) -> Settings:
        return replace(self._contract.settings, base=self._commit)

    def basis(self) -> dict[str, Any]:
        """What the baselines depend on."""
        terms = self._settings.config.model_dump(
            include={"task", "sandbox", "hooks"}, exclude={"task": {"goal"}}
        )
        return terms | {"commit": self._commit}

    @property
    def holes(self) -> list[Hole]:
        return self._latest[1].findings.holes if self._latest and self._latest[1].findings else []

    async def measure(self) -> Audit:
        if not self._latest or self._latest[0] != self.basis():
            say("Measuring the baselines ...")
            self._latest = (
                self.basis(),
                await audit(
                    self._settings, self._agree, model="if_sound" if self.has_model else "never"
                ),
            )
        return self._latest[1]

    def _agree(self, cost: str, seconds: float) -> bool:
        """A contract that is bundled, or that a script starts as it stands, has no intake to speak of."""
        if self._settings.config.task.example or (self._unattended and not self.has_model):
            return False
        say(cost)
        asks = seconds >= _WORTH_ASKING and not (
            self._unattended or self._drafting
        )  # a draft takes long, unwatched
        return not asks or ask("Run it? (Y/n)").lower() not in ("n", "no")

    async def draft(self, brief: str) -> None:
        """If the writer fails, the contract is left as it was."""
        if not self._drafting:
            self._drafting = self._hire()
        (workshop, writer), before = self._drafting, (self._commit, self._contract.state)
        say(
            f"A model is writing the benchmark, in up to {MAX_TURNS} replies. Your checkout stays as it is ..."
        )
        try:
            summary = await writer.write(brief, self._settings, self.holes)
        except BaseException:
            self._commit, self._contract.state = before
            raise
        diff = workshop.diff(str(self._commit))
        say(f"\n{diff}\n\n{summary}\n\nWriting that took {spending(writer.meter.usage)}.")

    def _hire(self) -> tuple[Workshop, Writer]:
        check_model_may_write_code(self._settings.config)
        workshop = Workshop(self._settings, self._data, self._stack)
        return workshop, Writer(
            self._settings, workshop, self._try, lambda action: say(f"  {action}")
        )

    async def _try(self, commit: str, terms: Terms) -> list[Hole]:
        self._contract.set(terms)
        self._commit, self._latest = commit, None
        try:
            await self.measure()
        except UsageError as error:
            say(str(error))
            raise UsageError(error.public) from None
        for hole in self.holes:
            say(f"  The audit found a hole, and the writer is told: {hole.way}.")
        return self.holes

    @property
    def is_drafted(self) -> bool:
        return self._commit is not None

    def adopt(self, contract_file: Path | None) -> None:
        if self._commit:
            self._data.keep()
            say(adopt(self._settings.repo, self._commit, "Add a benchmark", contract_file))
