"""`arbor start`: agrees on a contract with the user, and launches its study."""

from arbor.cli import launch
from arbor.cli.ask import say
from arbor.cli.finding import find_study
from arbor.cli.onboarding.contract import Contract
from arbor.cli.onboarding.intake import Conversation, is_setting
from arbor.cli.operations.run import Place, resume_in_place
from arbor.config import Invocation
from arbor.lab.repo.preflight import check_run_name


def split_goal_and_overrides(goal: str | None, words: list[str]) -> tuple[str | None, list[str]]:
    """Return the goal, with each word added that is no setting, and the words that are settings."""
    goal_parts = [goal] if goal else []
    overrides = []
    for word in words:
        if is_setting(word):
            overrides.append(word)
        elif word:
            goal_parts.append(word)
    whole_goal = " ".join(goal_parts).strip()
    return whole_goal or None, overrides


def start_study(invocation: Invocation, run_name: str | None, *, resume: bool, yes: bool) -> None:
    """Hold the intake conversation and launch the study, or resume one with no conversation."""
    if resume:
        resume_in_place(find_study(invocation.cwd, run_name), invocation, yes, Place())
        return
    if run_name:
        check_run_name(run_name)

    contract = Contract(invocation)
    is_confirmed = Conversation(contract, unattended=yes).run()
    if is_confirmed:
        launch.launch(contract.settings, run_name, yes)
    else:
        say("Nothing was saved or started.")
