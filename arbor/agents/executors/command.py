"""The executor that is a shell command, and its presets: the user's own coding agents."""

from math import inf

from arbor.agents.executors.coding_agents import AGENTS, CodingAgent, Ending
from arbor.agents.executors.model import LONGEST_REPORT, whole_brief
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Output, Workspace
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import OverBudget
from arbor.text import clip, one_line, plain
from arbor.tree import Usage

_LEAST_ALLOWANCE = 0.01  # dollars


class CommandExecutor:
    def __init__(self, config: Config) -> None:
        self._config, self._command = config, str(config.executor.command).strip()

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        output = await self._run(context, workspace, assignment, self._command, {})
        if output.exit_code != 0:
            raise failure(output)
        return clip(plain(output.text).strip(), LONGEST_REPORT)

    async def _run(
        self,
        context: AgentContext,
        workspace: Workspace,
        assignment: Assignment,
        command: str,
        env: dict[str, str],
    ) -> Output:
        brief = whole_brief(self._config, context, workspace, assignment)
        env = env | {
            "ARBOR_NODE": assignment.node,
            "ARBOR_HYPOTHESIS": context.view[assignment.node].hypothesis,
        }
        context.act("running the executor's command")
        return await workspace.run(command, stdin=brief, env=env, login=True)


def failure(output: Output) -> ExecutorFailed:
    endings = {None: "ran out of time", 0: "gave no result"}
    ending = endings.get(output.exit_code, f"exited with code {output.exit_code}")
    last_lines = "\n".join(plain(output.text).strip().split("\n")[-15:])[-2000:]
    return ExecutorFailed(
        f"The executor's command {ending}." + (f" Last lines:\n{last_lines}" if last_lines else "")
    )


class PresetExecutor(CommandExecutor):
    """A command whose result is read, and whose spend is counted."""

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        agent, allowance = (
            AGENTS[self._config.executor.kind](self._config),
            self._allowance(context),
        )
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
        return (
            render("unfinished", why=f"it reached {ending.limit}", last_words=report)
            if ending.limit
            else report
        )

    def _allowance(self, context: AgentContext) -> float | None:
        """The dollars that one run may spend. What the study has left is shared with the work beside it."""
        _, dollars = context.meter.room()
        if dollars == inf:
            return None
        budget = self._config.budget
        is_shared = budget.cost and dollars < (budget.node.cost or inf)
        return max(
            _LEAST_ALLOWANCE, dollars / self._config.coordinator.parallel if is_shared else dollars
        )

    def _charge(
        self,
        context: AgentContext,
        ending: Ending | None,
        allowance: float | None,
        was_cut_short: bool,
    ) -> None:
        kind = self._config.executor.kind
        if ending:
            # One unknown cost would make the total unknown, and no limit could be kept after that.
            cost = allowance if ending.usage.cost is None else ending.usage.cost
            context.meter.charge(kind, ending.usage.model_copy(update={"cost": cost}))
        elif was_cut_short:
            context.meter.charge(
                f"{kind} (cut short, so counted at its limit)" if allowance else kind,
                Usage(cost=allowance),
            )


async def _read(agent: CodingAgent, output: Output, workspace: Workspace) -> Ending | None:
    try:
        return await agent.ending(output.text, workspace)
    except (ValueError, KeyError, TypeError):
        return None  # not the format that we know: the failure then quotes the output
