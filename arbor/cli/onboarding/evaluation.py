"""The contract's evaluation during intake: a drafted harness, the baselines, and the audit."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from arbor.audit.audit import Audit, audit
from arbor.audit.findings import Finding, Hole
from arbor.bench.adoption import adopt
from arbor.bench.workshop import Workshop
from arbor.bench.writer import MAX_TURNS, Writer
from arbor.cli.ask import ask, say
from arbor.cli.onboarding.contract import Contract, Terms
from arbor.cli.onboarding.screen import MEASURING
from arbor.config import Settings
from arbor.errors import UsageError
from arbor.gate.conditions import Gap
from arbor.lab import check_model_may_write_code
from arbor.lab.repo.trial_data import TrialData
from arbor.views.data.wording import spending

_LONG_AUDIT_SECONDS = 120  # a shorter audit runs without a question


class Evaluation:
    """The evaluation that a contract names, or that a model drafts for it, and its latest audit."""

    def __init__(self, contract: Contract, unattended: bool, stack: ExitStack) -> None:
        self._contract = contract
        self._unattended = unattended
        self._stack = stack
        self._data = stack.enter_context(TrialData(contract.settings.repo))
        self._drafting: tuple[Workshop, Writer] | None = None
        self._draft_commit: str | None = None
        self._audit: Audit | None = None
        self._audited_inputs: dict[str, Any] = {}
        self.has_model = False  # whether a model takes part in this intake

    @property
    def _settings(self) -> Settings:
        return replace(self._contract.settings, base=self._draft_commit)

    @property
    def is_drafted(self) -> bool:
        """Whether a model has written a harness."""
        return self._draft_commit is not None

    @property
    def holes(self) -> list[Hole]:
        """The ways to a false gain that the latest audit found."""
        if self._audit and self._audit.findings:
            return self._audit.findings.holes
        return []

    @property
    def findings(self) -> list[Finding]:
        """The holes and the suspicions, of which a model hears when the user asks for a change."""
        if self._audit and self._audit.findings:
            return [*self.holes, *self._audit.findings.suspicions]
        return []

    def inputs(self) -> dict[str, Any]:
        """Return all that the baselines depend on."""
        terms = self._settings.config.model_dump(
            include={"task", "sandbox", "hooks"}, exclude={"task": {"goal"}}
        )
        return terms | {"commit": self._draft_commit}

    async def measure(self) -> Audit:
        """Return the baselines and their audit. They run again only if their inputs changed."""
        inputs = self.inputs()
        if self._audit and inputs == self._audited_inputs:
            return self._audit
        say(MEASURING)
        self._audit = await audit(
            self._settings,
            self._agree_to_audit,
            model="if_sound" if self.has_model else "never",
            progress=say,
        )
        self._audited_inputs = inputs
        return self._audit

    def _agree_to_audit(self, cost: str, seconds: float) -> bool:
        # A contract that is bundled, or that a script starts as it stands, has hardly any intake.
        starts_as_it_stands = self._unattended and not self.has_model
        if self._settings.config.task.example or starts_as_it_stands:
            return False
        say(cost)
        # A draft takes long, and nobody watches it.
        if self._unattended or self._drafting or seconds < _LONG_AUDIT_SECONDS:
            return True
        return ask("Run it? (Y/n)").lower() not in ("n", "no")

    async def draft(self, brief: str) -> None:
        """Have a model write a harness. If it fails, the contract is left as it was."""
        if not self._drafting:
            self._drafting = self._start_drafting()
        workshop, writer = self._drafting
        commit_before = self._draft_commit
        contract_before = self._contract.snapshot()
        say(
            f"A model is writing the benchmark, in up to {MAX_TURNS} replies. "
            "Your checkout stays as it is ..."
        )
        try:
            summary = await writer.write(brief, self._settings, self.findings)
        except BaseException:
            self._draft_commit = commit_before
            self._contract.restore(contract_before)
            raise
        diff = workshop.diff(str(self._draft_commit))
        say(f"\n{diff}\n\n{summary}\n\nWriting that took {spending(writer.meter.usage)}.")

    def _start_drafting(self) -> tuple[Workshop, Writer]:
        check_model_may_write_code(self._settings.config)
        workshop = Workshop(self._settings, self._data, self._stack)
        writer = Writer(self._settings, workshop, self._try_draft, say_action, self._gaps)
        return workshop, writer

    def _gaps(self) -> list[Gap]:
        return self._audit.measured.gaps if self._audit else []

    async def _try_draft(self, commit: str, terms: Terms) -> list[Hole]:
        """Measure and audit what the writer has written, and return the holes to mend."""
        self._contract.set(terms)
        self._draft_commit = commit
        self._audit = None
        try:
            await self.measure()
        except UsageError as error:
            # The user sees the whole error, and the writer only what isn't held out.
            say(str(error))
            raise UsageError(error.public) from None
        for hole in self.holes:
            say(f"  The audit found a hole, and the writer is told: {hole.way}.")
        return self.holes

    def adopt(self, contract_file: Path | None) -> None:
        """Commit the drafted harness, if there is one, to the user's checkout."""
        if self._draft_commit:
            project = self._settings.repo
            say(adopt(project, self._draft_commit, "Add a benchmark", self._data, contract_file))


def say_action(action: str) -> None:
    """Print what a model is doing, set in from the conversation."""
    say(f"  {action}")
