"""The tool with which an executor has values searched, with no turn of its own for a try."""

from arbor.agents.llm import Tool
from arbor.agents.roles import Workspace

DEFAULT_TRIES = 20


def tune_tool(workspace: Workspace) -> Tool[str]:
    @Tool
    async def tune(params: list[str], tries: int = DEFAULT_TRIES, metric: str = "") -> str:
        """Search settings on dev, and write in the best if they win on new seeds. A param is
        FILE:NAME=RANGE. NAME is a YAML/JSON key (a.b), or the code just before a literal. RANGE is
        float(a,b), log(a,b), int(a,b), logint(a,b) or choice(x,y,..). `metric`: a further
        objective.
        """
        return await workspace.tune(params, tries, metric)

    return tune
