"""Runs one step of an evaluation, and turns what it reports into a metrics file.

DVC runs this from the repository's root as `python3 -I -S stage.py STEP`, where STEP is prepare,
setup, train, produce or score. The commands are in eval.json and the parameters in params.json,
both beside this file. It needs Python 3.9 and nothing else.

Start reading at `main`, at the end. `Reader` parses a command's output, and `Reports` chooses the
score from what it found.
"""

from __future__ import annotations

import codecs
import json
import math
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).absolute().parent
STEPS = ("prepare", "setup", "train", "produce", "score")
RESULT_FILES = (
    "metrics.json",
    "examples.json",
    "groups.json",
    "feedback.json",
    "unit.json",
    "source.json",
)

MEGABYTE = 1 << 20
MAX_REPORT_CHARS = 16 * MEGABYTE  # in one JSON object or one line
TOO_LONG = f"longer than {MAX_REPORT_CHARS // MEGABYTE} MB"
MAX_LINE_CHARS = 2000  # of a line that isn't JSON, only the end is read
MAX_DEPTH = 16  # levels of nesting that are searched for numbers
MAX_LIST_ENTRIES = 50
MAX_METRICS = 50
MAX_FEEDBACK_ENTRIES = 5000
MAX_FEEDBACK_CHARS = 500
MAX_QUOTED_CHARS = 60  # of a name or a value in a message
MAX_QUOTED_LINE_CHARS = 200
MAX_QUOTED_NAMES = 8
# Output is parsed in pieces this small, because a JSON error costs a scan of its piece.
BATCH_BYTES = 8192
POLL_SECONDS = 0.2
# Once the command has exited, output may still be on its way, as through `tee`.
GRACE_SECONDS = 0.5


class Failure(Exception):
    """The step failed. The message names the cause and the way out."""


class Unreadable(str):
    """Stands for a score that was reported but can't be read. Its text says why."""


class Report(NamedTuple):
    """One value that the output gave for the metric."""

    value: object
    fields: dict[str, Any] | None = None  # the whole object, flattened, if it came in one
    unit: str | None = None  # if a regex read it, or its object names one


# Numbers

NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# Such as np.float64(0.8) or tensor(0.8, device='cuda:0').
WRAPPED_NUMBER = re.compile(
    r"\b(?:\w+\.)*(?:float\d*|u?int\d*|tensor|[Aa]rray)\(([^(),]+)(?:,[^()]*)?\)"
)
BOOLEANS = {"true": True, "false": False}
LARGEST_FLOAT = 1e308


def unwrap_numbers(text: str) -> str:
    """Replace each number that NumPy or PyTorch printed with its type by the number alone."""
    if "(" not in text:
        return text
    return WRAPPED_NUMBER.sub(r"\1", text)


def as_number(value: object) -> float | bool | None:
    """Return a finite number or a boolean, if the value is one and has no other meaning."""
    if isinstance(value, str):
        text = unwrap_numbers(value.strip())
        if not NUMBER.fullmatch(text):
            return BOOLEANS.get(text.lower())
        value = float(text)
    if isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) < LARGEST_FLOAT:
        return float(value)
    if isinstance(value, float) and math.isfinite(value):
        return value
    return None


def is_part_of_number(match: re.Match[str]) -> bool:
    """Tell whether the first group starts or stops inside a number such as 0,83, -5 or 1e-3."""
    group = match[1]
    pattern = match.re.pattern
    before = match.string[: match.start(1)]
    after = match.string[match.end(1) :]

    # The number goes on with more digits, an exponent or a separator.
    continuation = r"(?<=[0-9])(?:\.?[0-9]|[eE][-+]?[0-9]|[dD][-+][0-9]|['_:][0-9])"
    if re.compile(continuation).match(match.string, match.end(1)):
        return True

    # A comma or a space after it is part of it, unless the pattern accounts for what follows.
    if match.end() == match.end(1):
        if "." not in group and re.match(r",[0-9]", after):
            return True
        if group.isdigit() and re.match(r"\s[0-9]{3}\b", after):
            return True

    # So is a comma, digit, exponent, point or sign before it, unless the pattern spells that out.
    if ",(" not in pattern and re.search(r"[0-9],$", before):
        return True
    if "-(" in pattern or not group[:1].isdigit():
        return False
    beginning = r"(?:[0-9]|[0-9][eE][-+]?|(?<![A-Za-z.])\.|(?<![\w-])-)$"
    return bool(re.search(beginning, before[-4:]))


# Units

