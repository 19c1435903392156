"""The manual shows only commands and flags that exist, and lists every command."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from arbor.cli import build, step
from arbor.cli.help import GROUPS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

BLOCK = re.compile(r"^ *```.*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
# A command ends at a comment, at a pipe, or at the gap before the next column of some output.
COMMAND = re.compile(r"(?:^|\$ |[;&|] |nohup )\s*arbor ((?:(?!  )[^#|;&])+)")
FLAG = re.compile(r"--?[a-z][a-z-]*")


def commands_in(page):
    """Yield the words after `arbor` of each command in the page's code."""
    lines = []
    for block in BLOCK.findall(page):
        lines += re.sub(r" *\\\n *", " ", block).splitlines()
    spans = re.findall(r"`([^`]+)`", BLOCK.sub("", page))
    lines += [" ".join(span.split()) for span in spans]
    for line in lines:
        for command in COMMAND.findall(QUOTED.sub("TEXT…", line)):
            yield command.split()


def unknown_words(arbor, words):
    """Return the command or the flags, among these words, that Arbor doesn't have."""
    if words[0] in ("--help", "--version", "COMMAND"):
        return []
    if not (words[0].isascii() and words[0].isalpha()):
        words = ["start", *words]

    command = arbor
    while words and hasattr(command, "commands") and words[0].islower() and words[0][0] != "-":
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words[0]]
        words = words[1:]

    known = {"--help", "-h"}
    # A placeholder, as in `arbor step VERB --json`, stands for any command of its group.
    for each in getattr(command, "commands", {"": command}).values():
        for parameter in each.params:
            known.update(parameter.opts, parameter.secondary_opts)
    flags = [match[0] for word in words if (match := FLAG.match(word.lstrip("[")))]
    return [flag for flag in flags if flag not in known]


@pytest.fixture(scope="module")
def arbor():
    command = get_command(build())
    command.commands["step"] = get_command(step.build())
    return command


def test_a_wrong_command_or_flag_would_be_noticed(arbor):
    page = """
Try `arbor shwo`, `arbor "a --goal" --yes` or `arbor step view
--jsno`.
```sh
arbor bench table a.csv --run 'python a.py --fast' \\
  --traget y    # --not-a-flag
```
"""
    unknown = [word for words in commands_in(page) for word in unknown_words(arbor, words)]
    assert unknown == ["--traget", "shwo", "--jsno"]


def test_every_command_and_flag_in_the_manual_exists(arbor):
    faults = []
    for page in PAGES:
        for words in commands_in(page.read_text(encoding="utf-8")):
            for word in unknown_words(arbor, words):
                faults.append(f"{page.relative_to(ROOT)}: {word}, in arbor {' '.join(words)}")
    assert faults == []


def test_the_page_of_commands_has_the_same_groups_as_the_help():
    page = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    groups = {}
    for section in page.split("\n## ")[1:]:
        title = section.partition("\n")[0]
        groups[title] = tuple(re.findall(r"^\| `arbor (\w+)` \|", section, re.MULTILINE))
    del groups["Exit codes"]
    assert groups == GROUPS
