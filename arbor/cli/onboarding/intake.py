"""The conversation that leads from a sentence to a confirmed contract."""

import asyncio
import re
import shlex
import sys
from contextlib import ExitStack

from arbor.agents.intake.agent import HARNESS, Intake, Occasion
from arbor.agents.llm import check_models
from arbor.audit.audit import Audit
from arbor.cli.ask import ask, confirm, insist, say
from arbor.cli.onboarding.contract import GOAL, Contract, Terms
from arbor.cli.onboarding.evaluation import Evaluation
from arbor.cli.onboarding.model_setup import set_up
from arbor.cli.onboarding.screen import audit_screen, contract_screen
from arbor.cli.onboarding.scripts import choose_editable, unprotecting_override
from arbor.config import Settings, keys
from arbor.config.loading import groups
from arbor.errors import ArborError, UsageError
from arbor.lab import choose_sandbox, preflight

_MAX_REPAIRS = 2
_PLUGIN_USAGE = "Type /plugin load NAME [PROFILE], /plugin unload or /plugin reset."


def is_setting(text: str) -> bool:
    """A sentence that happens to start like one, as in "lr=0.1 is too high", is not."""
    start = re.match(r"[+~]*([A-Za-z_]\w*)[\w./-]*=|~([a-z_]+)(\.\S+)*$", text)
    return bool(start and (" " not in text or start[1] in keys.children(())))


