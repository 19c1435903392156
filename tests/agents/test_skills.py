"""Playbooks: the built-in ones, and the user's own as people save them."""

import pytest

from arbor.agents.skills import Skill, load_skills
from arbor.config.schema.config import Config
from arbor.errors import UsageError

CLEAN = """---
name: profiling
description: Find the slow part, 性能
when_to_apply: Before tuning
---

Time it.
---
Again.
"""
PROFILING = Skill("profiling", "Find the slow part, 性能", "Before tuning", "Time it.\n---\nAgain.")


def load(repo, files=None, **skills):
    for name, content in (files or {}).items():
        path = repo / ".arbor/skills" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return {skill.name: skill for skill in load_skills(Config(skills=skills), repo)}


def test_two_skills_are_built_in(tmp_path):
    skills = load(tmp_path)
    assert set(skills) == {"idea_drafting", "first_principles_probe"}
    assert all(
        skill.description and skill.when_to_apply and skill.body for skill in skills.values()
    )


@pytest.mark.parametrize(
    "files",
    [
        {"a.md": CLEAN},
        {"a.md": "\ufeff" + CLEAN},
        {"a.md": CLEAN.replace("\n", "\r\n")},
        {"a.md": CLEAN.replace("\n", "\r")},
        {"a.md": CLEAN.replace(" ", "\xa0")},
        {"a.md": "\n\n" + CLEAN.replace("---\n", "--- \n", 2).rstrip()},
        {"A.MD": CLEAN.replace("name: profiling", 'Name: "Profiling"\nauthor: {team: a}')},
        {
            "a.md": CLEAN.replace(
                "when_to_apply: Before tuning", "when-to-apply:\n  - Before tuning"
            )
        },
        {"a.md": CLEAN.replace("description: Find the", "description: >\n  Find the\n ")},
        {"profiling.md": CLEAN.replace("name: profiling", "name:")},
        {"profiling/SKILL.md": CLEAN.replace("name: profiling\n", "")},
        {"a.md": CLEAN, "._a.md": b"\x00\x05\xff", "notes.txt": "x"},
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, files):
    skills = load(tmp_path, files)
    assert len(skills) == 3
    assert skills["profiling"] == PROFILING


def test_without_front_matter_a_skill_takes_its_files_name_and_first_line(tmp_path):
    skills = load(tmp_path, {"My tips.md": "# Data tips\nSort first."})
    assert skills["my_tips"].description == "Data tips"


def test_the_users_skill_replaces_a_built_in_one_of_the_same_name(tmp_path):
    skills = load(tmp_path, {"idea-drafting.md": "Mine."})
    assert (len(skills), skills["idea_drafting"].body) == (2, "Mine.")


def test_skills_can_be_switched_off_singly_or_all(tmp_path):
    assert set(load(tmp_path, disabled=["Idea-Drafting"])) == {"first_principles_probe"}
    assert load(tmp_path, enabled=False) == {}
    with pytest.raises(UsageError, match="Did you mean idea_drafting"):
        load(tmp_path, disabled=["idea_draft"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("---\nname: a\nText", "no end"),
        ("---\ndescription: Use when: slow\n---\nText", "Quote a value"),
        ("---\ndescription: " + "[" * 5000 + "\n---\nText", "not YAML"),
        ("---\njust words\n---\nText", "lines such as"),
        ("---\ndescription: {a: b}\n---\nText", "description must be text"),
        ("---\nname: a\n---\n", "no text"),
        ("x" * 40_000, "larger than 30 kB"),
        (CLEAN, "also named profiling"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_bad_skill_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(UsageError, match=rf"bad\.md.*{cause}"):
        load(tmp_path, {"a.md": CLEAN, "bad.md": content})
