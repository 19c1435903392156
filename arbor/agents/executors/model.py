"""The executor that is a model with tools, and the brief that every executor gets."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from arbor.agents.llm import Agent, Client, OutOfTurns, Tool, Transcript, Unusable, json_object
from arbor.agents.llm.file_tools import outline, read_tool, write_tools
from arbor.agents.observe import lessons_near, task_facts
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Workspace
from arbor.agents.skills import Skill, skill_tools
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import OverBudget, UsageError
from arbor.text import clip, plain

_MOST_REFUSALS = 2
LONGEST_REPORT = 8000  # characters


class ModelExecutor:
    def __init__(self, config: Config, skills: list[Skill]) -> None:
        self._config, self._skills = config, skills

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        config = self._config
        transcript = Transcript(context.folder / "transcript.jsonl")
        label = f"attempt {assignment.attempt}" + ", conflicts" * assignment.resolving
        task = transcript.since("opens")
        goes_on = bool(task) and task[0]["opens"] == label
        finished = _accepted_report(transcript) if goes_on else None
        if finished is not None and not assignment.conflicts:
            return finished

        tools = [
            *_work_tools(workspace),
            read_tool(workspace),
            *write_tools(workspace),
            *skill_tools(self._skills),
        ]
        client = Client(config, "executor", context.meter, context.act, context.redact)
        agent = Agent(
            client,
            _rules(config, context, self._skills),
            tools,
            _finish_tool(workspace),
            transcript,
        )
        if goes_on and finished is None:
            agent.remark("resumed")
        else:
            agent.say(_brief(config, context, workspace, assignment, known=bool(task)), label)
        try:
            return await agent.run(config.executor.max_turns)
        except OutOfTurns:
            return _unfinished(f"it used all its {config.executor.max_turns} turns", transcript)
        except OverBudget as error:
            return _unfinished(str(error), transcript)
        except Unusable as error:
            if not (await workspace.diff()).strip():
                raise ExecutorFailed(str(error)) from None
            return _unfinished(str(error), transcript)


def whole_brief(
    config: Config, context: AgentContext, workspace: Workspace, assignment: Assignment
) -> str:
    """The rules and the hypothesis in one text, for an executor that has none of our tools."""
    return f"{_rules(config, context, None)}\n\n{_brief(config, context, workspace, assignment)}\n"


def _rules(config: Config, context: AgentContext, skills: list[Skill] | None) -> str:
    """The same for every node of a study. `skills` is None for a command, which has none of our tools."""
    return render(
        "execute_system",
        task=task_facts(config, context),
        prompts=config.prompts,
        has_tools=skills is not None,
        skills=skills,
        limits=config.executor,
    )


def _brief(
    config: Config,
    context: AgentContext,
    workspace: Workspace,
    assignment: Assignment,
    known: bool = False,
) -> str:
    """`known`: the executor has seen an earlier brief of this node, and needs only what is new."""
    node, *ancestors = context.view.lineage(assignment.node)
    return render(
        "execute",
        known=known,
        files=outline(workspace.paths()),
        node=node,
        built_on=node.build_on and context.view[node.build_on],
        source=node.start_from and context.view[node.start_from],
        ancestors=ancestors[::-1],
        insights=config.coordinator.insights,
        lessons=lessons_near(context.view, node.id),
        trunk=context.view.tip,
        assignment=assignment,
    )


def bash_tool(run: Callable[..., Awaitable[tuple[int | None, str]]]) -> Tool[str]:
    @Tool
    async def bash(command: str, timeout: Annotated[float, Field(gt=0, le=7 * 86400)] = 600) -> str:
        """Run a command in a new shell at the top of the worktree, and wait for it. For a long job, raise `timeout`
        (seconds) and wait in this one call: background processes end with the command. `git diff` shows your edits.
        """
        exit_code, output = await run(command, timeout=timeout)
        text = clip(plain(output).strip(), 12_000)
        if exit_code is None:
            return f"{text}\n[stopped after {timeout:g} s; a longer job needs a larger timeout]".strip()
        return f"{text}\n[exit code {exit_code}]".strip()

    return bash


def _work_tools(workspace: Workspace) -> list[Tool[str]]:
    @Tool
    async def diff(node: str = "") -> str:
        """All the edits so far, against trunk. With `node`, the edits of that earlier experiment instead."""
        return (
            clip(workspace.diff_of(node) if node else await workspace.diff(), 16_000) or "No edits."
        )

    @Tool
    async def evaluate(repeats: int = 1) -> str:
        """Score the edits on dev in a clean checkout, as they will be scored in the end. Unchanged code isn't rerun.
        `repeats` adds so many runs with other seeds, of this code and of what it started from, and gives the noise.
        """
        return await workspace.evaluate(repeats)

    return [bash_tool(workspace.run), diff, evaluate]


def _finish_tool(workspace: Workspace) -> Tool[str]:
    refusals = 0

    @Tool
    async def finish(report: Annotated[str, Field(min_length=1)]) -> str:
        """End the work. The files are scored as they stand."""
        nonlocal refusals
        if refusals < _MOST_REFUSALS and (problems := await workspace.problems()):
            refusals += 1
            raise UsageError(render("remark", kind="void", problems=problems))
        return clip(report.strip(), LONGEST_REPORT)

    return finish


def _accepted_report(transcript: Transcript) -> str | None:
    """The report of work that was finished just before a crash."""
    reply, *results = transcript.since("model") or [{}]
    if any("opens" in message for message in results):
        return None
    for call, result in zip(reply.get("tool_calls", []), results, strict=False):
        if result.get("final"):
            return clip(
                (json_object(call["function"]["arguments"]) or {})["report"].strip(), LONGEST_REPORT
            )
    return None


def _unfinished(why: str, transcript: Transcript) -> str:
    said = [
        message["content"]
        for message in transcript.since("opens")
        if "model" in message and message["content"]
    ]
    return render("unfinished", why=why.rstrip("."), last_words=said[-1] if said else "")
