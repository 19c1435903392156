"""The executors that run a shell command: any command, or one of the user's coding agents."""

from math import inf

from arbor.agents.executors.coding_agents import CODING_AGENTS, AgentResult, CodingAgent
from arbor.agents.executors.model import MAX_REPORT_CHARS, brief_with_rules
from arbor.agents.roles import (
    AgentContext,
    Assignment,
    CutShort,
    ExecutorFailed,
    Meter,
    Output,
    Workspace,
)
from arbor.agents.templates import render
from arbor.agents.usage_limits import LimitWaiter, UsageLimit, limit_error
from arbor.config import Config
from arbor.errors import OverBudget
from arbor.text import clip, one_line, plain
from arbor.tree import Usage

_MIN_ALLOWANCE = 0.01  # dollars
_MAX_ERROR_CHARS = 1000
_MAX_QUOTED_LINES = 15
_MAX_QUOTED_CHARS = 2000


class CommandExecutor:
    """An executor that gives the brief to `executor.command`, and reports what that prints."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._command = str(config.executor.command).strip()

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        output = await self._run(context, workspace, assignment, self._command, env={})
        if output.exit_code != 0:
            raise ExecutorFailed(_describe_failure(output))
        return _as_report(output.text)

    async def _run(
        self,
        context: AgentContext,
        workspace: Workspace,
        assignment: Assignment,
        command: str,
        env: dict[str, str],
        note: str = "",
    ) -> Output:
        brief = brief_with_rules(self._config, context, workspace, assignment)
        if note:
            brief += f"\n{note}\n"
        hypothesis = context.view[assignment.node].hypothesis
        env = {**env, "ARBOR_NODE": assignment.node, "ARBOR_HYPOTHESIS": hypothesis}
        context.act("running the executor's command")
        return await workspace.run(command, stdin=brief, env=env, login=True)


class CodingAgentExecutor(CommandExecutor):
    """An executor whose command is a coding agent. Its result is read, and its spend counted."""

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        agent = CODING_AGENTS[self._config.executor.kind](self._config)
        waiter = LimitWaiter(context.wait)
        result = await self._run_agent(agent, context, workspace, assignment, note="")
        while result.is_usage_limit:
            limit = limit_error(agent.name, result.error, result.resets_at)
            if not isinstance(limit, UsageLimit):
                raise limit
            await waiter.wait_out(limit)
            note = render("remark", kind="resumed")
            result = await self._run_agent(agent, context, workspace, assignment, note)

        if result.error:
            raise ExecutorFailed(f"{agent.name} failed: {one_line(result.error, _MAX_ERROR_CHARS)}")
        report = _as_report(result.report)
        if result.limit:
            why = f"it reached {result.limit}"
            raise CutShort(why, render("unfinished", why=why, last_words=report))
        return report

    async def _run_agent(
        self,
        agent: CodingAgent,
        context: AgentContext,
        workspace: Workspace,
        assignment: Assignment,
        note: str,
    ) -> AgentResult:
        allowance = self._allowance(context.meter)
        agent_command = f"{self._command} {agent.arguments(allowance)}"
        command = "; ".join([*agent.setup_commands(), agent_command])

        output = Output(exit_code=None, text="")  # stands if the run is cancelled
        try:
            with context.meter.hold(0, allowance or 0):
                try:
                    env = agent.env()
                    output = await self._run(context, workspace, assignment, command, env, note)
                finally:
                    # A run that is cut short has spent money too.
                    result = await _read_result(agent, output, workspace)
                    if result:
                        self._charge(context.meter, result.usage, allowance)
                    elif output.exit_code is None:
                        self._charge_for_run_cut_short(context.meter, allowance)
        except OverBudget as error:
            raise ExecutorFailed(f"{agent.name} was not started: {error}.") from None

        if not result:
            raise ExecutorFailed(_describe_failure(output))
        return result

    def _allowance(self, meter: Meter) -> float | None:
        """Return the dollars that one run may spend, or None if the user set no limit.

        The default limit counts what runs report, and is checked between experiments.
        """
        budget = self._config.budget
        if not budget.needs_prices and not budget.node.cost:
            return None
        _, dollars = meter.room()
        node_limit = budget.node.cost or inf
        if budget.max_dollars and dollars < node_limit:
            # What the study has left is shared with the work beside this.
            dollars /= self._config.coordinator.parallel
        return max(_MIN_ALLOWANCE, dollars)

    def _charge(self, meter: Meter, usage: Usage, allowance: float | None) -> None:
        if usage.cost is None:
            # One unknown cost would make the total unknown, and no limit could be kept after that.
            usage = usage.model_copy(update={"cost": allowance})
        meter.charge(self._config.executor.kind, usage)

    def _charge_for_run_cut_short(self, meter: Meter, allowance: float | None) -> None:
        label: str = self._config.executor.kind
        if allowance:
            label += " (cut short, so counted at its limit)"
        meter.charge(label, Usage(cost=allowance))


async def _read_result(
    agent: CodingAgent, output: Output, workspace: Workspace
) -> AgentResult | None:
    try:
        return await agent.read_result(output.text, workspace)
    except (ValueError, KeyError, TypeError):
        # The format is not the one that we know. The failure then quotes the output.
        return None


def _as_report(text: str) -> str:
    return clip(plain(text).strip(), MAX_REPORT_CHARS)


def _describe_failure(output: Output) -> str:
    if output.exit_code is None:
        message = "The executor's command ran out of time."
    elif output.exit_code == 0:
        message = "The executor's command gave no result."
    else:
        message = f"The executor's command exited with code {output.exit_code}."
    lines = plain(output.text).strip().split("\n")
    last_lines = "\n".join(lines[-_MAX_QUOTED_LINES:])
    if last_lines:
        message += f" Last lines:\n{last_lines[-_MAX_QUOTED_CHARS:]}"
    return message
