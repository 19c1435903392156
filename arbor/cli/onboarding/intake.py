"""The conversation that leads from a sentence to a confirmed contract."""

import asyncio
import re
import shlex
import sys
from contextlib import ExitStack

from arbor.agents.intake.agent import HARNESS, Intake, Occasion
from arbor.agents.llm.connection import check_players, programs_to_offer
from arbor.audit.audit import Audit
from arbor.cli.ask import ask, confirm, insist, say, warn
from arbor.cli.onboarding.contract import GOAL, Contract, Terms
from arbor.cli.onboarding.evaluation import Evaluation, say_action
from arbor.cli.onboarding.model_setup import set_up
from arbor.cli.onboarding.screen import audit_screen, show_contract
from arbor.cli.onboarding.scripts import choose_editable, unprotecting_override
from arbor.config import Settings, Task, keys
from arbor.config.loading import groups
from arbor.errors import ArborError, UsageError
from arbor.lab import choose_sandbox, preflight

_MAX_REPAIRS = 2
_PLUGIN_USAGE = "Type /plugin load NAME [PROFILE], /plugin unload or /plugin reset."
_YES = ("y", "yes", "ok", "go", "start")
_NO = ("n", "no", "q", "quit", "exit", "/quit", "/exit")

_ASSIGNMENT = re.compile(r"[+~]*(?P<section>[A-Za-z_]\w*)[\w./-]*=")  # task.goal=...
_DELETION = re.compile(r"~[a-z_]+(\.\S+)*$")  # ~task.eval.test
_SLASH_COMMAND = re.compile(r"/[a-z]+(\s|$)")


def is_setting(text: str) -> bool:
    """Return whether the text is an override, and not a sentence such as "lr=0.1 is too high"."""
    assignment = _ASSIGNMENT.match(text)
    if not assignment:
        return bool(_DELETION.match(text))
    return " " not in text or assignment["section"] in keys.children(())


def _split_settings(text: str) -> list[str]:
    """Return several settings as a shell would split them, or one whose value has spaces."""
    try:
        words = shlex.split(text)
    except ValueError:
        return [text]
    if len(words) > 1 and all(is_setting(word) for word in words):
        return words
    return [text]


