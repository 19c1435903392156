"""Installs the skills in this folder where a coding agent finds them."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from textwrap import indent

from arbor.errors import UsageError
from arbor.mcp.host import codex_settings

SKILLS = sorted(Path(__file__).parent.glob("*/SKILL.md"))
# This file holds the digest of what Arbor wrote. A skill that still has that digest may be updated.
_RECEIPT = ".installed"


@dataclass(frozen=True)
class Host:
    """A coding agent that can use the skills."""

    name: str
    program: str
    folder: str  # below the user's home, or below a repository


CLAUDE = Host("Claude Code", "claude", ".claude/skills")
CODEX = Host("Codex", "codex", ".agents/skills")


def install(hosts: list[Host], root: Path, force: bool) -> list[str]:
    """Write every skill, or refuse before one is written. Return the lines to show the user."""
    sources = {}
    for host in hosts:
        for skill in SKILLS:
            target = root / host.folder / skill.parent.name / skill.name
            sources[target] = skill
    if not force:
        for target in sources:
            _check_replaceable(target)
    for target, skill in sources.items():
        _copy_with_receipt(skill, target)
    return _instructions(hosts, root)


def _check_replaceable(target: Path) -> None:
    if not target.exists():
        return
    receipt = target.with_name(_RECEIPT)
    is_as_installed = receipt.is_file() and receipt.read_bytes() == _digest(target)
    if not is_as_installed:
        raise UsageError(
            f"{target} was edited, or comes from elsewhere. Move it away, or add --force."
        )


def _copy_with_receipt(skill: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # it may be a link to someone else's copy
    target.write_bytes(skill.read_bytes())
    target.with_name(_RECEIPT).write_bytes(_digest(target))


def _digest(file: Path) -> bytes:
    return sha256(file.read_bytes()).hexdigest().encode()


def _instructions(hosts: list[Host], root: Path) -> list[str]:
    lines = [f"{host.name}: {len(SKILLS)} skills are in {root / host.folder}" for host in hosts]
    lines.append("They work through `arbor step`. To give the agent the same verbs as tools:")
    for host in hosts:
        lines.append(f"  {host.program} mcp add arbor -- arbor mcp")
    if CODEX in hosts:
        lines.append(
            "Codex needs the tools, since its sandbox keeps `arbor step` from writing to git. "
            "So that they get your GPUs and"
        )
        lines.append("Python, make their entry in ~/.codex/config.toml read:")
        lines.append(indent(codex_settings(), "  "))
    lines.append("Then, in your repository, ask it to use arbor-research-agent.")
    return lines
