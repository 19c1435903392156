"""Cuts a stream of any length into JSON objects and lines, and reads each, in bounded memory."""

from __future__ import annotations

import codecs
import json
import re
from typing import TYPE_CHECKING, Any

from . import lines, objects
from .candidates import DECLARED, OBJECT, Candidate, Candidates, Wanted
from .failure import MAX_QUOTED_LINE_CHARS, Unreadable
from .other_values import Headings, OtherValues
from .units import units_in_heading
from .words import counters_of_line, leading_counter

if TYPE_CHECKING:
    from .tool_reports import Suite

MEGABYTE = 1 << 20
MAX_REPORT_CHARS = 16 * MEGABYTE  # in one JSON object or one line
TOO_LONG = f"longer than {MAX_REPORT_CHARS // MEGABYTE} MB"
MAX_LINE_CHARS = 2000  # of a line that isn't JSON, only the end is read
TAIL_BYTES = MEGABYTE  # kept, to try advice on
# Output is parsed in pieces this small, because a JSON error costs a scan of its piece.
BATCH_BYTES = 8192
COLOURS = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)"
JSON_START = r"""\{\s*(?:["']|\Z)|\[\s*(?:\{\s*(?:["']|\Z)|\Z)"""
JSON_START_WITHIN_CHARS = 1000  # a longer prefix makes an overlong line plain text
# Only output with one of these can be a tool's report, and pays for loading their readers.
TOOL_KEYS = {"results", "benchmarks", "reason", "Action"}
TOOL_LINES = ("Benchmark", "pkg: ", "--- FAIL", "FAIL", "panic: ", "test ", "bench: ")


