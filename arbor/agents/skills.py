"""Reads skills: Markdown playbooks that an agent sees listed, and loads when it needs one."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from arbor.agents.llm import Tool
from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import did_you_mean, plain

_BUILT_IN = Path(__file__).parent / "playbooks"
_MAX_BYTES = 30_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FRONT_MATTER_KEYS = ("name", "description", "when_to_apply")


@dataclass(frozen=True)
class Skill:
    """A playbook. Prompts list all but its body, which a tool returns."""

    name: str
    description: str
    when_to_apply: str
    body: str
    is_built_in: bool = False  # those are all about planning, and of no use to an executor


def load_skills(config: Config, repo: Path) -> list[Skill]:
    """Return the built-in skills, added to or replaced by those in `.arbor/skills/`."""
    if not config.skills.enabled:
        return []
    skills = _read_folder(_BUILT_IN) | _read_folder(repo / ".arbor/skills")
    disabled = {_normalize(name) for name in config.skills.disabled}
    unknown = sorted(disabled - set(skills))
    if unknown:
        suggestion = did_you_mean(unknown[0], skills)
        raise UsageError(f"skills.disabled: no skill is named {unknown[0]!r}. {suggestion}")
    return [skill for name, skill in skills.items() if name not in disabled]


def skill_tools(skills: list[Skill]) -> list[Tool[str]]:
    """Return the tool that loads a skill, unless there is no skill to load."""
    if not skills:
        return []
    by_name = {skill.name: skill for skill in skills}

    @Tool
    async def load_skill(name: str) -> str:
        """Read one of the listed skills."""
        skill = by_name.get(_normalize(name))
        if not skill:
            raise UsageError(f"no skill is named {name!r}. {did_you_mean(name, by_name)}")
        return skill.body

    return [load_skill]


def _normalize(name: str) -> str:
    """Return a name in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _read_folder(folder: Path) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for path in sorted([*folder.glob("*.[mM][dD]"), *folder.glob("*/SKILL.md")]):
        # Editors and file managers leave files of their own beside the real ones.
        if path.name.startswith(".") or not path.is_file():
            continue
        skill = _read_skill(path)
        if skill.name in skills:
            raise UsageError(
                f"{path}: another skill in this folder is also named {skill.name}. Rename one."
            )
        skills[skill.name] = skill
    return skills


def _read_skill(path: Path) -> Skill:
    fields, body = _split_front_matter(path, _read_text(path))
    if not body:
        raise UsageError(
            f"{path} has no text. Write the playbook below the front matter, or remove the file."
        )
    default_name = path.parent.name if path.name == "SKILL.md" else path.stem
    first_line = body.split("\n")[0].lstrip("# ")
    return Skill(
        name=_normalize(fields.get("name") or default_name),
        description=fields.get("description") or first_line,
        when_to_apply=fields.get("when_to_apply", ""),
        body=body,
        is_built_in=path.parent == _BUILT_IN,
    )


def _read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(
            f"{path} is larger than {_MAX_BYTES // 1000} kB. Split it into several skills."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (UnicodeDecodeError, PermissionError) as error:
        raise UsageError(
            f"{path} can't be read ({error}). Save it as a readable UTF-8 file."
        ) from None
    # Text that was pasted from a web page has no-break spaces.
    return plain(text).replace("\xa0", " ").strip()


def _split_front_matter(path: Path, text: str) -> tuple[dict[str, str], str]:
    """Return the fields of the front matter, if there is any, and the text below it."""
    if not text.startswith("---"):
        return {}, text
    match = _FRONT_MATTER.match(text)
    if not match:
        raise UsageError(f"{path}: the front matter has no end. Close it with a line of ---.")
    return _parse_front_matter(path, match[1]), text[match.end() :].strip()


def _parse_front_matter(path: Path, front_matter: str) -> dict[str, str]:
    try:
        document = yaml.load(front_matter, yaml.BaseLoader) or {}  # every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        cause = getattr(error, "problem", None) or type(error).__name__
        raise UsageError(
            f"{path}: the front matter is not YAML ({cause}). Quote a value with a colon in it."
        ) from None
    if not isinstance(document, dict):
        raise UsageError(f"{path}: the front matter must be lines such as `name: profiling`.")

    fields = {}
    for key, value in document.items():
        if _normalize(key) not in _FRONT_MATTER_KEYS:
            continue
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise UsageError(f"{path}: {key} must be text. Put it in quotes.")
        text = "; ".join(items)
        fields[_normalize(key)] = " ".join(text.split())
    return fields
