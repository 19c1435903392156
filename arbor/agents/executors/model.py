"""The executor that is a model with tools, and the brief that every executor gets."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from arbor.agents.executors.tune_tool import tune_tool
from arbor.agents.llm import (
    Agent,
    OutOfTurns,
    Tool,
    Transcript,
    Unusable,
    connect_in_study,
    json_object,
)
from arbor.agents.llm.file_tools import outline, read_tool, write_tools
from arbor.agents.observe import distinct_insights, nearest_pruned, task_facts
from arbor.agents.plots.tools import executor_plot_tools
from arbor.agents.roles import AgentContext, Assignment, CutShort, Workspace
from arbor.agents.skills import Skill, skill_tools
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import NodeOverBudget, OverBudget, UsageError
from arbor.text import clip, plain
from arbor.tree import AgentView

MAX_REPORT_CHARS = 8000
_MAX_OUTPUT_CHARS = 12_000
_MAX_DIFF_CHARS = 16_000
_MAX_REFUSALS = 2  # of `finish`, while the edits would void the node
_DEFAULT_TIMEOUT = 600  # seconds
_MAX_TIMEOUT = 7 * 24 * 60 * 60


class ModelExecutor:
    """An executor that is a model. A node has one conversation, which outlives a crash."""

    def __init__(self, config: Config, skills: list[Skill]) -> None:
        self._config = config
        self._skills = skills

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        transcript = Transcript(context.folder / "transcript.jsonl")
        label = _task_label(assignment)
        last_label = _last_task_label(transcript)
        is_same_task = label == last_label
        earlier_report = _accepted_report(transcript) if is_same_task else None
        if earlier_report is not None and not assignment.conflicts:
            return earlier_report

        agent = self._make_agent(context, workspace, transcript)
        if is_same_task and earlier_report is None:
            agent.remark("resumed")
        else:
            brief = _brief(
                context.view,
                workspace.paths(),
                assignment,
                insights=self._config.coordinator.insights,
                is_follow_up=last_label is not None,
            )
            agent.say(brief, label)

        max_turns = self._config.executor.max_turns
        try:
            return await agent.run(max_turns)
        except OutOfTurns:
            why = f"it used all its {max_turns} turns (executor.max_turns)"
        except (NodeOverBudget, Unusable) as error:
            why = str(error)
        except OverBudget as error:  # the study ends, through no fault of the executor's
            return _unfinished_report(str(error), transcript)
        raise CutShort(why, _unfinished_report(why, transcript))

    def _make_agent(
        self, context: AgentContext, workspace: Workspace, transcript: Transcript
    ) -> Agent[str]:
        client = connect_in_study(self._config, "executor", context)
        tools = [
            *_work_tools(workspace),
            read_tool(workspace),
            *write_tools(workspace),
            *skill_tools(self._skills),
            *executor_plot_tools(workspace, client),
        ]
        rules = _rules(self._config, context, self._skills)
        return Agent(client, rules, tools, _finish_tool(workspace), transcript)


def brief_with_rules(
    config: Config, context: AgentContext, workspace: Workspace, assignment: Assignment
) -> str:
    """Return the rules and the hypothesis in one text, for an executor without Arbor's tools."""
    rules = _rules(config, context, skills=None)
    brief = _brief(context.view, workspace.paths(), assignment, config.coordinator.insights)
    return f"{rules}\n\n{brief}\n"


def _rules(config: Config, context: AgentContext, skills: list[Skill] | None) -> str:
    """Return the rules, which are the same for every node of a study.

    `skills` is None for a command, which has none of Arbor's tools.
    """
    return render(
        "execute_system",
        task=task_facts(config, context),
        prompts=config.prompts,
        has_tools=skills is not None,
        skills=skills,
        limits=config.executor,
    )


def _brief(
    view: AgentView,
    paths: list[str],
    assignment: Assignment,
    insights: bool,
    is_follow_up: bool = False,
) -> str:
    """Describe one node's task. A follow-up says only what is new since an earlier brief."""
    node, *ancestors = view.lineage(assignment.node)
    return render(
        "execute",
        known=is_follow_up,
        files=outline(paths),
        node=node,
        built_on=view[node.build_on] if node.build_on else None,
        source=view[node.start_from] if node.start_from else None,
        ancestors=ancestors[::-1],
        insights=distinct_insights(ancestors) if insights else set(),
        lessons=nearest_pruned(view, node.id),
        trunk=view.tip,
        assignment=assignment,
    )


def bash_tool(run: Callable[..., Awaitable[tuple[int | None, str]]]) -> Tool[str]:
    """Return a shell tool. `run(command, timeout=...)` gives the exit code and the output."""

    @Tool
    async def bash(
        command: str, timeout: Annotated[float, Field(gt=0, le=_MAX_TIMEOUT)] = _DEFAULT_TIMEOUT
    ) -> str:
        """Run a command at the top of the worktree. Nothing outlives it, so give a long job a
        longer `timeout` (seconds).
        """
        exit_code, output = await run(command, timeout=timeout)
        text = clip(plain(output).strip(), _MAX_OUTPUT_CHARS)
        if exit_code is None:
            status = f"stopped after {timeout:g} s; a longer job needs a larger timeout"
        else:
            status = f"exit code {exit_code}"
        return f"{text}\n[{status}]".strip()

    return bash


def _work_tools(workspace: Workspace) -> list[Tool[str]]:
    @Tool
    async def diff(node: str = "") -> str:
        """Your edits, or those of an earlier `node`."""
        edits = workspace.diff_of(node) if node else await workspace.diff()
        return clip(edits, _MAX_DIFF_CHARS) or "No edits."

    @Tool
    async def evaluate(repeats: int = 1) -> str:
        """Score your edits on dev. `repeats` adds runs with other seeds, to show the noise."""
        return await workspace.evaluate(repeats)

    return [bash_tool(workspace.run), diff, evaluate, tune_tool(workspace)]


def _finish_tool(workspace: Workspace) -> Tool[str]:
    refusals = 0

    @Tool
    async def finish(report: Annotated[str, Field(min_length=1)]) -> str:
        """End the work."""
        nonlocal refusals
        if refusals < _MAX_REFUSALS:
            problems = await workspace.problems()
            if problems:
                refusals += 1
                raise UsageError(render("remark", kind="void", problems=problems))
        return clip(report.strip(), MAX_REPORT_CHARS)

    return finish


def _task_label(assignment: Assignment) -> str:
    """Return the name under which the transcript records this assignment."""
    if assignment.resolving:
        return f"attempt {assignment.attempt}, conflicts"
    return f"attempt {assignment.attempt}"


def _last_task_label(transcript: Transcript) -> str | None:
    """Return the label of the last task that the model was set, or None if it has had none."""
    messages = transcript.since("opens")
    return messages[0]["opens"] if messages else None


def _accepted_report(transcript: Transcript) -> str | None:
    """Return the report of work that was finished just before a crash, or None."""
    messages = transcript.since("model")
    if not messages:
        return None
    last_reply, *results = messages
    if any("opens" in message for message in results):
        return None  # that reply belongs to an earlier task
    for call, result in zip(last_reply.get("tool_calls", []), results, strict=False):
        if result.get("final"):
            arguments = json_object(call["function"]["arguments"]) or {}
            return clip(arguments["report"].strip(), MAX_REPORT_CHARS)
    return None


def _unfinished_report(why: str, transcript: Transcript) -> str:
    last_words = ""
    for message in transcript.since("opens"):
        if "model" in message and message["content"]:
            last_words = message["content"]
    return render("unfinished", why=why.rstrip("."), last_words=last_words)