class Reader:
    """What one stream has said so far."""

    def __init__(self, wanted: Wanted, expects_progress: bool = False) -> None:
        self.wanted = wanted
        self.candidates = Candidates(wanted, expects_progress)
        self.other_values = OtherValues()
        self.last_object: dict[str, Any] = {}  # flattened
        self.suite: Suite | None = None  # the benchmarks that a tool has reported
        self.nearest_line = ""  # the last one that seemed to hold the score
        self.tail = bytearray()

        self._regex = re.compile(wanted.regex) if wanted.regex else None
        self._text_decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._json_decoder = json.JSONDecoder()
        self._headings = Headings()
        self._heading_units = ""
        self._last_line = ""
        self._unparsed = bytearray()
        self._unfinished = ""  # the start of a line or of a JSON object

    def feed(self, data: bytes) -> None:
        """Take more of the stream, and parse it in batches."""
        self.tail += data
        del self.tail[:-TAIL_BYTES]
        for start in range(0, len(data), BATCH_BYTES):
            self._unparsed += data[start : start + BATCH_BYTES]
            # An unfinished object is scanned again each time, so wait until it has doubled.
            if len(self._unparsed) >= max(BATCH_BYTES, len(self._unfinished)):
                self.parse()

    def parse(self, final: bool = False) -> None:
        """Read all that was fed. Unless the stream has ended, an unfinished line must wait."""
        new_text = self._text_decoder.decode(bytes(self._unparsed), final)
        self._unparsed.clear()
        text = self._unfinished + new_text.replace("\ufeff", "").replace("\u2212", "-")
        # The second half of a CRLF may be yet to come.
        held_back = "\r" if text.endswith("\r") and not final else ""
        text = text.removesuffix(held_back).replace("\r\n", "\n").replace("\r", "\n")

        end_of_lines = len(text) if final else text.rfind("\n") + 1
        whole_lines = text[:end_of_lines]
        if "\x1b" in whole_lines:
            whole_lines = re.sub(COLOURS, "", whole_lines)
        self._unfinished = self._read_text(whole_lines, final) + text[end_of_lines:] + held_back

        if len(self._unfinished) > MAX_REPORT_CHARS:
            # If it is JSON, the score may be in the part to come.
            start = self._unfinished[:JSON_START_WITHIN_CHARS]
            if not self._regex and re.search(JSON_START, start):
                self._add_unreadable(start, TOO_LONG)
            self._unfinished = ""

    def _read_text(self, text: str, final: bool) -> str:
        """Read whole lines, and return the JSON object that they end in the middle of, if any."""
        position = 0
        may_hold_json = not self._regex and ("{" in text or "[" in text)
        while may_hold_json:
            opening = re.compile(JSON_START).search(text, position)
            if not opening:
                break
            line_start = max(position, text.rfind("\n", position, opening.start()) + 1)
            self._read_lines(text[position:line_start])
            end = self._read_json(opening, text[line_start : opening.start()], final)
            if end is None:
                return text[line_start:]
            position = end
        self._read_lines(text[position:])
        return ""

    def _read_json(self, opening: re.Match[str], lead: str, final: bool) -> int | None:
        """Read the object that opens here, and return its end, or None if more is to come."""
        text = opening.string
        start = opening.start()
        try:
            value, end = self._json_decoder.raw_decode(text, start)
            problem = TOO_LONG if end - start > MAX_REPORT_CHARS else None
        except (ValueError, RecursionError) as error:
            end = objects.end_of_broken_json(text, start, getattr(error, "pos", start))
            if end == len(text) and not final:
                return None
            problem = "nested too deeply" if isinstance(error, RecursionError) else "not valid JSON"
            if opening[0].endswith("'"):
                value = objects.parse_python_literal(text[start:end])
                is_plain = isinstance(value, (dict, list))
                problem = None if is_plain else "a Python dict with more than plain values"

        self._read_lines(lead)
        printed = text[start:end]
        if not problem:
            self._read_object(value, printed, lead)
        elif re.search(rf"""["'.]{re.escape(self.wanted.leaf)}["']\s*:""", printed):
            self._add_unreadable(printed, problem)
        return end

    def _add_unreadable(self, text: str, reason: str) -> None:
        """Record a report that can't be read, so that no earlier one is taken in its place."""
        line = " ".join(text[:MAX_QUOTED_LINE_CHARS].split())
        candidate = Candidate(self.wanted.metric, Unreadable(reason), DECLARED, line)
        candidate.place = OBJECT
        candidate.fields = {}
        self.candidates.add(text, [candidate])

    def _read_object(self, value: Any, text: str, lead: str) -> None:
        self._last_line = ""
        self.last_object = fields = objects.flatten(value, self.wanted.metric)
        found = objects.candidates_in(fields, text, lead, self.wanted)
        if isinstance(value, list) or not TOOL_KEYS.isdisjoint(value):
            tool = self._suite().read_object(value)
            for candidate in found:
                candidate.tool = tool
        self.candidates.count(objects.counters_in(fields, self.wanted))
        self.candidates.add(text, found)

    def _read_lines(self, text: str) -> None:
        """Read text that holds no JSON."""
        raw_lines = text.split("\n")
        if not raw_lines[-1]:
            raw_lines.pop()
        for raw_line in raw_lines:
            if not raw_line.strip():
                self._heading_units = ""  # a table ends here
            # A line that is drawn again says nothing new, but a benchmark's repetition counts.
            elif raw_line != self._last_line or raw_line.startswith(TOOL_LINES):
                self._last_line = raw_line
                self._read_line(raw_line)

    def _read_line(self, raw_line: str) -> None:
        line = raw_line.strip()[-MAX_LINE_CHARS:]
        headings = self._headings.advance(line, indent=len(raw_line) - len(raw_line.lstrip()))
        self.other_values.add(line, headings)
        if line.startswith(TOOL_LINES):
            self._suite().read_line(line)

        found = []
        names_metric = self.wanted.is_in(line)
        if self._regex:
            found = lines.matched_in(raw_line, headings, self._regex)
        elif names_metric:
            found = lines.named_in(line, headings, self.wanted)
        # With a regex, the output need not name the metric at all.
        is_near = names_metric or (self._regex and not self.nearest_line)
        if is_near and any(map(str.isdigit, line)):
            self.nearest_line = line[-MAX_QUOTED_LINE_CHARS:]

        for candidate in found:
            candidate.heading_units = "" if candidate.unit else self._heading_units
        if not found and ("(" in line or "[" in line or " in " in line):
            self._heading_units = units_in_heading(line) or self._heading_units

        counters = counters_of_line(line)
        position = leading_counter(line) if found else None
        if position is not None:
            counters["position"] = position
        self.candidates.count(counters)
        self.candidates.add(line, found)

    def _suite(self) -> Suite:
        if self.suite is None:
            from .tool_reports import Suite

            self.suite = Suite()
        return self.suite
