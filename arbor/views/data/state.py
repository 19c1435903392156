"""A study's state in words: whether it runs, what it waits for, and why it stopped."""

from typing import NamedTuple

from arbor.text import duration, start_and_end
from arbor.tree import ROOT, StopReason, Tree


class State(NamedTuple):
    """A study's state. As text it reads like "finished: ran all its experiments"."""

    # One of: running, paused, waiting, finished, aborted, interrupted, stopped, failed,
    # not running, damaged.
    label: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.label}: {self.reason}" if self.reason else self.label


# For each reason to stop: the state, and the end of the sentence "The study stopped because ...".
_STOPS: dict[StopReason, tuple[State, str]] = {
    "max_cycles": (
        State("finished", "ran all its experiments"),
        "it ran all the experiments that it was allowed",
    ),
    "time": (State("finished", "out of time"), "its time was up"),
    "cost": (State("finished", "cost budget used up"), "its cost budget was used up"),
    "tokens": (State("finished", "token budget used up"), "its token budget was used up"),
    "target": (State("finished", "reached its target"), "it reached its target"),
    "converged": (State("finished", "no more gains"), "experiments had stopped bringing gains"),
    "exhausted": (State("finished", "out of ideas"), "no ideas were left to try"),
    "needs_review": (State("stopped", "needs a person"), "it needs a person"),
    "aborted": (State("aborted"), "it was aborted"),
    "interrupted": (State("interrupted"), "it was interrupted"),
    "error": (State("failed", "stopped by an error"), "of an error"),
}


def study_state(tree: Tree) -> State:
    """Return the study's state. Only a tree from `follow` knows whether its process is gone."""
    if tree.damage:
        return State("damaged")
    if tree.stopped:
        state, _ = _STOPS[tree.stopped.reason]
        return state
    if tree.is_abandoned:
        return State("not running")
    if tree.question:
        return State("waiting", "needs an answer")
    if tree.waits_until > tree.at:
        return State("waiting", "at a usage limit")
    return State("paused" if tree.paused else "running")


def all_failed(tree: Tree) -> bool:
    """Return whether experiments have ended, and every one of them failed."""
    failures = [node.status == "failed" and not node.is_only_a_seed for node in tree.finished]
    return bool(failures) and all(failures)


def ending(tree: Tree) -> str:
    """Say why the study stopped."""
    if not tree.stopped:
        return "The study has not finished."
    reason = tree.stopped.reason
    if reason in ("exhausted", "max_cycles") and all_failed(tree):
        last = tree.finished[-1]
        return (
            "The study stopped with no score: every experiment failed. "
            f"The last, node {last.id}: {start_and_end(last.reason, 300).rstrip('.')}. "
            "`arbor doctor` checks the machine and the model."
        )

    detail = f" {tree.stopped.detail}" if tree.stopped.detail else ""
    if reason == "exhausted" and detail:
        return f"The study stopped because the strategist chose to.{detail}"
    _, cause = _STOPS[reason]
    return f"The study stopped because {cause}.{detail}"


def if_unanswered(tree: Tree) -> str:
    """Say what happens if nobody answers the study's question."""
    ui = tree.config.ui
    if ui.unanswered == "wait":
        return "The study waits until someone answers (ui.unanswered=wait)."

    is_about_a_node = tree.question is not None and tree.question.node != ROOT
    if ui.unanswered == "stop":
        outcome = "the study stops, and can be resumed"
    elif is_about_a_node and ui.unanswered == "approve":
        outcome = "the idea runs"
    elif is_about_a_node and ui.unanswered == "skip":
        outcome = "the idea is skipped"
    else:
        outcome = "the strategist chooses"
    timeout = duration(ui.answer_timeout)
    return f"With no answer in {timeout}, {outcome} (ui.unanswered={ui.unanswered})."