TIME_UNITS = {
    **dict.fromkeys(["ns", "nsec"], 1e-9),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microseconds"], 1e-6),
    **dict.fromkeys(["ms", "msec", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
    "days": 86400,
}
DECIMAL_SIZE_UNITS = {"B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9}
SIZE_UNITS = {**DECIMAL_SIZE_UNITS, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
COUNT_UNITS = {"": 1, "%": 0.01, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
UNIT_FAMILIES = (TIME_UNITS, SIZE_UNITS, COUNT_UNITS)

# Only a task with a regex needs these two, so they are compiled when they are used.
AFTER_NUMBER = (
    r"(?: ?(?:±|\+/?-) ?[0-9.]+)?"  # a spread, as in "1.2 ± 0.1 s"
    r" *[(\[]?(?P<word>[A-Za-zµμ%][A-Za-z/]*)"
    r"(?P<digit>[0-9]?)"  # as in "1m30s"
    r"(?P<second_part> [0-9.]+ ?[a-z]+\b)?"  # as in "1 min 50 s"
)
PREFIXED_UNIT = r"[kKMGT](?:[A-Z]+|ops|bps|Hz|flops)\w*"  # in no family, such as GFLOPS


def unit_after(line: str, position: int) -> str:
    """Return the unit that follows a number, or "" if nothing or only some word follows it."""
    match = re.compile(AFTER_NUMBER).match(line, position)
    if not match or not (match["digit"] or is_unit(match["word"])):
        return ""
    unit = match["word"] + match["digit"]
    second_part = match["second_part"] or ""
    if match["word"] in TIME_UNITS and second_part.lstrip(" 0123456789.") in TIME_UNITS:
        return unit + second_part
    return unit


def is_unit(word: str) -> bool:
    if "/" in word or re.fullmatch(PREFIXED_UNIT, word):
        return True
    return any(word in family for family in UNIT_FAMILIES)


def convert(number: float, from_unit: str, to_unit: str) -> float | None:
    """Return the number in another unit, such as MB/s for GB/s, or None if it has no such value."""
    from_numerator, _, from_denominator = from_unit.partition("/")
    to_numerator, _, to_denominator = to_unit.partition("/")
    if from_denominator != to_denominator:
        return None
    for family in UNIT_FAMILIES:
        if from_numerator in family and to_numerator in family:
            factor = family[from_numerator] / family[to_numerator]
            # Fifteen digits leave out the rounding error of the product.
            return float(f"{number * factor:.15g}")
    return None


# JSON objects and Python dicts

JSON_START = re.compile(r"""\{\s*(?:["']|\Z)|\[\s*(?:\{\s*(?:["']|\Z)|\Z)""")
JSON_START_WITHIN_CHARS = 1000  # a longer prefix makes an overlong line plain text


def flatten(report: Any, metric: str, prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Return a nested report's values by dotted name, the outer ones first."""
    if isinstance(report, list):
        report = list_entries(report, metric, prefix)
    flat = {f"{prefix}{name}": value for name, value in report.items()}
    if depth >= MAX_DEPTH:
        return flat
    for name, value in report.items():
        if isinstance(value, (dict, list)) and name not in ("per_example", "groups", "feedback"):
            nested = flatten(value, metric, f"{prefix}{name}.", depth + 1)
            for nested_name, nested_value in nested.items():
                flat.setdefault(nested_name, nested_value)
    return flat


def list_entries(values: list[Any], metric: str, prefix: str) -> dict[int, Any]:
    """Return, by index, a list's first objects and the entry that the metric's name points to."""
    entries = {}
    for index, value in enumerate(values):
        is_early_object = isinstance(value, dict) and index < MAX_LIST_ENTRIES
        if is_early_object or f"{metric}.".startswith(f"{prefix}{index}."):
            entries[index] = value
    return entries


def parse_python_literal(text: str) -> Any:
    """Parse a dict or a list as Python prints it. Return None if that fails."""
    import ast  # rarely needed, and every step would pay for it

    last_bracket = max(text.rfind("}"), text.rfind("]"))
    text = unwrap_numbers(text[: last_bracket + 1])
    # Python prints nan and inf, but has no literal for them.
    text = re.sub(r"(?<=[ \[-])(nan|inf)\b", "1e999", text)
    if len(text) >= MEGABYTE:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def end_of_broken_json(text: str, start: int, error_position: int) -> int:
    """Return where broken JSON ends, so that no part of it passes for a report.

    That is the end of its line or, if brackets are open there, of its indented block.
    """
    starts_line = error_position > start and text[error_position - 1] == "\n"
    if error_position == len(text) or starts_line:
        return error_position
    end = text.find("\n", error_position)
    opened = text.count("{", start, end) + text.count("[", start, end)
    closed = text.count("}", start, end) + text.count("]", start, end)
    if opened > closed:
        while end >= 0 and not text[end + 1 : end + 2].strip():
            end = text.find("\n", end + 1)
    return len(text) if end < 0 else end


# Choosing the score


class Reports:
    """What one stream has said about the metric so far.

    A sure report is the metric's own name, alone but for a log's prefix. One under another word,
    heading or letter case is unsure. It counts only where there is no sure one, and no other that
    disagrees.
    """

    def __init__(self, name: str, baseline_unit: str | None, has_regex: bool) -> None:
        self.name = name  # as the user wrote it, such as runs[0].mean
        self.metric = re.sub(r"\[(\d+)]", r".\1", name).lstrip(".")  # runs.0.mean
        self.leaf = self.metric.split(".")[-1]  # mean
        self.baseline_unit = baseline_unit
        self.has_regex = has_regex

        self.sure: Report | None = None  # the last one
        self.unsure: dict[str, Report] = {}  # the last one under each label
        self.without_colon: dict[str, Report] = {}  # the last resort, as in "step 9: loss 3.3"
        self.line_values: dict[str, str] = {}  # the latest number of each name, the newest last
        self.other_object: dict[str, Any] = {}  # the last JSON object without the metric
        self.nearest_line = ""  # the last line that seemed to hold the score

    def add_unreadable(self, reason: str) -> None:
        """Record a report that can't be read, so that no earlier one is taken in its place."""
        self.sure = Report(Unreadable(reason), {})

    def add_object(self, report: Any) -> None:
        """Record a JSON object or list."""
        fields = flatten(report, self.metric)
        if self.metric in fields:
            value = fields[self.metric]
            unit = fields.get("unit")
            if any(str(fields.get(key)).startswith("train") for key in ("split", "phase", "mode")):
                self.unsure["train"] = Report(value, fields)
            else:
                self.sure = Report(value, fields, unit if isinstance(unit, str) else None)
            return
        for name, value in fields.items():
            if name.lower() == self.metric.lower():
                self.unsure[name] = Report(value, fields)
                return
        self.other_object = fields

    def add_pair(self, full_name: str, name: str, value: str, label: str, is_alone: bool) -> None:
        """Record a name and its value from a line of text.

        `full_name` is the name with its headings. `label` is what else stands before the name.
        `is_alone` tells whether the name is the first thing on its line.
        """
        self.remember_value(full_name, value)
        if name != full_name:
            self.remember_value(name, value)
        if self.has_regex or (not value.strip() and full_name != self.metric):
            return
        if full_name == self.metric and is_alone:
            self.sure = Report(value)
        elif self.metric.lower() in (full_name.lower(), name.lower()):
            # A heading in prose, such as "Final results", casts doubt on the sure report.
            if self.sure and is_alone and re.search("[A-Z ]", label):
                self.unsure["nothing"] = self.sure
                self.sure = None
            if len(self.unsure) < MAX_METRICS:
                label_without_numbers = re.sub("[0-9]", "", label).strip(" .")
                self.unsure[label_without_numbers or name] = Report(value)

    def remember_value(self, name: str, value: str) -> None:
        """Keep the name's latest value if it is a number, and forget any earlier one."""
        self.line_values.pop(name, None)
        if as_number(value) is None:
            return
        self.line_values[name] = value
        if len(self.line_values) > MAX_METRICS:
            oldest = next(iter(self.line_values))
            del self.line_values[oldest]

    def last(self) -> Report | None:
        """Return the report that counts, in the baseline's unit where that is known."""
        if self.sure:
            return self.in_baseline_unit(self.sure)
        by_label = self.unsure or self.without_colon
        if not by_label:
            return None
        reports = list(by_label.values())
        values = {str(report.value).strip() for report in reports}
        if len(values) > 1:
            labels = ", ".join(map(repr, list(by_label)[:4]))
            return Report(Unreadable(f"not one value: it differs under {labels}"))
        return self.in_baseline_unit(reports[-1])

    def in_baseline_unit(self, report: Report) -> Report:
        unit = self.baseline_unit
        if unit is None or report.unit is None or report.unit == unit:
            return report
        number = as_number(report.value)
        if not isinstance(number, float):
            return report
        converted = convert(number, report.unit, unit)
        if converted is None:
            reason = f"in the unit {report.unit!r}, and the baseline's was in {unit!r}"
            return Report(Unreadable(reason), unit=unit)
        return Report(converted, unit=unit)

    def metrics(self) -> dict[str, float | bool]:
        """Return the finite numbers and booleans of the last report, the metric first."""
        last = self.last()
        if last and last.fields is not None:
            others = last.fields
        else:
            others = dict(reversed(self.line_values.items()))

        values = {}
        if last:
            values[self.name] = last.value
        parent = self.metric.removesuffix(self.leaf)
        siblings_first = sorted(others, key=lambda name: not name.startswith(parent))
        for name in siblings_first:
            if name != self.name:
                values[name] = others[name]

        metrics: dict[str, float | bool] = {}
        for name, value in values.items():
            number = as_number(value)
            if number is not None and len(metrics) < MAX_METRICS:
                metrics[name] = number
        return metrics

    def field(self, name: str) -> Any:
        """Return a field of the object that holds the score, or None."""
        last = self.last()
        if not last or not last.fields:
            return None
        return last.fields.get(name)

    def feedback(self) -> dict[str, str]:
        """Return the evaluator's words on each example, or on the whole under "all"."""
        texts = self.field("feedback")
        if not isinstance(texts, dict):
            texts = {"all": texts}
        feedback = {}
        for name, text in list(texts.items())[:MAX_FEEDBACK_ENTRIES]:
            if text and isinstance(text, str):
                feedback[str(name)] = text[:MAX_FEEDBACK_CHARS]
        return feedback

    def examples(self) -> dict[str, float] | None:
        """Return each example's score, or None if the report has no `per_example`."""
        per_example = self.field("per_example")
        if per_example is None:
            return None
        if not isinstance(per_example, dict):
            raise Failure(
                'per_example is not a map. Give each id its score, as in {"q1": 1, "q2": 0}.'
            )
        scores = {}
        for name, value in per_example.items():
            number = as_number(value)
            if number is None:
                shown = json.dumps(str(name)[:MAX_QUOTED_CHARS])
                raise Failure(
                    f"per_example has no score for {shown}. Give a finite number for each id."
                )
            scores[str(name)] = float(number)
        return scores

    def groups(self) -> dict[str, str]:
        """Return the group of each example that the report puts in one."""
        groups = self.field("groups")
        examples = self.examples()
        if groups is None or examples is None:
            return {}
        if not isinstance(groups, dict):
            raise Failure('groups is not a map. Give each id its group, as in {"q1": "page 7"}.')
        names = {}
        for example, group in groups.items():
            shown = json.dumps(str(example)[:MAX_QUOTED_CHARS])
            if str(example) not in examples:
                raise Failure(f"groups names {shown}, which is no id in per_example.")
            if isinstance(group, float) and group.is_integer():
                group = int(group)
            if type(group) not in (str, int):
                raise Failure(f"groups has no group for {shown}. Give text or a whole number.")
            names[str(example)] = str(group)
        return names

    def check(self, source: str) -> None:
        """Fail unless there is a score. `source` names the stream in the message."""
        problem = self.why_no_score(source)
        if not problem:
            return
        sentences = [f"{problem}."]
        if self.nearest_line:
            sentences.append(f"The nearest line is {self.nearest_line!r}.")
        sentences.append(self.advice())
        raise Failure(" ".join(sentences))

    def why_no_score(self, source: str) -> str | None:
        name = json.dumps(self.name)
        last = self.last()
        if not last:
            if self.has_regex:
                return f"no line of {source} matches task.metric.regex"
            return f"{source} has no {name}"
        if isinstance(last.value, Unreadable):
            return f"the last report of {name} is {last.value}"
        if isinstance(as_number(last.value), float):
            return None
        if isinstance(last.value, (dict, list)):
            shown = "not one value"
        else:
            shown = repr(str(last.value).strip()[:MAX_QUOTED_CHARS])
        return f"the last {name} reported is {shown}, and not a finite number alone"

    def advice(self) -> str:
        """Return the setting that would read a score from this output."""
        values = {**self.line_values, **self.other_object}
        names = [name for name, value in values.items() if as_number(value) is not None]
        similar = [name for name in names if self.leaf.lower() in name.lower()]
        name_is_in_doubt = self.unsure or not self.sure
        if name_is_in_doubt and similar and similar != [self.metric]:
            choices = ", ".join(similar[:MAX_QUOTED_NAMES])
            return f"Set task.metric.name to the one that you mean: {choices}."

        regex_advice = advise_regex(self.leaf, self.nearest_line)
        if regex_advice:
            return regex_advice

        example = json.dumps({self.name: 0.91})
        advice = f"Print {example}, or set task.metric.name or task.metric.regex."
        if not names:
            return advice
        shown = ", ".join(json.dumps(name[:MAX_QUOTED_CHARS]) for name in names[:MAX_QUOTED_NAMES])
        return f"It has {shown}. {advice}"


def advise_regex(name: str, line: str) -> str | None:
    """Suggest a regex for the number that follows the name in this line, if one does."""
    match = re.search(rf"(?i)({re.escape(name)}[^0-9]{{0,30}}?)({NUMBER.pattern})", line)
    if not match:
        return None
    lead, number = match.groups()
    terminator = line[match.end() : match.end() + 1].strip()
    # The group takes any word, so that a last "nan" fails and isn't skipped.
    group = rf"([^\s{re.escape(terminator)}]+)" if terminator else r"(\S+)"
    regex = re.escape(lead).replace("\\ ", " ") + group
    return f"If {number} is the score, set task.metric.regex: '{regex}'"


# Reading the output

COLOURS = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
DIGIT = re.compile("[0-9]")
ASSIGNED_NUMBER = re.compile(r"[:=] *[0-9][0-9.]*")
PROGRESS_BAR = re.compile(r".*\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w*/\w+[^]]*]")
LOG_PREFIX = re.compile(
    # A level, with its logger.
    r".{0,120}?\b(?:DEBUG|INFO|WARNING)\b[] |-]*"
    r"(?::[\w.]+:|\[?[\w.]+(?::\w+)?:\d+[] |:-]+|[\w.]+ [-|] |:)?"
    # A time.
    r"|(?:[^A-Za-z]|(?<=\d)[TZ])*\d\d:\d\d[^A-Za-z]*(?: |(?<=]))"
    # Another kind of progress bar.
    r"|.*(?:\d%|[█━#]{3})[^A-Za-z]*"
    # A row of dots or arrows.
    r"|[.>*-]+(?=[ A-Za-z])"
)
PAIR_NAME = re.compile(r"(?<![\w./@-])([A-Za-z_][\w./@-]{0,199})[ \t]*(?::|=(?!=))[ \t]*")
NEXT_PAIR = re.compile(r"(?:[,;|]? +(?:[-|] +)?|[,;](?=[A-Za-z])|\t)[A-Za-z_][\w./@ -]{0,60}[:=]")
# A row of two cells, as Lightning prints them.
TABLE_ROW = re.compile(r"[│|] *([^│|]{1,200}?) *[│|] *([^│|]{1,60}?) *[│|]")
# A key whose values are indented below it, or the name of a TOML table.
HEADING = re.compile(r"(?P<key>[^:=]{1,200}):|\[(?P<table>[\w.-]+)]")
TRAINING_BANNER = re.compile(r"[*=#-]{3,} *([^*=#]*\b[Tt]rain[^*=#]*?) *[*=#-]{3,}")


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
            self.stack = [heading for heading in self.stack[-MAX_DEPTH:] if heading[0] < indent]
            prefix = "".join(f"{name}." for _, name in self.stack)

        # The first and last characters rule out most lines, which is quicker than a regex.
        heading = HEADING.fullmatch(line) if line[-1] in ":]" else None
        if heading and heading["key"]:
            self.stack.append((indent, heading["key"]))
        elif heading:
            # A TOML table holds even the lines that aren't indented.
            self.stack = [(-1, heading["table"])]
        elif line[0] in "*=#-":
            banner = TRAINING_BANNER.fullmatch(line)
            if banner:
                self.stack = [(indent, banner[1])]
        return prefix


class Reader:
    """Finds the reports in a stream of any length, in bounded memory."""

    def __init__(self, metric: str, regex: str | None = None, unit: str | None = None) -> None:
        self.reports = Reports(metric, unit, has_regex=bool(regex))
        self.regex = re.compile(regex) if regex else None
        dotted_name = re.escape(self.reports.metric)
        leaf = re.escape(self.reports.leaf)
        self.metric_as_key = re.compile(rf"""["'](?:{dotted_name}|{leaf})["']\s*:""")
        self.metric_without_colon = re.compile(
            rf"(?:^|[,;:|] +){dotted_name} +(-?[0-9]+\.[0-9]+) *(?:$|[,;|] )"
        )
        self.text_decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self.json_decoder = json.JSONDecoder(parse_int=float)
        self.headings = Headings()
        self.unparsed = bytearray()
        self.unfinished = ""  # the start of a line or of a JSON object

    def feed(self, data: bytes) -> None:
        """Take more of the stream, and parse it in batches."""
        for start in range(0, len(data), BATCH_BYTES):
            self.unparsed += data[start : start + BATCH_BYTES]
            # An unfinished object is scanned again each time, so wait until it has doubled.
            if len(self.unparsed) >= max(BATCH_BYTES, len(self.unfinished)):
                self.parse()

    def parse(self, final: bool = False) -> None:
        """Read all that was fed. Unless the stream has ended, an unfinished line must wait."""
        new_text = self.text_decoder.decode(bytes(self.unparsed), final)
        self.unparsed.clear()
        new_text = new_text.replace("\r", "\n").replace("\ufeff", "").replace("\u2212", "-")
        text = self.unfinished + new_text

        end_of_lines = len(text) if final else text.rfind("\n") + 1
        lines = COLOURS.sub("", text[:end_of_lines])
        self.unfinished = self.read_text(lines, final) + text[end_of_lines:]

        if len(self.unfinished) > MAX_REPORT_CHARS:
            # If it is JSON, the score may be in the part to come.
            if not self.regex and JSON_START.search(self.unfinished, 0, JSON_START_WITHIN_CHARS):
                self.reports.add_unreadable(TOO_LONG)
            self.unfinished = ""

    def read_text(self, text: str, final: bool) -> str:
        """Read whole lines, and return the JSON object that they end in the middle of, if any."""
        if self.regex:
            self.read_lines(text)
            return ""
        position = 0
        while True:
            opening = JSON_START.search(text, position)
            if not opening:
                self.read_lines(text[position:])
                return ""
            self.read_lines(text[position : opening.start()])
            end = self.read_json(opening, final)
            if end is None:
                return text[opening.start() :]
            position = end

    def read_json(self, opening: re.Match[str], final: bool) -> int | None:
        """Read the object that opens here, and return its end, or None if more is to come."""
        text = opening.string
        start = opening.start()
        try:
            value, end = self.json_decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            end = end_of_broken_json(text, start, getattr(error, "pos", start))
            if end == len(text) and not final:
                return None
            if opening[0].endswith("'"):
                self.read_python_dict(text[start:end])
            elif isinstance(error, RecursionError):
                self.reject(text[start:end], "nested too deeply")
            else:
                self.reject(text[start:end], "not valid JSON")
            return end

        if end - start > MAX_REPORT_CHARS:
            self.reject(text[start:end], TOO_LONG)
        else:
            self.reports.add_object(value)
        return end

    def read_python_dict(self, text: str) -> None:
        value = parse_python_literal(text)
        if isinstance(value, (dict, list)):
            self.reports.add_object(value)
        else:
            self.reject(text, "a Python dict with more than plain values")

    def reject(self, text: str, reason: str) -> None:
        """Count an object that can't be read as the last report, if it names the metric."""
        if self.metric_as_key.search(text):
            self.reports.add_unreadable(reason)

    def read_lines(self, text: str) -> None:
        """Read text that holds no JSON."""
        # Of lines that differ in their numbers alone, it is enough to read the last.
        latest_by_shape: dict[tuple[str, str], str] = {}
        for raw_line in text.split("\n"):
            line = raw_line.strip()[-MAX_LINE_CHARS:]
            if not line:
                continue
            if self.regex:
                self.read_regex_matches(raw_line, self.regex)
            if self.may_hold_score(raw_line):
                self.reports.nearest_line = raw_line[-MAX_QUOTED_LINE_CHARS:].strip()

            indent = len(raw_line) - len(raw_line.lstrip())
            headings = self.headings.advance(line, indent)
            if not self.regex and self.reports.leaf in line:
                self.read_without_colon(line, headings)

            row = TABLE_ROW.fullmatch(line) if line[0] in "│|" else None
            if row:
                name, value = row.groups()
                self.reports.add_pair(name, name, first_value(value), "a table", is_alone=False)
            elif ":" in line or "=" in line:
                shape = (ASSIGNED_NUMBER.sub(":0", line), headings)
                latest_by_shape.pop(shape, None)  # so that the order is that of the last lines
                latest_by_shape[shape] = line

        for (_, headings), line in latest_by_shape.items():
            self.read_pairs(line, headings)

    def may_hold_score(self, line: str) -> bool:
        """Tell whether this line is the one to show the user if no score is found."""
        names_metric = self.reports.leaf.lower() in line.lower()
        # With a regex, the output need not name the metric at all.
        needs_any_line = self.regex and not self.reports.nearest_line
        return bool((names_metric or needs_any_line) and DIGIT.search(line))

    def read_without_colon(self, line: str, headings: str) -> None:
        if len(self.reports.without_colon) >= MAX_METRICS:
            return
        match = self.metric_without_colon.search(line)
        if match:
            letters_before = re.sub(r"[^A-Za-z]", "", line[: match.start()])
            self.reports.without_colon[headings + letters_before] = Report(match[1])

    def read_pairs(self, line: str, headings: str) -> None:
        """Read each `name: value` or `name=value` of a line."""
        name, _, value = line.partition(":")
        if name.rstrip() != self.reports.metric:
            line = strip_prefix(PROGRESS_BAR, line)
            line = strip_prefix(LOG_PREFIX, line)
            with_colon = re.sub(r"^([^:=]*)=", r"\1:", line)
            name, _, value = with_colon.partition(":")
        name = name.strip()
        self.reports.add_pair(headings + name, name, first_value(value), headings, is_alone=True)

        line = unwrap_numbers(line)
        later_pairs = list(PAIR_NAME.finditer(line, 1))
        for pair in later_pairs[:MAX_METRICS]:
            before = line[: pair.start()]
            # "best score" and "top-5 score" are other names than "score".
            if re.search(r"[A-Za-z]([-@][0-9]+)? +$", before):
                continue
            first_words = re.split(r"[-,;|:=]|[0-9]", before)[0].strip()
            label = headings + (first_words or "+")
            value = first_value(line[pair.end() :])
            self.reports.add_pair(pair[1], pair[1], value, label, is_alone=False)

    def read_regex_matches(self, line: str, regex: re.Pattern[str]) -> None:
        for match in regex.finditer(line):
            if match[1] is None:
                continue
            report = Report(matched_value(match), unit=unit_after(line, match.end(1)))
            prefix = name_prefix(match)
            if prefix:
                self.reports.unsure[prefix] = report
            else:
                self.reports.sure = report


def strip_prefix(pattern: re.Pattern[str], line: str) -> str:
    match = pattern.match(line)
    return line[match.end() :].strip() if match else line


def first_value(text: str) -> str:
    """Return the text that follows a name, up to the line's next name."""
    text = unwrap_numbers(text)
    next_pair = NEXT_PAIR.search(text, 1)
    return text[: next_pair.start()] if next_pair else text


def matched_value(match: re.Match[str]) -> str:
    """Return the first group of the task's regex, unless it is only a part of a number."""
    if not is_part_of_number(match):
        return match[1]
    start = match.start(1)
    excerpt = match.string[max(0, start - 10) : start + 30]
    return Unreadable(f"only a part of {excerpt!r}; mend task.metric.regex")


def name_prefix(match: re.Match[str]) -> str | None:
    """Return `val_` where the task's regex matched `accuracy` inside `val_accuracy`."""
    if not match[0][:1].isalpha():
        return None
    before = match.string[: match.start()]
    prefix = re.search(r"[\w/.]*[A-Za-z_/]$", before[-50:])
    return prefix[0] if prefix else None


# Running a command

SHELL_TOKEN = re.compile(r"""\{(?:split|cwd|node_id)\}|\$[{(]|\\[\\$"]|.""", re.DOTALL)
# What opens a context in the shell, and what closes it.
CLOSERS = {"'": "'", '"': '"', "(": ")", "#": "\n"}
# Where pip puts what the setup step installs, by the variable that makes it usable.
INSTALLED_FOLDERS = {
    "PYTHONPATH": ("lib*/python*/site-packages", "local/lib/python*/dist-packages"),
    "PATH": ("bin", "local/bin"),
}


def fill_placeholders(command: str, values: dict[str, str]) -> str:
    """Replace the placeholders, each quoted to suit the place where it stands."""
    pieces = [""]
    contexts = [""]  # the quotes, parentheses and comment that are open, the innermost last
    for token in SHELL_TOKEN.findall(command):
        context = contexts[-1]
        if token in values:
            token = shell_quote(values[token], context)
        elif token == CLOSERS.get(context):
            contexts.pop()
        elif opens_context(token, pieces[-1], context):
            contexts.append(token.removeprefix("$"))
        pieces.append(token)
    return "".join(pieces)


def opens_context(token: str, previous: str, context: str) -> bool:
    """Tell whether the token opens a quote, a parenthesis or a comment."""
    if context in ("'", "#"):
        return False
    if token == "$(":
        return True
    if context == '"' or previous == "\\":
        return False
    if token == "#":
        return not previous.strip()
    return token in CLOSERS


def shell_quote(value: str, context: str) -> str:
    if re.fullmatch(r"[\w./-]+", value):
        return value
    if context == '"':
        return re.sub(r'[\\$"`]', r"\\\g<0>", value)
    escaped = value.replace("'", "'\\''")
    return escaped if context == "'" else f"'{escaped}'"


def environment(step: str, spec: dict[str, Any], params: dict[str, Any]) -> dict[str, str]:
    """Return the variables of a step's command."""
    env = {**os.environ, **spec.get("vars", {})}
    for name, value in {**params, "split": spec["split"], "stage": spec["stage"]}.items():
        variable = "ARBOR_" + re.sub(r"\W", "_", name).upper()
        env[variable] = value if isinstance(value, str) else json.dumps(value)
    env["ARBOR_NODE"] = params["node"].removeprefix("n")
    env.pop("ARBOR_METRICS", None)
    if step == "train":
        # One training serves every split.
        env.pop("ARBOR_SPLIT")

    dependencies = Path.cwd() / ".arbor-deps"
    # A scorer that follows `produce` can read the labels, so nothing that a candidate installed
    # may run in it.
    candidate_step = "produce" if "produce" in spec["commands"] else "score"
    if step == "setup":
        env["PIP_PREFIX"] = str(dependencies)
    elif step in ("train", candidate_step):
        add_to_search_paths(env, dependencies)
    return env


def add_to_search_paths(env: dict[str, str], dependencies: Path) -> None:
    for variable, patterns in INSTALLED_FOLDERS.items():
        folders = []
        for pattern in patterns:
            folders += [str(folder) for folder in sorted(dependencies.glob(pattern))]
        if not folders:
            continue
        if env.get(variable):
            folders.append(env[variable])
        env[variable] = os.pathsep.join(folders)


def echo_output(process: subprocess.Popen[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Echo the process's stdout and stderr, and yield what came on each, until it exits.

    While the process is quiet, this yields empty bytes at each poll.
    """
    assert process.stdout and process.stderr
    stdout = process.stdout.fileno()
    stderr = process.stderr.fileno()
    sinks = {stdout: sys.stdout.buffer, stderr: sys.stderr.buffer}
    open_streams = [stdout, stderr]
    deadline = math.inf
    is_last_round = False
    while open_streams and not is_last_round:
        # A detached child may hold the pipes open for ever.
        if deadline == math.inf and process.poll() is not None:
            deadline = time.monotonic() + GRACE_SECONDS
        is_last_round = time.monotonic() > deadline

        chunks = {stdout: b"", stderr: b""}
        ready, _, _ = select.select(open_streams, [], [], POLL_SECONDS)
        for stream in ready:
            chunks[stream] = os.read(stream, MEGABYTE)
            sinks[stream].write(chunks[stream])
            sinks[stream].flush()
            if not chunks[stream]:
                open_streams.remove(stream)
        yield chunks[stdout], chunks[stderr]

    while process.returncode is None:
        try:
            process.wait(POLL_SECONDS)
        except subprocess.TimeoutExpired:
            yield b"", b""


def run(
    step: str,
    command: str,
    env: dict[str, str],
    on_output: Callable[[bytes, bytes], None] | None = None,
) -> None:
    """Run a step's command in the shell, and fail if it does."""
    shell = shutil.which("bash") or "/bin/sh"
    with subprocess.Popen(
        [shell, "-c", command],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        for stdout, stderr in echo_output(process):
            if on_output:
                on_output(stdout, stderr)

    code = process.returncode
    if code:
        name = "evaluation" if step == "score" else step
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise Failure(f"the {name} command {ending}. Its output above may say why.")


# The score step


def save(name: str, content: object) -> None:
    """Write a JSON file whole or not at all, since this process may be killed at any moment."""
    draft = HERE / f"{name}.tmp"
    draft.write_text(json.dumps(content) + "\n")
    draft.replace(HERE / name)


def remove(*names: str) -> None:
    for name in names:
        (HERE / name).unlink(missing_ok=True)


class ScoreWatcher:
    """Follows a running evaluation, and keeps its latest metrics in partial.json.

    The score's source is "file" ($ARBOR_METRICS), or else "output", or else "errors".
    """

    # Saving is followed by a pause this many times as long as it took.
    PAUSE_FACTOR = 10

    def __init__(self, metric: str, regex: str | None, unit: str | None, file: Path) -> None:
        self.metric = metric
        self.file = file
        self.stdout = Reader(metric, regex, unit)
        self.stderr = Reader(metric, regex, unit)
        self.baseline_source = os.environ.get("ARBOR_SOURCE", "")
        self.saved_metrics: dict[str, float | bool] = {}
        self.next_save = 0.0

    def on_output(self, stdout: bytes, stderr: bytes) -> None:
        self.stdout.feed(stdout)
        self.stderr.feed(stderr)
        started = time.monotonic()
        if started >= self.next_save:
            _, reports = self.read_reports(final=False)
            self.save_partial(reports)
            seconds = time.monotonic() - started
            self.next_save = started + max(POLL_SECONDS, self.PAUSE_FACTOR * seconds)

    def read_reports(self, final: bool) -> tuple[str, Reports]:
        """Parse what has come so far, and return the source that counts, with its reports."""
        self.stdout.parse(final)
        self.stderr.parse(final)
        output = self.stdout.reports
        errors = self.stderr.reports

        # The baseline's source comes first. Otherwise a program that the scorer starts could
        # report in its place.
        usual = {"output": output, "errors": errors}.get(self.baseline_source)
        if usual and usual.last():
            return self.baseline_source, usual
        if self.file.is_file() and self.file.stat().st_size:
            return "file", self.read_file(final)
        if output.last():
            return "output", output
        # Without a score, take the stream that gives the better advice.
        if errors.last() or (errors.nearest_line and not output.nearest_line):
            return "errors", errors
        return "output", output

    def read_file(self, final: bool) -> Reports:
        reader = Reader(self.metric)
        with self.file.open("rb") as file:
            while data := file.read(BATCH_BYTES):
                reader.feed(data)
        reader.parse(final)
        return reader.reports

    def save_partial(self, reports: Reports) -> None:
        metrics = reports.metrics()
        if metrics and metrics != self.saved_metrics:
            self.saved_metrics = metrics
            save("partial.json", metrics)


def score(
    command: str,
    env: dict[str, str],
    spec: dict[str, Any],
    placeholders: dict[str, str],
    baseline_unit: str | None,
) -> None:
    """Run the evaluation, and save its results."""
    remove(*RESULT_FILES, "partial.json")
    with tempfile.TemporaryDirectory(prefix="arbor-") as folder:
        metrics_file = Path(folder, "metrics.json")
        watcher = ScoreWatcher(spec["metric"], spec.get("regex"), baseline_unit, metrics_file)
        try:
            run("score", command, {**env, "ARBOR_METRICS": str(metrics_file)}, watcher.on_output)
        finally:
            # The command may have written results of its own.
            remove(*RESULT_FILES)
            source, reports = watcher.read_reports(final=True)
            watcher.save_partial(reports)

    reports.check("the file in $ARBOR_METRICS" if source == "file" else "the evaluation's output")
    check_required_outputs(spec.get("required_outputs", []), placeholders)
    save_results(reports, source, spec["split"])


def check_required_outputs(paths: list[str], placeholders: dict[str, str]) -> None:
    for path in paths:
        for placeholder, value in placeholders.items():
            path = path.replace(placeholder, value)
        if not (HERE.parent / path).exists():
            raise Failure(
                f"the evaluation left no {path!r}. "
                "Write that file, or change task.required_outputs."
            )


def save_results(reports: Reports, source: str, split: str) -> None:
    examples = reports.examples()
    groups = reports.groups()
    if examples:
        save("examples.json", examples)
    if groups:
        save("groups.json", groups)
    feedback = reports.feedback()
    if feedback and split == "dev":
        save("feedback.json", feedback)
    last = reports.last()
    if last and last.unit is not None:
        save("unit.json", last.unit)
    save("source.json", source)
    save("metrics.json", reports.metrics())


def main(arguments: list[str]) -> None:
    if len(arguments) != 1 or arguments[0] not in STEPS:
        raise Failure(f"name one step to run: {', '.join(STEPS)}.")
    step = arguments[0]
    try:
        spec = json.loads((HERE / "eval.json").read_bytes())
        params = json.loads((HERE / "params.json").read_bytes())
    except ValueError as error:
        raise Failure(
            f"eval.json or params.json in {HERE} is not JSON ({error}). Restore it with git."
        ) from None
    if step not in spec["commands"]:
        return
    # A study has prepared the data already, outside the sandbox.
    if step == "prepare" and os.environ.get("ARBOR_STUDY"):
        return

    env = environment(step, spec, params)
    os.chdir(spec.get("folder") or ".")
    placeholders = {
        "{split}": spec["split"],
        "{cwd}": str(Path.cwd()),
        "{node_id}": env["ARBOR_NODE"],
    }
    command = fill_placeholders(spec["commands"][step], placeholders)
    if step == "score":
        score(command, env, spec, placeholders, params.get("unit"))
    else:
        run(step, command, env)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (Failure, OSError) as failure:
        sys.stderr.buffer.write(f"\narbor: {failure}\n".encode(errors="replace"))
        sys.exit(1)
