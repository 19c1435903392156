"""The executor that is the user's own coding agent: a command whose result is read, and whose spend is counted."""

from math import inf

from arbor.agents.executors.coding_agents import AGENTS, CodingAgent, Ending
from arbor.agents.executors.command import LONGEST_REPORT, CommandExecutor, failure
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Output, Workspace
from arbor.agents.templates import render
from arbor.errors import OverBudget
from arbor.text import clip, one_line, plain
from arbor.tree.records import Usage

_LEAST_ALLOWANCE = 0.01  # dollars


class PresetExecutor(CommandExecutor):
    async def implement(self, context: AgentContext, workspace: Workspace, assignment: Assignment) -> str:
        agent, allowance = AGENTS[self._config.executor.kind](self._config), self._allowance(context)
        command = f"{agent.prelude()}{self._command} {agent.arguments(allowance)}"
        output = Output(None, "")
        try:
            with context.meter.hold(0, allowance or 0):
                try:
                    output = await self._run(context, workspace, assignment, command, agent.env())
                finally:  # a run that is cut short has spent money too
                    ending = await _read(agent, output, workspace)
                    self._charge(context, ending, allowance, was_cut_short=output.exit_code is None)
        except OverBudget as error:
            raise ExecutorFailed(f"{agent.name} was not started: {error}.") from None
        if not ending:
            raise failure(output)
        if ending.error:
            raise ExecutorFailed(f"{agent.name} failed: {one_line(ending.error, 1000)}")
        report = clip(plain(ending.report).strip(), LONGEST_REPORT)
        return render("unfinished", why=f"it reached {ending.limit}", last_words=report) if ending.limit else report

    def _allowance(self, context: AgentContext) -> float | None:
        """The dollars that one run may spend. What the study has left is shared with the work beside it."""
        _, dollars = context.meter.room()
        if dollars == inf:
            return None
        budget = self._config.budget
        is_shared = budget.cost and dollars < (budget.node.cost or inf)
        return max(_LEAST_ALLOWANCE, dollars / self._config.coordinator.parallel if is_shared else dollars)

    def _charge(
        self, context: AgentContext, ending: Ending | None, allowance: float | None, was_cut_short: bool
    ) -> None:
        kind = self._config.executor.kind
        if ending:
            # One unknown cost would make the total unknown, and no limit could be kept after that.
            cost = allowance if ending.usage.cost is None else ending.usage.cost
            context.meter.charge(kind, ending.usage.model_copy(update={"cost": cost}))
        elif was_cut_short:
            context.meter.charge(
                f"{kind} (cut short, so counted at its limit)" if allowance else kind, Usage(cost=allowance)
            )


async def _read(agent: CodingAgent, output: Output, workspace: Workspace) -> Ending | None:
    try:
        return await agent.ending(output.text, workspace)
    except (ValueError, KeyError, TypeError):
        return None  # not the format that we know: the failure then quotes the output