class Conversation:
    def __init__(self, contract: Contract, unattended: bool) -> None:
        self._contract, self._unattended = contract, unattended
        self._agent: Intake | None = None
        self._loop = asyncio.Runner()  # litellm's connections belong to one event loop
        self._stack = ExitStack()
        self._evaluation = Evaluation(contract, unattended, self._stack)
        self._brief = ""  # for a harness that the model has asked for
        self._occasion: Occasion = "open"
        self._user_answered = False
        self._typed: list[str] = []  # the user's settings that the model has not heard of
        self._asked_about: set[str] = set()
        self._unseen_commands = False  # a model wrote them, and the user has not seen them yet

    @property
    def _settings(self) -> Settings:
        return self._contract.settings

    def run(self) -> bool:
        """Whether the contract was confirmed, and so saved."""
        preflight.install_example(self._settings.config.task, self._settings.repo)
        preflight.check_repository(self._settings.repo, self._settings.config)
        with self._loop, self._stack:
            self._learn_goal()
            if not self._settings.config.task.eval.dev:
                self._consult("open")
            if not self._review():
                return False
            if path := self._contract.save():
                say(f"The contract is in {path}. Next time, `arbor run` needs no chat.")
            self._evaluation.adopt(path)
            return True

    def _learn_goal(self) -> None:
        if self._unattended and not (
            self._settings.config.task.goal or self._settings.config.task.eval.dev
        ):
            raise UsageError('--yes needs a goal, as in: arbor "Make it faster" --yes')
        while not (self._unattended or self._settings.config.task.goal):
            if not self._obey(answer := insist("What should get better")):
                self._contract.set({GOAL: answer})

    def _review(self) -> bool:
        audit, basis = None, None
        while True:
            if basis != self._evaluation.basis():
                audit, basis = self._measure(), self._evaluation.basis()
            measured = audit.measured if audit else None
            if measured and not self._unattended and (opened := self._ask_about(measured.training)):
                self._contract.override(
                    setting := unprotecting_override(self._settings.config.task.protected, opened)
                )
                self._typed.append(setting)
                continue
            say(f"\n{contract_screen(self._settings.config, measured)}\n")
            if audit and audit.findings:
                say(f"{audit_screen(audit)}\n")
            if self._unattended:
                return True
            if self._evaluation.holes:
                say('To have a model mend the evaluation, type "mend it".')
            start = "Commit the benchmark, and start?" if self._evaluation.is_drafted else "Start?"
            offer = f"{start} y, n" if measured else "Leave with n, measure again with y"
            while not (answer := ask(f"{offer}, or amend it in words or as key=value")):
                pass
            if answer.lower() in ("n", "no", "q", "quit", "exit", "/quit", "/exit"):
                return False
            if answer.lower() in ("y", "yes", "ok", "go", "start"):
                if measured:
                    return True
                basis = None
            elif not self._obey(answer):
                self._amend(answer)

    def _ask_about(self, scripts: list[str]) -> list[str]:
        new = [script for script in scripts if script not in self._asked_about]
        self._asked_about.update(new)
        return choose_editable(new)

    def _measure(self) -> Audit | None:
        for repairs_left in range(_MAX_REPAIRS, -1, -1):
            if not self._may_run():
                return None
            try:
                return self._loop.run(self._evaluation.measure())
            except UsageError as error:
                if self._unattended and not (self._agent and repairs_left):
                    raise
                say(str(error))
                before = self._evaluation.basis()
                if self._agent and repairs_left:
                    self._consult("failed", error.public)
                if self._evaluation.basis() == before and self._unattended:
                    raise
                if self._evaluation.basis() == before:
                    break
        return None

    def _may_run(self) -> bool:
        is_risky = (
            self._unseen_commands
            and not self._unattended
            and not choose_sandbox(self._settings.config).sealed
        )
        if is_risky:
            say(f"\n{contract_screen(self._settings.config, None)}\n")
        self._unseen_commands = False
        return not is_risky or confirm("There is no sandbox. Run these commands as yourself?")

    def _obey(self, text: str) -> bool:
        """Carries out a /plugin command or settings, and says whether the text was one of those."""
        if not (re.match(r"/[a-z]+(\s|$)", text) or is_setting(text)):
            return False
        try:
            if text.startswith("/"):
                self._plugin(text.split())
            else:
                self._contract.override(*_settings_in(text))
            self._typed += _settings_in(text)
        except UsageError as error:
            say(str(error))
        return True

    def _plugin(self, words: list[str]) -> None:
        match words:
            case ["/plugin", "load", name, *profile] if len(profile) <= 1:
                self._contract.use_plugin(name, *profile)
            case ["/plugin", "unload"]:
                self._contract.use_plugin("none")
            case ["/plugin", "reset"]:
                self._contract.reset_plugin()
            case _:
                raise UsageError(
                    f"{_PLUGIN_USAGE} Plugins: {', '.join(groups.options('plugin', self._settings.repo))}"
                )

    def _amend(self, text: str) -> None:
        """A model that fails here loses the user nothing."""
        try:
            self._consult("amend", text)
        except ArborError as error:
            say(str(error))

    def _consult(self, occasion: Occasion, text: str = "") -> None:
        """Lets the model work, and passes its questions on, until it has proposed or has only answered."""
        agent, self._occasion = self._agent or self._hire(), occasion
        question = self._turn(agent, occasion, text)
        if question and self._unattended and occasion == "open":
            question = self._turn(agent, "answer", "")
        while question:
            if self._unattended:
                raise UsageError(f"Intake could not finish unattended. The model says: {question}")
            say(f"\n{question}\n")
            if occasion != "open":
                return
            if self._obey(answer := insist("You")):
                if self._settings.config.task.eval.dev:
                    return
                continue
            self._user_answered = True
            question = self._turn(agent, "answer", answer)

    def _turn(self, agent: Intake, occasion: Occasion, text: str) -> str | None:
        typed, self._typed = self._typed, []
        holes = [
            f"{hole.way}. {hole.evidence} Cure: {hole.cure}" for hole in self._evaluation.holes
        ]
        question = self._loop.run(agent.turn(occasion, text, self._settings, typed, holes))
        if brief := self._brief:
            self._brief = ""
            self._loop.run(self._evaluation.draft(brief))
        return question

    def _hire(self) -> Intake:
        llm = self._settings.config.llm
        if not (llm.model or llm.coordinator_model):
            if (
                self._unattended
                or not sys.stdin.isatty()
                or not confirm("No model is set. Set one up now?")
            ):
                raise UsageError(
                    "Intake needs a model: run `arbor setup`. Or, without one, `arbor init`."
                )
            set_up()
            self._contract.override()
        say("Reading the repository ...")
        for warning in check_models(self._settings.config):
            say(warning)
        self._agent = Intake(self._settings, self._accept, lambda action: say(f"  {action}"))
        self._evaluation.has_model = True
        return self._agent

    def _accept(self, terms: Terms) -> None:
        brief = terms.pop(HARNESS, "")
        if self._occasion == "amend":
            self._contract.set(terms)
        else:
            if self._user_answered and GOAL in terms:
                self._contract.set({GOAL: terms[GOAL]})
            self._contract.draft(terms)
        self._unseen_commands |= any(key[:2] == ("task", "eval") for key in terms)
        if not (self._settings.config.task.eval.dev or brief):
            raise UsageError("The contract needs dev_command, or harness.")
        self._brief = brief


def _settings_in(text: str) -> list[str]:
    """Several settings as a shell would split them, or one whose value has spaces."""
    try:
        words = shlex.split(text)
    except ValueError:
        return [text]
    return words if len(words) > 1 and all(map(is_setting, words)) else [text]
