"""Finds the literal that follows a name, in source code of any language."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from arbor.agents.tuning.ranges import CONSTANTS, NUMBER, QUOTED, Range, is_same, meaning
from arbor.errors import UsageError

_MOST_LISTED = 8  # lines, in an error
_WITH_SECTIONS = (".toml", ".ini", ".cfg")
_SECTION = re.compile(r"^[ \t]*\[(.+)\][ \t]*(?:[#;].*)?\r?$", re.MULTILINE)
# What may stand between a name and its value.
_LINKS = "|".join(
    [
        r"""["']?\]?[ \t]*(?:=|:=|:|<-|=>)[ \t]*""",  # rate = 1, "rate": 1
        r"[ \t]*:[\w.\[\]<>|& ]+=[ \t]*",  # rate: float = 1
        r"""["'],[^()]{0,200}?\bdefault[ \t]*=[ \t]*""",  # "--rate", type=float, default=1
        r"""["'],[ \t]*""",  # get("rate", 1)
        r"\(\s*",  # Dropout(1)
        r"[ \t]*",  # #define RATE 1, --rate 1
    ]
)
# A number may have a suffix for its type, as in 0.5f, which stays.
_END_OF_NUMBER = r"(?=(?:_?[fiu]\d+|[fFlLuU]+)?(?!\w|\.\d))"
_COMMENT = re.compile(r"^\s*(?:#(?!\s*define)|//|/\*|\*\s|--\s|;|%)|\s#\s|[;,{]\s*//")
# What follows a number that is only the start of a value, as in 4 * 1024. `-v` is a flag.
_ARITHMETIC = re.compile(r"[ \t]*(?:\*\*?|/(?![/*])|<<)[ \t]*[\w(]|[-+][\w(]| +[-+%] +[\w(]")
_FLOOR_DIVISION = re.compile(r"[ \t]*//")  # outside Python, that starts a comment
# In `low, high = 1, 2`, the value that follows `high` is that of `low`.
_SEVERAL_NAMES = re.compile(r"[ \t]*[\w.]+(?:[ \t]*,[ \t]*[\w.]+)+[ \t]*:?=[ \t]*")
_FURTHER_VALUE = re.compile(r"[ \t]*,[ \t]*(?![\w.]+[ \t]*=|\*\*)[^\s#)]")
_IN_PYTHON = {"true": "True", "false": "False", "null": "None"}


@dataclass(frozen=True)
class Literal:
    """A value as it stands in a text."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def spelling_of(self, value: str) -> str:
        """Return what goes in its place. Where it has quotes, a bare word gets them too."""
        if is_same(value, self.text):
            return self.text
        if self.text in _IN_PYTHON.values():
            return _IN_PYTHON.get(value, value)
        is_word = meaning(value) == value
        if is_word and re.fullmatch(QUOTED, self.text):
            quote = self.text[0]
            return f"{quote}{value}{quote}"
        return value


def find_literal(text: str, wanted: Range) -> Literal:
    """Return the one literal that follows the range's name. Raise `UsageError` if in doubt."""
    name, start, end = _name_and_region(text, wanted)
    found = []
    for match in _pattern(name, wanted).finditer(text, start, end):
        literal = Literal(match.start("value"), match["value"])
        if wanted.line is None:
            is_meant = not _is_in_comment(text, match.start())
        else:
            is_meant = _line_at(text, match.start()) <= wanted.line <= _line_at(text, literal.start)
        if is_meant:
            found.append(literal)

    if not found:
        where = wanted.file if wanted.line is None else f"line {wanted.line} of {wanted.file}"
        kind = "literal" if wanted.choices else "number"
        raise UsageError(
            f"In {where}, no {kind} follows {wanted.name!r}. "
            "Give the text just before the value, or make the value a named constant."
        )
    lines = [_line_at(text, literal.start) for literal in found[:_MOST_LISTED]]
    if len(set(lines)) > 1:
        raise UsageError(
            f"{wanted.file} gives {wanted.name!r} a value on lines {', '.join(map(str, lines))}. "
            f"Say which, as in {wanted.file}:{lines[0]}:{wanted.name}."
        )
    if len(found) > 1:
        raise UsageError(
            f"Line {lines[0]} of {wanted.file} gives {wanted.name!r} several values. "
            "Give more of the text before the one that you mean."
        )
    _check_is_the_whole_value(text, found[0], wanted)
    return found[0]


def _check_is_the_whole_value(text: str, literal: Literal, wanted: Range) -> None:
    """Refuse a literal that is not the name's value, unless the name ends in an operator."""
    if not re.search(r"\w$", wanted.name):
        return
    line_start = text.rfind("\n", 0, literal.start) + 1
    has_several_names = _SEVERAL_NAMES.fullmatch(text, line_start, literal.start)
    if has_several_names and _FURTHER_VALUE.match(text, literal.end):
        raise UsageError(
            f"{wanted.file} sets {wanted.name!r} together with other names. "
            "Give it a line of its own."
        )
    is_divided = wanted.file.endswith(".py") and _FLOOR_DIVISION.match(text, literal.end)
    if is_divided or _ARITHMETIC.match(text, literal.end):
        raise UsageError(
            f"In {wanted.file}, the value of {wanted.name!r} is worked out from {literal.text} and "
            "more. Write it as one number, or make the part to search a named constant."
        )


def _name_and_region(text: str, wanted: Range) -> tuple[str, int, int]:
    """Return what to look for, and between which positions. `train.rate` may name a section."""
    if PurePosixPath(wanted.file).suffix.lower() in _WITH_SECTIONS:
        section, _, key = wanted.name.rpartition(".")
        for header in _SECTION.finditer(text):
            if header[1].strip() == section:
                following = _SECTION.search(text, header.end())
                return key, header.end(), following.start() if following else len(text)
    return wanted.name, 0, len(text)


def _pattern(name: str, wanted: Range) -> re.Pattern[str]:
    place = r"[ \t]*".join(re.escape(word) for word in name.split())
    if re.match(r"\w", name):
        # In a notebook's JSON, a name may follow an escaped line end.
        place = rf"(?:(?<!\w)|(?<=\\n)){place}"
    if re.search(r"\w$", name):
        place += r"(?!\w)"

    values = [NUMBER + _END_OF_NUMBER]
    words = ["None", "null"]
    if wanted.choices:
        values.append(QUOTED)
        words = [*CONSTANTS, *wanted.choices]
    values += [rf"{re.escape(word)}(?![\w.])" for word in words]
    return re.compile(rf"{place}(?:{_LINKS})(?P<value>{'|'.join(values)})")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _is_in_comment(text: str, position: int) -> bool:
    line_start = text.rfind("\n", 0, position) + 1
    return bool(_COMMENT.search(text[line_start:position]))
