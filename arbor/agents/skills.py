"""Skills: Markdown playbooks that an agent sees listed, and loads when it needs one."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from arbor.agents.llm import Tool
from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import did_you_mean, plain

_BUILT_IN = Path(__file__).parent / "playbooks"
_LARGEST = 30_000  # bytes
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    when_to_apply: str
    body: str


def load_skills(config: Config, repo: Path) -> list[Skill]:
    """The built-in skills, added to or replaced by those in `.arbor/skills/`."""
    if not config.skills.enabled:
        return []
    skills = _read_folder(_BUILT_IN) | _read_folder(repo / ".arbor/skills")
    disabled = {_key(name) for name in config.skills.disabled}
    if unknown := sorted(disabled - set(skills)):
        raise UsageError(
            f"skills.disabled: no skill is named {unknown[0]!r}. {did_you_mean(unknown[0], skills)}"
        )
    return [skill for name, skill in skills.items() if name not in disabled]


def skill_tools(skills: list[Skill]) -> list[Tool[str]]:
    by_name = {skill.name: skill for skill in skills}

    @Tool
    async def load_skill(name: str) -> str:
        """Read one of the listed skills."""
        if _key(name) not in by_name:
            raise UsageError(f"no skill is named {name!r}. {did_you_mean(name, by_name)}")
        return by_name[_key(name)].body

    return [load_skill] if skills else []


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _read_folder(folder: Path) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for path in sorted([*folder.glob("*.[mM][dD]"), *folder.glob("*/SKILL.md")]):
        if (
            path.name.startswith(".") or not path.is_file()
        ):  # an editor's or a file manager's side file
            continue
        skill = _read(path)
        if skill.name in skills:
            raise UsageError(
                f"{path}: another skill in this folder is also named {skill.name}. Rename one."
            )
        skills[skill.name] = skill
    return skills


def _read(path: Path) -> Skill:
    if path.stat().st_size > _LARGEST:
        raise UsageError(
            f"{path} is larger than {_LARGEST // 1000} kB. Split it into several skills."
        )
    try:
        text = (
            plain(path.read_text(encoding="utf-8-sig")).replace("\xa0", " ").strip()
        )  # as pasted from a page
    except (UnicodeDecodeError, PermissionError) as error:
        raise UsageError(
            f"{path} can't be read ({error}). Save it as a readable UTF-8 file."
        ) from None
    front = _FRONT_MATTER.match(text)
    if not front and text.startswith("---"):
        raise UsageError(f"{path}: the front matter has no end. Close it with a line of ---.")
    fields = _fields(path, front[1]) if front else {}
    body = text[front.end() :].strip() if front else text
    if not body:
        raise UsageError(
            f"{path} has no text. Write the playbook below the front matter, or remove the file."
        )
    return Skill(
        name=_key(
            fields.get("name") or (path.parent.name if path.name == "SKILL.md" else path.stem)
        ),
        description=fields.get("description") or body.split("\n")[0].lstrip("# "),
        when_to_apply=fields.get("when_to_apply", ""),
        body=body,
    )


def _fields(path: Path, front_matter: str) -> dict[str, str]:
    try:
        given = yaml.load(front_matter, yaml.BaseLoader) or {}  # every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        cause = getattr(error, "problem", None) or type(error).__name__
        raise UsageError(
            f"{path}: the front matter is not YAML ({cause}). Quote a value with a colon in it."
        ) from None
    if not isinstance(given, dict):
        raise UsageError(f"{path}: the front matter must be lines such as `name: profiling`.")
    fields = {}
    for key, value in given.items():
        if _key(key) in ("name", "description", "when_to_apply"):
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, str) for part in parts):
                raise UsageError(f"{path}: {key} must be text. Put it in quotes.")
            fields[_key(key)] = " ".join("; ".join(parts).split())
    return fields
