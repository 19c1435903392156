"""Parses the `defaults` list of a file in conf/, in Hydra's syntax."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.config.loading.layer import GROUPS, SECTION_GROUPS, option_name
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

SELF = "_self_"
_KEYWORDS = {"override", "optional"}
_FORMS = "Write `- NAME`, `- /GROUP: NAME` or `- override /GROUP: NAME`."
# A name may lie in a subfolder of its group, but can't leave the group's folder.
_NAME = re.compile(r"\w[^/:=]*(/\w[^/:=]*)*")


@dataclass(frozen=True)
class Entry:
    """An entry of a defaults list, other than `_self_`."""

    group: str
    name: str | None  # None for `/llm: null`, which chooses no option
    is_choice: bool  # `/gate: margin` is a choice, and a plain `lite` is not
    is_optional: bool = False
    is_after_self: bool = False


def pop_entries(data: dict[str, Any], group: str, name: str, file: Path) -> list[Entry]:
    """Remove the defaults list from the data of a group's option, and return its entries."""
    # As keys, `defaults` is a section of `arbor-agent`'s.
    if isinstance(data.get("defaults"), dict):
        return []
    items = data.pop("defaults", None) or []
    if not isinstance(items, list):
        raise refusal(file, "should be a list, as in [lite, _self_].")
    if items.count(SELF) > 1:
        raise refusal(file, f"{SELF} stands twice. Keep one of the two.")

    entries = []
    is_after_self = False
    for item in items:
        if item == SELF:
            is_after_self = True
            continue
        if isinstance(item, dict):
            entry = _parse_choice(item, is_after_self, file)
        else:
            entry = _parse_path(item, f"{group}/{name}", is_after_self, file)
        _check_entry(entry, group, file)
        entries.append(entry)
    return entries


def refusal(file: Path, problem: str) -> UsageError:
    """Return the error for a problem in a file's defaults list."""
    return UsageError(f"{file}: defaults: {problem}")


def _parse_path(item: Any, own_path: str, is_after_self: bool, file: Path) -> Entry:
    """Parse `lite`, which starts at the file's own folder, or `/profile/lite`, at conf/."""
    if item is None or isinstance(item, list):
        raise refusal(file, f"an entry is empty, or a list. {_FORMS}")
    path = posixpath.join(posixpath.dirname(own_path), _without_extension(item))
    group, _, name = path.removeprefix("/").partition("/")
    return Entry(group, name, is_choice=False, is_after_self=is_after_self)


def _parse_choice(item: dict[str, Any], is_after_self: bool, file: Path) -> Entry:
    """Parse `/gate: margin`, which may start with `override` or `optional`."""
    if len(item) != 1:
        raise refusal(file, f"an entry chooses one option. {_FORMS}")
    [(words, option)] = item.items()
    *keywords, group = words.split() or [""]
    if not _KEYWORDS.issuperset(keywords) or isinstance(option, list | dict):
        raise refusal(file, f"can't read the entry {one_line(words, 40)}. {_FORMS}")
    name = None if option is None else _without_extension(option)
    return Entry(
        group.removeprefix("/"),
        name,
        is_choice=True,
        is_optional="optional" in keywords,
        # Hydra wants overrides at the end of the list, and the file's own keys still beat them.
        is_after_self=is_after_self and "override" not in keywords,
    )


def _without_extension(value: Any) -> str:
    return re.sub(r"\.ya?ml$", "", option_name(value))


def _check_entry(entry: Entry, own_group: str, file: Path) -> None:
    if entry.name is not None and not _NAME.fullmatch(entry.name):
        raise refusal(file, f"an entry is not the name of a file in conf/. {_FORMS}")
    if "@" in entry.group:
        raise refusal(file, "an option can't be moved to another package. Remove the @.")
    if entry.group not in GROUPS:
        advice = did_you_mean(entry.group, GROUPS)
        raise refusal(file, f"there is no group {one_line(entry.group, 40)}. {advice}")
    if entry.group in SECTION_GROUPS:
        return
    if own_group in SECTION_GROUPS:
        raise refusal(file, f"an option of {own_group} can't bring in a {entry.group}.")
    if not entry.is_choice:
        return
    advice = f"To build on one, write `- /{entry.group}/NAME`."
    if entry.group == "task":
        raise refusal(file, f"only the command line can choose the task. {advice}")
    if own_group != "task":
        raise refusal(file, f"a {own_group} can't choose the {entry.group}. {advice}")
