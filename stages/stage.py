"""Run one step of an evaluation, and turn what it reports into a metrics file.

DVC runs this from the repository's root as `python3 -I -S stage.py prepare|setup|train|produce|score`, with the
commands in eval.json and the parameters in params.json beside it. It needs Python 3.9 and nothing else.
"""

from __future__ import annotations

import ast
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
RESULTS = ("metrics.json", "examples.json", "feedback.json", "unit.json", "source.json")
MAX_REPORT = 16 << 20  # characters in one JSON object or one line
TOO_LONG = f"longer than {MAX_REPORT >> 20} MB"
MAX_DEPTH = 16  # levels of nesting searched for numbers
MAX_METRICS = 50
BATCH = (
    1 << 13
)  # output is parsed in pieces this small, because a JSON error costs a scan of its piece
TICK = 0.2  # seconds between looks at a quiet command
GRACE = 0.5  # seconds to wait for output that is still on its way, as through `tee`, once the command has exited

COLOURS = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
DIGIT, VALUE = re.compile("[0-9]"), re.compile(r"[:=] *[0-9][0-9.]*")
REST_OF_A_NUMBER = re.compile(r"(?<=[0-9])(?:\.?[0-9]|[eE][-+]?[0-9]|[dD][-+][0-9]|['_:][0-9])")
START_OF_A_NUMBER = re.compile(r"(?:[0-9]|[0-9][eE][-+]?|(?<![A-Za-z.])\.|(?<![\w-])-)$")
WRAPPED = re.compile(
    r"\b(?:\w+\.)*(?:float\d*|u?int\d*|tensor|[Aa]rray)\(([^(),]+)(?:,[^()]*)?\)"
)  # np.float64(0.8)
PROGRESS_BAR = re.compile(r".*\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w*/\w+[^]]*]")
LOG_PREFIX = re.compile(  # a level with its logger, a time, or another kind of bar
    r".{0,120}?\b(?:DEBUG|INFO|WARNING)\b[] |-]*(?::[\w.]+:|\[?[\w.]+(?::\w+)?:\d+[] |:-]+|[\w.]+ [-|] |:)?"
    r"|(?:[^A-Za-z]|(?<=\d)[TZ])*\d\d:\d\d[^A-Za-z]*(?: |(?<=]))|.*(?:\d%|[█━#]{3})[^A-Za-z]*|[.>*-]+(?=[ A-Za-z])"
)
PAIR = re.compile(r"(?<![\w./@-])([A-Za-z_][\w./@-]{0,199})[ \t]*(?::|=(?!=))[ \t]*")
NEXT_PAIR = re.compile(r"(?:[,;|]? +(?:[-|] +)?|[,;](?=[A-Za-z])|\t)[A-Za-z_][\w./@ -]{0,60}[:=]")
TABLE_ROW = re.compile(
    r"[│|] *([^│|]{1,200}?) *[│|] *([^│|]{1,60}?) *[│|]"
)  # of two cells, as Lightning prints
HEADING = re.compile(
    r"([^:=]{1,200}):|\[([\w.-]+)]"
)  # of what is indented below it, or of a TOML table
JSON_START = re.compile(r"""\{\s*(?:["']|\Z)|\[\s*(?:\{\s*(?:["']|\Z)|\Z)""")
UNIT = re.compile(
    r"(?: ?(?:±|\+/?-) ?[0-9.]+)? *[(\[]?([A-Za-zµμ%][A-Za-z/]*)([0-9]?)( [0-9.]+ ?[a-z]+\b)?"
)
SCALED = re.compile(
    r"[kKMGT](?:[A-Z]+|ops|bps|Hz|flops)\w*"
)  # a unit that is not in UNITS, such as GFLOPS
TRAINING_BANNER = re.compile(r"[*=#-]{3,} *([^*=#]*\b[Tt]rain[^*=#]*?) *[*=#-]{3,}")
UNITS: list[dict[str, float]] = [
    {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}
    | {
        "nsec": 1e-9,
        "usec": 1e-6,
        "msec": 1e-3,
        "sec": 1,
        "secs": 1,
        "second": 1,
        "seconds": 1,
        "minutes": 60,
    }
    | {
        "milliseconds": 1e-3,
        "microseconds": 1e-6,
        "minute": 60,
        "hour": 3600,
        "hours": 3600,
        "days": 86400,
    },
    {"B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
    {"": 1, "%": 0.01, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9},
]
SHELL_TOKEN = re.compile(r"""\{(?:split|cwd|node_id)\}|\$[{(]|\\[\\$"]|.""", re.DOTALL)


class Failure(Exception):
    """The step failed. The message names the cause and the way out."""


class Unreadable(str):
    """Stands for a score that was reported but can't be read, and says why."""


def as_number(value: object) -> float | bool | None:
    """A finite number or a boolean, written in a way that has one meaning."""
    if isinstance(value, str):
        text = WRAPPED.sub(r"\1", value.strip())
        value = (
            float(text)
            if NUMBER.fullmatch(text)
            else {"true": True, "false": False}.get(text.lower())
        )
    if type(value) is int:
        value = float(value) if abs(value) < 1e308 else None
    return value if isinstance(value, (bool, float)) and math.isfinite(value) else None


def flatten(report: Any, wanted: str, prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Values by dotted name, outer ones first. A list's entries go by index, if they are objects or the one wanted."""
    if isinstance(report, list):
        entries = enumerate(report)
        report = {
            n: it
            for n, it in entries
            if (isinstance(it, dict) and n < 50) or f"{wanted}.".startswith(f"{prefix}{n}.")
        }
    flat = {f"{prefix}{name}": value for name, value in report.items()}
    for name, value in report.items():
        if (
            isinstance(value, (dict, list))
            and name not in ("per_example", "feedback")
            and depth < MAX_DEPTH
        ):
            for inner, found in flatten(value, wanted, f"{prefix}{name}.", depth + 1).items():
                flat.setdefault(inner, found)
    return flat


def python_literal(text: str) -> Any:
    """A dict or a list as Python prints it, or None."""
    text = re.sub(
        r"(?<=[ \[-])(nan|inf)\b",
        "1e999",
        WRAPPED.sub(r"\1", text[: max(text.rfind("}"), text.rfind("]")) + 1]),
    )
    try:
        return ast.literal_eval(text) if len(text) < 1 << 20 else None
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def unit_of(match: re.Match[str]) -> str:
    """What follows the number, if that is a unit and not just a word."""
    if not (found := UNIT.match(match.string, match.end(1))):
        return ""
    is_unit = (
        found[2]
        or "/" in found[1]
        or SCALED.fullmatch(found[1])
        or any(found[1] in it for it in UNITS)
    )
    in_parts = (
        found[1] in UNITS[0] and found[3] and found[3].lstrip(" 0123456789.") in UNITS[0]
    )  # 1 min 50 s
    return found[1] + found[2] + (found[3] if in_parts else "") if is_unit else ""


def converted(number: float, unit: str, wanted: str) -> float | None:
    (unit, _, per), (wanted, _, wanted_per) = unit.partition("/"), wanted.partition("/")
    factors = [
        it[unit] / it[wanted] for it in UNITS if unit in it and wanted in it and per == wanted_per
    ]
    return float(f"{number * factors[0]:.15g}") if factors else None


class Report(NamedTuple):
    value: object
    beside: dict[str, Any] | None = None  # the whole object, if it came in one
    unit: str | None = None  # if a regex read it, or its object names one


class Reader:
    """Finds the last report in a stream of any length, in bounded memory.

    A sure report is the metric's own name, alone but for a log's prefix. One under another word, heading or letter case
    counts only where there is no sure one, and no other that disagrees.
    """

    def __init__(self, metric: str, regex: str | None = None, unit: str | None = None) -> None:
        self.name, self.metric = metric, re.sub(r"\[(\d+)]", r".\1", metric).lstrip(".")
        self.regex, self.unit = re.compile(regex) if regex else None, unit
        self.leaf = self.metric.split(".")[-1]
        self.mention = re.compile(
            rf"""["'](?:{re.escape(self.metric)}|{re.escape(self.leaf)})["']\s*:"""
        )
        self.decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self.json = json.JSONDecoder(parse_int=float)
        self.unparsed = bytearray()
        self.unfinished = ""  # the start of a line or of a JSON object
        self.headings: list[tuple[int, str]] = []  # with their indentation
        self.lines: dict[str, Any] = {}  # the latest value of each name, newest last
        self.other: dict[str, Any] = {}  # the last JSON object without the metric
        self.sure: list[Report] = []  # the last one
        self.unsure: dict[str, Report] = {}  # the last one under each label
        self.bare: dict[str, Report] = {}  # as in "step 9: val loss 3.3", the last resort
        self.without_colon = re.compile(
            rf"(?:^|[,;:|] +){re.escape(self.metric)} +(-?[0-9]+\.[0-9]+) *(?:$|[,;|] )"
        )
        self.nearly = ""  # the last line that seemed to hold the score

    def feed(self, data: bytes) -> None:
        for start in range(0, len(data), BATCH):
            self.unparsed += data[start : start + BATCH]
            if len(self.unparsed) >= max(BATCH, len(self.unfinished)):
                self.parse()

    def parse(self, final: bool = False) -> None:
        fresh = self.decoder.decode(bytes(self.unparsed), final)
        self.unparsed.clear()
        text = self.unfinished + fresh.replace("\r", "\n").replace("\ufeff", "").replace(
            "\u2212", "-"
        )
        cut = len(text) if final else text.rfind("\n") + 1
        self.unfinished = self.read(COLOURS.sub("", text[:cut]), final) + text[cut:]
        if len(self.unfinished) > MAX_REPORT:
            if (
                JSON_START.search(self.unfinished, 0, 1000) and not self.regex
            ):  # the score may be in the part to come
                self.sure = [Report(Unreadable(TOO_LONG), {})]
            self.unfinished = ""

    def read(self, text: str, final: bool) -> str:
        """Read whole lines, and return the JSON object that they end in the middle of."""
        at = 0
        while not self.regex and (match := JSON_START.search(text, at)):
            start = match.start()
            self.read_lines(text[at:start])
            try:
                value, at = self.json.raw_decode(text, start)
            except (json.JSONDecodeError, RecursionError) as error:
                at = self.end_of_broken(text, start, getattr(error, "pos", start))
                if at == len(text) and not final:
                    return text[start:]
                why = "nested too deeply" if isinstance(error, RecursionError) else "not valid JSON"
                if match[0].endswith("'") and isinstance(
                    value := python_literal(text[start:at]), (dict, list)
                ):
                    self.read_object(value)
                else:
                    self.give_up(
                        text[start:at],
                        "a Python dict with more than plain values" if "'" in match[0] else why,
                    )
            else:
                if at - start > MAX_REPORT:
                    self.give_up(text[start:at], TOO_LONG)
                else:
                    self.read_object(value)
        self.read_lines(text[at:])
        return ""

    @staticmethod
    def end_of_broken(text: str, start: int, error: int) -> int:
        """Where broken JSON ends, so that no part of it passes for a report: its line, or its indented block."""
        if error == len(text) or (error > start and text[error - 1] == "\n"):
            return error
        end = text.find("\n", error)
        if sum(text.count(a, start, end) - text.count(b, start, end) for a, b in ("{}", "[]")) > 0:
            while end >= 0 and not text[end + 1 : end + 2].strip():
                end = text.find("\n", end + 1)
        return len(text) if end < 0 else end

    def give_up(self, text: str, why: str) -> None:
        if not self.regex and self.mention.search(text):
            self.sure = [Report(Unreadable(why), {})]

    def read_object(self, value: Any) -> None:
        flat = flatten(value, self.metric)
        alike = [name for name in flat if name.lower() == self.metric.lower()]
        if self.metric in flat and any(
            str(flat.get(key)).startswith("train") for key in ("split", "phase", "mode")
        ):
            self.unsure["train"] = Report(flat[self.metric], flat)
        elif self.metric in flat:
            self.sure = [
                Report(
                    flat[self.metric],
                    flat,
                    unit if isinstance(unit := flat.get("unit"), str) else None,
                )
            ]
        elif alike:
            self.unsure[alike[0]] = Report(flat[alike[0]], flat)
        else:
            self.other = flat

    def read_lines(self, text: str) -> None:
        latest: dict[
            tuple[str, str], str
        ] = {}  # of lines that differ in their values alone, the last is enough
        for line in filter(str.strip, text.split("\n")):
            if self.regex:
                self.search(line, self.regex)
            if (
                self.leaf.lower() in line.lower() or (self.regex and not self.nearly)
            ) and DIGIT.search(line):
                self.nearly = line[-200:].strip()
            indent, line, above = len(line) - len(line.lstrip()), line.strip()[-2000:], ""
            indent += line.startswith("- ")  # an entry of a YAML list may stand right below its key
            if self.headings:
                self.headings = [
                    heading for heading in self.headings[-MAX_DEPTH:] if heading[0] < indent
                ]
                above = "".join(f"{name}." for _, name in self.headings)
            if line[-1] in ":]" and (heading := HEADING.fullmatch(line)):
                self.headings = (
                    [*self.headings, (indent, heading[1])] if heading[1] else [(-1, heading[2])]
                )
            elif line[0] in "*=#-" and (banner := TRAINING_BANNER.fullmatch(line)):
                self.headings = [(indent, banner[1])]
            may_be_bare = self.leaf in line and not self.regex and len(self.bare) < MAX_METRICS
            if may_be_bare and (bare := self.without_colon.search(line)):
                self.bare[above + re.sub(r"[^A-Za-z]", "", line[: bare.start()])] = Report(bare[1])
            if line[0] in "│|" and (row := TABLE_ROW.fullmatch(line)):
                self.take(row[1], row[1], row[2], "a table", is_alone=False)
            elif ":" in line or "=" in line:
                latest.pop(shape := (VALUE.sub(":0", line), above), None)
                latest[shape] = line
        for (_, above), line in latest.items():
            self.read_pairs(line, above)

    def read_pairs(self, line: str, above: str) -> None:
        name, _, value = line.partition(":")
        if name.rstrip() != self.metric:
            line = line[bar.end() :].strip() if (bar := PROGRESS_BAR.match(line)) else line
            line = line[prefix.end() :].strip() if (prefix := LOG_PREFIX.match(line)) else line
            name, _, value = re.sub(r"^([^:=]*)=", r"\1:", line).partition(":")
        self.take(above + name.strip(), name.strip(), value, above)
        line = WRAPPED.sub(r"\1", line)
        for pair in list(PAIR.finditer(line, 1))[:MAX_METRICS]:
            before = line[: pair.start()]
            if re.search(
                r"[A-Za-z]([-@][0-9]+)? +$", before
            ):  # "best score" and "top-5 score" are other names
                continue
            label = re.split(r"[-,;|:=]|[0-9]", before)[0].strip()
            self.take(pair[1], pair[1], line[pair.end() :], above + (label or "+"), is_alone=False)

    def take(self, name: str, own_name: str, value: str, label: str, is_alone: bool = True) -> None:
        """`name` has its headings before it. `label` is what else stands before the name."""
        value = WRAPPED.sub(r"\1", value) if "(" in value else value
        value = value[: following.start()] if (following := NEXT_PAIR.search(value, 1)) else value
        for each in dict.fromkeys([name, own_name]):
            self.lines.pop(each, None)
            if as_number(value) is not None:
                self.lines[each] = value
                if len(self.lines) > MAX_METRICS:
                    del self.lines[next(iter(self.lines))]
        if self.regex or (not value.strip() and name != self.metric):
            return
        if name == self.metric and is_alone:
            self.sure = [Report(value)]
        elif self.metric.lower() in (name.lower(), own_name.lower()):
            if (
                self.sure and is_alone and re.search("[A-Z ]", label)
            ):  # a heading in prose, such as "Final results"
                self.unsure["nothing"], self.sure = self.sure[0], []
            if len(self.unsure) < MAX_METRICS:
                self.unsure[re.sub("[0-9]", "", label).strip(" .") or own_name] = Report(value)

    def search(self, line: str, regex: re.Pattern[str]) -> None:
        for match in (match for match in regex.finditer(line) if match[1] is not None):
            report = Report(self.whole_number(match), unit=unit_of(match))
            if match[0][:1].isalpha() and (
                word := re.search(r"[\w/.]*[A-Za-z_/]$", line[: match.start()][-50:])
            ):
                self.unsure[word[0]] = report  # `accuracy` inside `val_accuracy`
            else:
                self.sure = [report]

    @staticmethod
    def whole_number(match: re.Match[str]) -> str:
        """The first group, unless it starts or stops in the middle of a number such as 0,83, -5 or 1e-3."""
        before, rest, start = (
            match.string[: match.start(1)],
            match.string[match.end(1) :],
            match.start(1),
        )
        commas = "." not in match[1] and re.match(r",[0-9]", rest) and match.end() == match.end(1)
        commas = commas or (
            match[1].isdigit() and re.match(r"\s[0-9]{3}\b", rest) and match.end() == match.end(1)
        )
        commas = commas or (re.search(r"[0-9],$", before) and ",(" not in match.re.pattern)
        is_tail = (
            match[1][:1].isdigit()
            and START_OF_A_NUMBER.search(before[-4:])
            and "-(" not in match.re.pattern
        )
        if commas or is_tail or REST_OF_A_NUMBER.match(match.string, match.end(1)):
            return Unreadable(
                f"only a part of {match.string[max(0, start - 10) : start + 30]!r}; mend task.metric.regex"
            )
        return match[1]

    def last(self) -> Report | None:
        """In the unit of the baseline, where that is known."""
        reports = self.sure or list((self.unsure or self.bare).values())
        if len({str(report.value).strip() for report in reports}) > 1:
            return Report(
                Unreadable(
                    f"not one value: it differs under {', '.join(map(repr, list(self.unsure or self.bare)[:4]))}"
                )
            )
        if not reports or self.unit is None or (report := reports[-1]).unit in (None, self.unit):
            return reports[-1] if reports else None
        if isinstance(number := as_number(report.value), float):
            why = f"in the unit {report.unit!r}, and the baseline's was in {self.unit!r}"
            value = converted(number, report.unit or "", self.unit)
            return Report(Unreadable(why) if value is None else value, unit=self.unit)
        return report

    def metrics(self) -> dict[str, float | bool]:
        """The finite numbers and booleans of the last report, the metric first."""
        last = self.last()
        others = (
            dict(reversed(self.lines.items())) if not last or last.beside is None else last.beside
        )
        parent = self.metric.removesuffix(self.leaf)
        nearest = sorted(others.items(), key=lambda pair: not pair[0].startswith(parent))
        pairs = [
            *([(self.name, last.value)] if last else []),
            *(pair for pair in nearest if pair[0] != self.name),
        ]
        numbers = [
            (name, number) for name, value in pairs if (number := as_number(value)) is not None
        ]
        return dict(numbers[:MAX_METRICS])

    def advice(self) -> str:
        """The line that was nearly read, and the setting that would read it."""
        seen = [
            key
            for key, value in {**self.lines, **self.other}.items()
            if as_number(value) is not None
        ]
        alike = [key for key in seen if self.leaf.lower() in key.lower()]
        line = f" The nearest line is {self.nearly!r}." if self.nearly else ""
        number = re.search(
            rf"(?i)({re.escape(self.leaf)}[^0-9]{{0,30}}?){NUMBER.pattern}", self.nearly
        )
        if alike and (self.unsure or not self.sure) and alike != [self.metric]:
            return f"{line} Set task.metric.name to the one that you mean: {', '.join(alike[:8])}."
        if number:
            after = self.nearly[number.end() :][
                :1
            ].strip()  # the group takes any word, so that a last "nan" fails
            regex = re.escape(number[1]).replace("\\ ", " ") + (
                rf"([^\s{re.escape(after)}]+)" if after else r"(\S+)"
            )
            return f"{line} If {number[0][len(number[1]) :]} is the score, set task.metric.regex: '{regex}'"
        known = f" It has {json.dumps([key[:60] for key in seen[:8]])[1:-1]}." if seen else ""
        return f"{line}{known} Print {{{json.dumps(self.name)}: 0.91}}, or set task.metric.name or task.metric.regex."

    def check(self, source: str) -> None:
        name = json.dumps(self.name)
        if not (last := self.last()):
            missing = (
                f"no line of {source} matches task.metric.regex"
                if self.regex
                else f"{source} has no {name}"
            )
            raise Failure(f"{missing}.{self.advice()}")
        if isinstance(last.value, Unreadable):
            raise Failure(f"the last report of {name} is {last.value}.{self.advice()}")
        if not isinstance(as_number(value := last.value), float):
            shown = (
                "not one value"
                if isinstance(value, (dict, list))
                else repr(str(value).strip()[:60])
            )
            raise Failure(
                f"the last {name} reported is {shown}, and not a finite number alone.{self.advice()}"
            )

    def feedback(self) -> dict[str, str]:
        """The evaluator's words on its examples, or on the whole."""
        given = (((last := self.last()) and last.beside) or {}).get("feedback")
        texts = given if isinstance(given, dict) else {"all": given}
        return {
            str(name): text[:500]
            for name, text in list(texts.items())[:5000]
            if text and isinstance(text, str)
        }

    def examples(self) -> dict[str, float] | None:
        given = (((last := self.last()) and last.beside) or {}).get("per_example")
        if given is None:
            return None
        if not isinstance(given, dict):
            raise Failure(
                'per_example is not a map. Give each id its score, as in {"q1": 1, "q2": 0}.'
            )
        scores = {}
        for name, value in given.items():
            if (number := as_number(value)) is None:
                raise Failure(
                    f"per_example has no score for {json.dumps(str(name)[:60])}. Give a finite number for each id."
                )
            scores[str(name)] = float(number)
        return scores


def fill(command: str, values: dict[str, str]) -> str:
    """Replace the placeholders, each quoted to suit the place where it stands."""
    pieces, inside = [""], [""]
    for token in SHELL_TOKEN.findall(command):
        quote = inside[-1]
        if token in values:
            token = quoted(values[token], quote)
        elif quote in ("'", "#"):
            if token == ("'" if quote == "'" else "\n"):
                inside.pop()
        elif (token, quote) in (('"', '"'), (")", "(")):
            inside.pop()
        elif token == "$(":
            inside.append("(")
        elif (
            quote != '"'
            and pieces[-1] != "\\"
            and (token in "'\"(" or (token == "#" and not pieces[-1].strip()))
        ):
            inside.append(token)
        pieces.append(token)
    return "".join(pieces)


def quoted(value: str, quote: str) -> str:
    if re.fullmatch(r"[\w./-]+", value):
        return value
    if quote == '"':
        return re.sub(r'[\\$"`]', r"\\\g<0>", value)
    escaped = value.replace("'", "'\\''")
    return escaped if quote == "'" else f"'{escaped}'"


def environment(step: str, spec: dict[str, Any], params: dict[str, Any]) -> dict[str, str]:
    env = {**os.environ, **spec.get("vars", {})}
    for name, value in {**params, "split": spec["split"], "stage": spec["stage"]}.items():
        env["ARBOR_" + re.sub(r"\W", "_", name).upper()] = (
            value if isinstance(value, str) else json.dumps(value)
        )
    env["ARBOR_NODE"] = params["node"].removeprefix("n")
    env.pop("ARBOR_METRICS", None)
    if step == "train":  # it serves every split
        env.pop("ARBOR_SPLIT")
    deps = Path.cwd() / ".arbor-deps"
    if step == "setup":
        env["PIP_PREFIX"] = str(deps)
    # A scorer that follows `produce` can read the labels, so nothing that a candidate installed may run in it.
    elif step in ("train", "produce" if "produce" in spec["commands"] else "score"):
        for name, patterns in {
            "PYTHONPATH": ("lib*/python*/site-packages", "local/lib/python*/dist-packages"),
            "PATH": ("bin", "local/bin"),
        }.items():
            if folders := [
                str(folder) for pattern in patterns for folder in sorted(deps.glob(pattern))
            ]:
                env[name] = os.pathsep.join(filter(None, [*folders, env.get(name)]))
    return env


def output_of(process: subprocess.Popen[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Echo both streams, and yield what came on each: nothing, once a tick, while the command is quiet."""
    assert process.stdout and process.stderr
    sinks = {process.stdout.fileno(): sys.stdout.buffer, process.stderr.fileno(): sys.stderr.buffer}
    streams, deadline, last_round = list(sinks), math.inf, False
    while streams and not last_round:
        if deadline == math.inf and process.poll() is not None:
            deadline = time.monotonic() + GRACE  # a detached child may hold the pipes for ever
        last_round = time.monotonic() > deadline
        data = {
            stream: os.read(stream, 1 << 20) for stream in select.select(streams, [], [], TICK)[0]
        }
        for stream, chunk in data.items():
            sinks[stream].write(chunk)
            sinks[stream].flush()
            if not chunk:
                streams.remove(stream)
        out, err = (data.get(stream, b"") for stream in sinks)
        yield out, err
    while process.returncode is None:
        try:
            process.wait(TICK)
        except subprocess.TimeoutExpired:
            yield b"", b""


def run(
    step: str, command: str, env: dict[str, str], watch: Callable[[bytes, bytes], object] = max
) -> None:
    shell = shutil.which("bash") or "/bin/sh"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [shell, "-c", command], env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as child:
        for out, err in output_of(child):
            watch(out, err)
    if code := child.returncode:
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise Failure(
            f"the {'evaluation' if step == 'score' else step} command {ending}. Its output above may say why."
        )


def save(name: str, content: object) -> None:
    """All or nothing, since this process may be killed at any moment."""
    draft = HERE / f"{name}.tmp"
    draft.write_text(json.dumps(content) + "\n")
    draft.replace(HERE / name)


class Scoring:
    """The reports of a running evaluation: in $ARBOR_METRICS, or else on its output, or else among its errors."""

    def __init__(self, spec: dict[str, Any], unit: str | None, file: Path) -> None:
        self.printed, self.logged = (
            Reader(spec["metric"], spec.get("regex"), unit) for _ in range(2)
        )
        self.file = file
        # Where the baseline reported comes first. Else a program that the scorer starts could report in its place.
        self.usual = {"output": self.printed, "errors": self.logged}.get(
            os.environ.get("ARBOR_SOURCE", "")
        )
        self.partial: dict[str, float | bool] = {}
        self.next_look = 0.0

    def watch(self, out: bytes, err: bytes) -> None:
        self.printed.feed(out)
        self.logged.feed(err)
        if (started := time.monotonic()) >= self.next_look:
            self.keep_partial(final=False)
            self.next_look = started + max(TICK, 10 * (time.monotonic() - started))

    def keep_partial(self, final: bool) -> Reader:
        self.printed.parse(final)
        self.logged.parse(final)
        is_logged = not self.printed.last() and (
            self.logged.last() or (self.logged.nearly and not self.printed.nearly)
        )
        reader = self.logged if is_logged else self.printed
        if self.usual and self.usual.last():
            reader = self.usual
        elif self.file.is_file() and self.file.stat().st_size:
            reader = Reader(self.printed.name)
            with self.file.open("rb") as file:
                while data := file.read(BATCH):
                    reader.feed(data)
            reader.parse(final)
        if (metrics := reader.metrics()) and metrics != self.partial:
            self.partial = metrics
            save("partial.json", metrics)
        return reader


def remove(*names: str) -> None:
    for name in names:
        (HERE / name).unlink(missing_ok=True)


def score(
    command: str,
    env: dict[str, str],
    spec: dict[str, Any],
    values: dict[str, str],
    unit: str | None,
) -> None:
    remove(*RESULTS, "partial.json")
    with tempfile.TemporaryDirectory(prefix="arbor-") as folder:
        scoring = Scoring(spec, unit, Path(folder, "metrics.json"))
        try:
            run("score", command, {**env, "ARBOR_METRICS": str(scoring.file)}, scoring.watch)
        finally:
            remove(*RESULTS)  # the command may have written its own
            reader = scoring.keep_partial(final=True)
    source = {scoring.printed: "output", scoring.logged: "errors"}.get(reader, "file")
    reader.check("the file in $ARBOR_METRICS" if source == "file" else "the evaluation's output")
    for path in spec.get("required_outputs", []):
        for placeholder, value in values.items():
            path = path.replace(placeholder, value)
        if not (HERE.parent / path).exists():
            raise Failure(
                f"the evaluation left no {path!r}. Write that file, or change task.required_outputs."
            )
    if examples := reader.examples():
        save("examples.json", examples)
    if spec["split"] == "dev" and (feedback := reader.feedback()):
        save("feedback.json", feedback)
    if (last := reader.last()) and last.unit is not None:
        save("unit.json", last.unit)
    save("source.json", source)
    save("metrics.json", reader.metrics())


def main(arguments: list[str]) -> None:
    if len(arguments) != 1 or arguments[0] not in STEPS:
        raise Failure(f"name one step to run: {', '.join(STEPS)}.")
    step = arguments[0]
    try:
        spec, params = (
            json.loads((HERE / name).read_bytes()) for name in ("eval.json", "params.json")
        )
    except ValueError as error:
        raise Failure(
            f"eval.json or params.json in {HERE} is not JSON ({error}). Restore it with git."
        ) from None
    if step not in spec["commands"] or (step == "prepare" and os.environ.get("ARBOR_STUDY")):
        return
    env = environment(step, spec, params)
    os.chdir(spec.get("folder") or ".")
    values = {"{split}": spec["split"], "{cwd}": str(Path.cwd()), "{node_id}": env["ARBOR_NODE"]}
    command = fill(spec["commands"][step], values)
    if step == "score":
        score(command, env, spec, values, params.get("unit"))
    else:
        run(step, command, env)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (Failure, OSError) as failure:
        sys.stderr.buffer.write(f"\narbor: {failure}\n".encode(errors="replace"))
        sys.exit(1)
