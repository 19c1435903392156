"""Reminds a model that drafts a contract of the limits in the goal that no guard enforces."""

from collections.abc import Collection

from arbor.agents.llm import AskAgain
from arbor.agents.templates import render
from arbor.guesses.goal_limits import limits_in


class GuardReminder:
    """Sends a draft back once, since only the model can tell whether a limit is a rule."""

    def __init__(self, tool: str, may_ask_for_harness: bool) -> None:
        self._tool = tool
        self._may_ask_for_harness = may_ask_for_harness
        self._mentioned: set[str] = set()

    def check(self, goal: str, guards: Collection[str]) -> None:
        """Raise `AskAgain` if the goal has more limits than guards, and one of them is new."""
        limits = limits_in(goal)
        if len(limits) <= len(guards) or self._mentioned.issuperset(limits):
            return
        self._mentioned.update(limits)
        remark = render(
            "remark",
            kind="unguarded",
            limits=limits,
            tool=self._tool,
            may_ask_for_harness=self._may_ask_for_harness,
        )
        raise AskAgain(remark)
