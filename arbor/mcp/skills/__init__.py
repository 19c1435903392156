"""The skills in this folder, and how they are put where a coding agent finds them."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from textwrap import indent

from arbor.errors import UsageError
from arbor.mcp.host import codex_settings

SKILLS = sorted(Path(__file__).parent.glob("*/SKILL.md"))
_RECEIPT = ".installed"  # the digest of what we wrote: a skill that still has it is ours to update


@dataclass(frozen=True)
class Host:
    name: str
    program: str
    folder: str  # below the user's home, or below a repository


CLAUDE = Host("Claude Code", "claude", ".claude/skills")
CODEX = Host("Codex", "codex", ".agents/skills")
_FOR_CODEX = [
    "Codex needs the tools, since its sandbox keeps `arbor step` from writing to git. So that they get your GPUs and",
    "Python, make their entry in ~/.codex/config.toml read:",
    indent(codex_settings(), "  "),
]


def install(hosts: list[Host], root: Path, force: bool) -> list[str]:
    """Writes every skill, or refuses before it has written one. Returns what to tell the user."""
    sources = {
        root / host.folder / skill.parent.name / skill.name: skill
        for host in hosts
        for skill in SKILLS
    }
    if not force and (theirs := [file for file in sources if file.exists() and not _is_ours(file)]):
        raise UsageError(
            f"{theirs[0]} was edited, or comes from elsewhere. Move it away, or add --force."
        )
    for file, skill in sources.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # it may be a link to someone else's copy
        file.write_bytes(skill.read_bytes())
        file.with_name(_RECEIPT).write_bytes(_digest(file))
    return [
        *(f"{host.name}: {len(SKILLS)} skills are in {root / host.folder}" for host in hosts),
        "They work through `arbor step`. To give the agent the same verbs as tools:",
        *(f"  {host.program} mcp add arbor -- arbor mcp" for host in hosts),
        *(_FOR_CODEX if CODEX in hosts else []),
        "Then, in your repository, ask it to use arbor-research-agent.",
    ]


def _is_ours(file: Path) -> bool:
    receipt = file.with_name(_RECEIPT)
    return receipt.is_file() and receipt.read_bytes() == _digest(file)


def _digest(file: Path) -> bytes:
    return sha256(file.read_bytes()).hexdigest().encode()
