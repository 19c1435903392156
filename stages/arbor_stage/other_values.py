"""Follows a stream's headings, and keeps its named numbers, which become the further metrics."""

from __future__ import annotations

import re

from .lines import end_of_prefix, first_value, table_row
from .numbers import as_number, unwrap_numbers
from .words import PROGRESS

MAX_METRICS = 50
MAX_HEADINGS = 16
ASSIGNED_NUMBER = r"(?:[:=]|[Ss]tep|[Ee]poch|[Ii]ter) *[0-9][0-9.]*"
PAIR_NAME = r"(?<![\w./@-])([A-Za-z_][\w./@-]{0,199})[ \t]*(?::|=(?!=))[ \t]*"
# As in "step 300 train loss" or "Epoch [3/10], loss". It would make a new name at each step.
COUNTER_IN_NAME = (
    rf"(?i)^(?:{'|'.join(sorted(PROGRESS))}) +\[?[0-9]+(?:/[0-9]+)?]?[ ,-]+(?=[A-Za-z])"
)
# A key whose values are indented below it, or the name of a TOML table.
HEADING = r"(?P<key>[^:=]{1,200}):|\[(?P<table>[\w.-]+)]"
TRAINING_BANNER = r"[*=#-]{3,} *([^*=#]*\b[Tt]rain[^*=#]*?) *[*=#-]{3,}"


class Headings:
    """The headings that the current line of output stands under."""

    def __init__(self) -> None:
        self.stack: list[tuple[int, str]] = []  # each heading's indentation and name

    def advance(self, line: str, indent: int) -> str:
        """Move on to this stripped line, and return its headings as a prefix like "val.top1."."""
        # An entry of a YAML list may stand right below its key.
        if line.startswith("- "):
            indent += 1
        prefix = ""
        if self.stack:
            self.stack = [heading for heading in self.stack[-MAX_HEADINGS:] if heading[0] < indent]
            prefix = "".join(f"{name}." for _, name in self.stack)

        # The first and last characters rule out most lines, which is quicker than a regex.
        heading = re.fullmatch(HEADING, line) if line[-1] in ":]" else None
        if heading and heading["key"]:
            self.stack.append((indent, heading["key"]))
        elif heading:
            # A TOML table holds even the lines that aren't indented.
            self.stack = [(-1, heading["table"])]
        elif line[0] in "*=#-":
            banner = re.fullmatch(TRAINING_BANNER, line)
            if banner:
                self.stack = [(indent, banner[1])]
        return prefix


class OtherValues:
    """The latest number of each name."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}  # the newest last
        # Of lines that differ in their numbers alone, it is enough to read the last.
        self._unread: dict[tuple[str, str], str] = {}

    def add(self, line: str, headings: str) -> None:
        if ":" not in line and "=" not in line and line[0] not in "│|":
            return
        # A heading holds settings, as in "Elastic net (alpha=0.5):", and the results follow it.
        if line.endswith("):"):
            return
        form = (re.sub(ASSIGNED_NUMBER, ":0", line), headings)
        self._unread.pop(form, None)  # so that the order is that of the last lines
        self._unread[form] = line
        if len(self._unread) > 4 * MAX_METRICS:
            self._read_lines()

    def newest_first(self) -> dict[str, str]:
        self._read_lines()
        return dict(reversed(self._values.items()))

    def _read_lines(self) -> None:
        for (_, headings), line in self._unread.items():
            row = table_row(line)
            if row:
                self._remember(*row)
            else:
                self._read_pairs(unwrap_numbers(line), headings)
        self._unread.clear()

    def _read_pairs(self, line: str, headings: str) -> None:
        """Read each `name: value` or `name=value` of a line."""
        name, _, value = line.partition(":")
        is_one_pair = name.replace(" ", "_").isidentifier() and as_number(value) is not None
        if not is_one_pair:
            line = line[end_of_prefix(line, len(line)) :].strip()
            name, _, value = re.sub(r"^([^:=]*)=", r"\1:", line).partition(":")
        name = re.sub(COUNTER_IN_NAME, "", name.strip())
        self._remember(headings + name, first_value(value))
        self._remember(name, first_value(value))
        if is_one_pair:
            return

        later_pairs = list(re.compile(PAIR_NAME).finditer(line, 1))
        for pair in later_pairs[:MAX_METRICS]:
            # "best score" and "top-5 score" are other names than "score".
            if not re.search(r"[A-Za-z]([-@][0-9]+)? +$", line[: pair.start()]):
                self._remember(pair[1], first_value(line[pair.end() :]))

    def _remember(self, name: str, value: str) -> None:
        """Keep the name's latest value if it is a number, and forget any earlier one."""
        self._values.pop(name, None)
        # A bar stands between the fields of a progress line, and a bracket may open a list.
        is_fragment = "|" in name or name.count("(") != name.count(")")
        if as_number(value) is None or is_fragment:
            return
        self._values[name] = value
        if len(self._values) > MAX_METRICS:
            oldest = next(iter(self._values))
            del self._values[oldest]
