"""`arbor install`: puts Arbor's skills where coding agents find them."""

from pathlib import Path

from arbor.errors import UsageError
from arbor.mcp import skills


def install_skills(cwd: Path, *, claude: bool, codex: bool, in_project: bool, force: bool) -> None:
    """Install the skills for the agents that are named, or for both if neither is."""
    if not in_project and cwd != Path.cwd():
        raise UsageError(
            "--cwd names the repository for --project. Add --project, or leave --cwd out."
        )
    if claude and not codex:
        hosts = [skills.CLAUDE]
    elif codex and not claude:
        hosts = [skills.CODEX]
    else:
        hosts = [skills.CLAUDE, skills.CODEX]

    root = cwd if in_project else Path.home()
    for line in skills.install(hosts, root, force):
        print(line)
