"""The executor that is a shell command."""

from arbor.agents.executors.model import whole_brief
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Output, Workspace
from arbor.config.schema.config import Config
from arbor.errors import UsageError
from arbor.text import clip, plain

LONGEST_REPORT = 8000  # characters


class CommandExecutor:
    def __init__(self, config: Config) -> None:
        if not (config.executor.command or "").strip():
            raise UsageError("executor=command needs a command. Add executor.command='...'.")
        self._config, self._command = config, str(config.executor.command).strip()

    async def implement(self, context: AgentContext, workspace: Workspace, assignment: Assignment) -> str:
        output = await self._run(context, workspace, assignment, self._command, {})
        if output.exit_code != 0:
            raise failure(output)
        return clip(plain(output.text).strip(), LONGEST_REPORT)

    async def _run(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment, command: str, env: dict[str, str]
    ) -> Output:
        brief = whole_brief(self._config, context, workspace, assignment)
        env = env | {"ARBOR_NODE": assignment.node, "ARBOR_HYPOTHESIS": context.view[assignment.node].hypothesis}
        context.act("running the executor's command")
        return await workspace.run(command, stdin=brief, env=env, login=True)


def failure(output: Output) -> ExecutorFailed:
    endings = {None: "ran out of time", 0: "gave no result"}
    ending = endings.get(output.exit_code, f"exited with code {output.exit_code}")
    last_lines = "\n".join(plain(output.text).strip().split("\n")[-15:])[-2000:]
    return ExecutorFailed(f"The executor's command {ending}." + (f" Last lines:\n{last_lines}" if last_lines else ""))