class Conversation:
    """Intake: the user, and a model where one is needed, fill in a contract and review it."""

    def __init__(self, contract: Contract, unattended: bool) -> None:
        self._contract = contract
        self._unattended = unattended
        self._agent: Intake | None = None
        self._loop = asyncio.Runner()  # litellm's connections belong to one event loop
        self._stack = ExitStack()
        self._evaluation = Evaluation(contract, unattended, self._stack)
        self._harness_brief = ""  # for a harness that the model has asked for
        self._occasion: Occasion = "open"
        self._user_answered = False
        self._unreported_settings: list[str] = []  # the user's, which the model has not heard of
        self._scripts_asked_about: set[str] = set()
        self._has_unseen_commands = False  # a model wrote them, and the user has not seen them

    @property
    def _settings(self) -> Settings:
        return self._contract.settings

    @property
    def _task(self) -> Task:
        return self._settings.config.task

    def run(self) -> bool:
        """Hold the conversation. Return whether the contract was confirmed, and so saved."""
        preflight.install_example(self._task, self._settings.repo)
        preflight.check_repository(self._settings.repo, self._settings.config)
        with self._loop, self._stack:
            if not self._agree():
                return False
            path = self._contract.save()
            if path:
                say(f"The settings are saved in {path}. Next time, just type `arbor run`.\n")
            self._evaluation.adopt(path)
            return True

    def _agree(self) -> bool:
        """Fill in the contract, and return whether the user confirms it."""
        try:
            self._ask_for_goal()
            if not self._task.eval.dev:
                self._consult("open")
            return self._review()
        except KeyboardInterrupt:
            say("\nStopped. No settings were saved, and no study was started.")
            raise

    def _ask_for_goal(self) -> None:
        if self._unattended:
            if not (self._task.goal or self._task.eval.dev):
                raise UsageError('--yes needs a goal, as in: arbor "Make it faster" --yes')
            return
        while not self._task.goal:
            answer = insist("What should get better")
            if _is_command(answer):
                self._run_command(answer)
            else:
                self._contract.set({GOAL: answer})

    def _review(self) -> bool:
        """Show the contract and take amendments. Return whether the user confirms it."""
        audit = None
        measured_inputs = None
        while True:
            if measured_inputs != self._evaluation.inputs():
                audit = self._measure()
                measured_inputs = self._evaluation.inputs()
            if audit and self._offer_to_unprotect(audit.measured.training):
                continue
            self._show_contract(audit)
            if self._unattended:
                return True

            answer = self._ask_to_start(is_measured=audit is not None)
            if answer.lower() in _NO:
                return False
            if answer.lower() in _YES:
                if audit:
                    return True
                measured_inputs = None  # so that it is measured again
            elif _is_command(answer):
                self._run_command(answer)
            else:
                self._amend(answer)

    def _offer_to_unprotect(self, scripts: list[str]) -> bool:
        """Ask, once for each script, whether agents may edit it. Return whether any now may be."""
        if self._unattended:
            return False
        new_scripts = [script for script in scripts if script not in self._scripts_asked_about]
        self._scripts_asked_about.update(new_scripts)
        editable = choose_editable(new_scripts)
        if not editable:
            return False
        override = unprotecting_override(self._task.protected, editable)
        self._contract.override(override)
        self._unreported_settings.append(override)
        return True

    def _show_contract(self, audit: Audit | None) -> None:
        measured = audit.measured if audit else None
        show_contract(self._settings.config, measured)
        if audit and audit.findings:
            say(f"{audit_screen(audit)}\n")

    def _ask_to_start(self, is_measured: bool) -> str:
        if self._evaluation.findings:
            say('To have a model fix the evaluation, type "fix it".')
        if not is_measured:
            choices = "Type y to measure again, n to leave"
        elif self._evaluation.is_drafted:
            choices = "Commit the benchmark with these settings (arbor.yaml), and start? Type y, n"
        else:
            choices = "Start? Type y, n"
        answer = ""
        while not answer:
            answer = ask(f"{choices}, or a change, in words or as KEY=VALUE")
        return answer

    def _measure(self) -> Audit | None:
        """Return the baselines and their audit, or None if the evaluation fails or may not run.

        If a model takes part, it gets a few tries at repairing a failed evaluation.
        """
        repairs = 0
        while self._confirm_unseen_commands():
            try:
                return self._loop.run(self._evaluation.measure())
            except UsageError as error:
                can_repair = self._agent is not None and repairs < _MAX_REPAIRS
                if self._unattended and not can_repair:
                    raise
                say(str(error))
                if can_repair and self._repair(error):
                    repairs += 1
                    continue
                if self._unattended:
                    raise
                return None
        return None

    def _repair(self, error: UsageError) -> bool:
        """Tell the model why the evaluation failed. Return whether it changed the evaluation."""
        inputs_before = self._evaluation.inputs()
        self._consult("failed", error.public)
        return self._evaluation.inputs() != inputs_before

    def _confirm_unseen_commands(self) -> bool:
        """Return whether the evaluation may run. Ask first if a model's would run unsandboxed."""
        has_unseen_commands = self._has_unseen_commands
        self._has_unseen_commands = False
        if not has_unseen_commands or self._unattended:
            return True
        if choose_sandbox(self._settings.config).sealed:
            return True
        self._show_contract(None)
        return confirm("There is no sandbox. Run these commands as yourself?")

    def _run_command(self, text: str) -> None:
        """Carry out a /plugin command or settings. An error is printed, and changes nothing."""
        settings = _split_settings(text)
        try:
            if text.startswith("/"):
                self._run_plugin_command(text.split())
            else:
                self._contract.override(*settings)
        except UsageError as error:
            say(str(error))
            return
        self._unreported_settings += settings

    def _run_plugin_command(self, words: list[str]) -> None:
        match words:
            case ["/plugin", "load", name]:
                self._contract.use_plugin(name)
            case ["/plugin", "load", name, profile]:
                self._contract.use_plugin(name, profile)
            case ["/plugin", "unload"]:
                self._contract.use_plugin("none")
            case ["/plugin", "reset"]:
                self._contract.reset_plugin()
            case _:
                plugins = ", ".join(groups.options("plugin", self._settings.repo))
                raise UsageError(f"{_PLUGIN_USAGE} Plugins: {plugins}")

    def _amend(self, text: str) -> None:
        """Pass the user's words to the model. If it fails, the user loses nothing."""
        try:
            self._consult("amend", text)
        except ArborError as error:
            say(str(error))

    def _consult(self, occasion: Occasion, text: str = "") -> None:
        """Let the model work, and pass its questions on, until it has proposed or only answered."""
        agent = self._agent or self._start_agent()
        self._occasion = occasion
        question = self._take_turn(agent, occasion, text)
        if question and self._unattended and occasion == "open":
            # An empty answer tells the model that nobody is there.
            question = self._take_turn(agent, "answer", "")
        if question and self._unattended:
            raise UsageError(
                f"The model needs an answer, so run this without --yes. It says: {question}"
            )

        while question:
            say(f"\n{question}\n")
            if occasion != "open":
                return
            answer = insist("You")
            if _is_command(answer):
                self._run_command(answer)
                if self._task.eval.dev:
                    return
            else:
                self._user_answered = True
                question = self._take_turn(agent, "answer", answer)

    def _take_turn(self, agent: Intake, occasion: Occasion, text: str) -> str | None:
        """Run one turn of the model, and draft any harness that it asks for. Return its words."""
        unreported = self._unreported_settings
        self._unreported_settings = []
        holes = [finding.summary for finding in self._evaluation.findings]
        question = self._loop.run(agent.turn(occasion, text, self._settings, unreported, holes))

        brief = self._harness_brief
        if brief:
            self._harness_brief = ""
            self._loop.run(self._evaluation.draft(brief))
        return question

    def _start_agent(self) -> Intake:
        llm = self._settings.config.llm
        if not (llm.model or llm.coordinator_model):
            self._offer_model_setup()
        say("Reading the repository ...")
        warn(*check_players(self._settings.config))
        self._agent = Intake(self._settings, self._accept_proposal, say_action)
        self._evaluation.has_model = True
        return self._agent

    def _offer_model_setup(self) -> None:
        may_ask = not self._unattended and sys.stdin.isatty()
        if not (may_ask and confirm("No model is set. Set one up now?")):
            raise UsageError(
                "No model is set. Run `arbor setup` to choose one, "
                "or `arbor init` to set up the project without one." + programs_to_offer()
            )
        set_up()
        self._contract.reload()

    def _accept_proposal(self, terms: Terms) -> None:
        """Apply the model's terms. They replace the user's only where the user asked for that."""
        brief = terms.pop(HARNESS, "")
        if self._occasion == "amend":
            self._contract.set(terms)
        else:
            if self._user_answered and GOAL in terms:
                self._contract.set({GOAL: terms[GOAL]})
            self._contract.draft(terms)
        if any(key[:2] == ("task", "eval") for key in terms):
            self._has_unseen_commands = True
        if not (self._task.eval.dev or brief):
            raise UsageError("The contract needs dev_command, or harness.")
        self._harness_brief = brief


def _is_command(text: str) -> bool:
    """Return whether the text is a slash command or a setting, which need no model."""
    return bool(_SLASH_COMMAND.match(text)) or is_setting(text)
