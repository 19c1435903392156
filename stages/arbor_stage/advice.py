"""Explains a refusal. A setting is offered only after it has read the score from this output."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator

from .candidates import LONGER, Candidate, Wanted
from .choice import Refusal
from .failure import MAX_QUOTED_NAMES, Failure, quote
from .lines import end_of_prefix
from .numbers import NUMBER, as_number
from .output import Output, Reading
from .words import INSTANCES, counters_of_line

Settings = dict[str, str]  # keys of task.metric
MAX_LISTED = 6  # so that the message fits the end of the log, which is what an error quotes
MAX_LABEL_CHARS = 80
TRIAL_SECONDS = 10
# What each tool prints for people, and how it writes a report in its place.
TOOLS = [
    (r"Time \((?:mean ± σ|abs ≡)\)", "hyperfine", "add --export-json $ARBOR_METRICS"),
    (r"Name \(time in ", "pytest-benchmark", "add --benchmark-json $ARBOR_METRICS"),
    (r"Benchmark +Time +CPU", "Google Benchmark", "add --benchmark_out=$ARBOR_METRICS"),
    (r"time: +\[\S+ \S+ \S+ \S+ ", "Criterion", "add -- --output-format bencher to cargo bench"),
    (r"\nBenchmark\S*\s+\d+\s+\S+ ns/op", "go test", "keep its output as it is"),
    (r"Benchmark .*Mode +Cnt +Score", "JMH", "add -foe true -rf json -rff $ARBOR_METRICS"),
    (r"\|Version\| *Filter *\|n-shot\|", "lm-eval", "add --output_path $ARBOR_METRICS"),
]


def explain(refusal: Refusal, output: Output) -> str:
    """Return the refusal's cause, the lines that it could not choose from, and the ways out."""
    adviser = _Adviser(output)
    tool_advice = _for_tools(output)
    candidates = refusal.candidates[-MAX_LISTED:]
    # Once the baseline is measured, the settings can't change. And a regex for a tool's table is
    # the wrong way out.
    offers_settings = not output.shape and (output.wanted.regex or not tool_advice)
    listed = []
    last_line = None
    for candidate in candidates:
        if candidate.line != last_line:  # one line may hold several
            listed.append(f"  {candidate.line!r}")
        last_line = candidate.line
        advice = adviser.for_candidate(candidate, refusal.candidates) if offers_settings else None
        if advice:
            listed.append(f"    {advice}")
    if len(refusal.candidates) > len(candidates):
        listed.append("  and earlier ones")
    if output.shape:
        return "\n".join([f"{refusal}.", *listed])

    by_name = [adviser.for_name(name) for name in refusal.names[:MAX_QUOTED_NAMES]]
    listed += [f"  {advice}" for advice in by_name if advice]
    sentences = [f"{refusal}."]
    nearest_line = output.readers[output.source()].nearest_line
    if nearest_line and not listed:
        sentences.append(f"The nearest line is {nearest_line!r}.")
    if tool_advice:
        sentences.append(tool_advice)
    elif not adviser.has_offered:
        sentences.append(_in_general(output))
    return "\n".join([" ".join(sentences), *listed])


class _Adviser:
    def __init__(self, output: Output) -> None:
        self.has_offered = False
        self._output = output
        self._wanted = output.wanted
        self._deadline = time.monotonic() + TRIAL_SECONDS

    def for_candidate(self, candidate: Candidate, among: list[Candidate]) -> str | None:
        """Return the simplest setting that reads this very candidate, and none of the others."""
        value = re.match(NUMBER, str(candidate.value).strip())
        if not value:
            return None
        for settings in self._settings_for(candidate, among):
            reading = self._try(settings) if all(settings.values()) else None
            if reading and reading.line == candidate.line and reading.score == float(value[0]):
                return self._offer(reading, settings)
        return None

    def for_name(self, name: str) -> str | None:
        """Return the setting for a name in a tool's report, with the direction that it needs."""
        for direction in (self._wanted.direction, "minimize", "maximize"):
            settings = {"name": name}
            if direction and direction != self._wanted.direction:
                settings["direction"] = direction
            reading = self._try(settings)
            if reading:
                return self._offer(reading, settings)
        return None

    def _settings_for(self, candidate: Candidate, among: list[Candidate]) -> Iterator[Settings]:
        renamed: Settings = {}
        if candidate.name.lower() not in ("", self._wanted.metric.lower()):
            renamed = {"name": candidate.name}
            yield renamed
        others = [other for other in among if other is not candidate]
        labels = [label for label in _labels(candidate) if not _is_near(label, others)]
        for label in labels:
            yield {**renamed, "where": label}
        for regex in candidate.regexes:
            yield {"regex": regex}
        for label in labels if candidate.regexes else []:
            yield {"regex": candidate.regexes[0], "where": label}
        # A text that the others have too picks the last of them.
        if not any(other.order > candidate.order and other.rank > LONGER for other in others):
            for label in [*_labels(candidate), candidate.name.rpartition(".")[2]]:
                yield {**renamed, "where": label}

    def _try(self, settings: Settings) -> Reading | None:
        """Read the end of the output again, with these settings in place of the user's."""
        if time.monotonic() > self._deadline or not _is_valid(settings.get("regex", "")):
            return None
        wanted = Wanted(
            settings.get("name", self._wanted.name),
            settings.get("regex", self._wanted.regex),
            settings.get("where", self._wanted.where),
            settings.get("direction", self._wanted.direction),
        )
        trial = Output(wanted)
        for source, reader in self._output.readers.items():
            again = trial.new_file_reader() if source == "file" else trial.readers[source]
            again.feed(bytes(reader.tail))
        trial.parse(final=True)
        try:
            return trial.read()
        except Failure:
            return None

    def _offer(self, reading: Reading, settings: Settings) -> str:
        self.has_offered = True
        score = f"{reading.score:.10g} {reading.unit or ''}".strip()
        pairs = [f"task.metric.{key}: {_as_yaml(value)}" for key, value in settings.items()]
        return f"For {score}, set {' and '.join(pairs)}"


def _labels(candidate: Candidate) -> list[str]:
    """Return texts on or above the candidate's line that the next run is likely to print too."""
    labels = list(candidate.labels)
    for line in reversed(candidate.lines_above):
        labels.append(line[end_of_prefix(line, len(line)) :].strip())
    return [label for label in dict.fromkeys(labels) if _is_steady(label)]


def _is_steady(label: str) -> bool:
    """Tell whether a text names something, and holds no measurement or position."""
    if label in ("│", "|"):
        return True
    if len(label) > MAX_LABEL_CHARS or not re.search("[A-Za-z]{3}", label):
        return False
    counters = counters_of_line(label)
    numbers = re.findall(r"(?<![A-Za-z0-9])[0-9]+", label)
    return len(numbers) == len(counters) and counters.keys() <= INSTANCES


def _is_near(label: str, candidates: list[Candidate]) -> bool:
    """Tell whether the text stands on or above any of these candidates."""
    for candidate in candidates:
        if any(label in text for text in [candidate.line, *candidate.lines_above]):
            return True
    return False


def _for_tools(output: Output) -> str | None:
    """Name the flag that makes a benchmark tool write a report, if one has printed its table."""
    has_report = any(reader.suite and reader.suite.benchmarks for reader in output.readers.values())
    if has_report and not output.wanted.regex:
        return None
    text = "\n".join(reader.tail.decode(errors="replace") for reader in output.readers.values())
    text = "\n" + re.sub(r"\x1b\[[0-9;]*m", "", text)
    for pattern, tool, flag in TOOLS:
        if re.search(pattern, text):
            advice = f"Arbor reads the report of {tool}, with its units and errors: {flag}"
            if output.wanted.regex:
                advice += ", and remove task.metric.regex"
            return f"{advice}."
    return None


def _in_general(output: Output) -> str:
    reader = output.readers[output.source()]
    values = {**reader.other_values.newest_first(), **reader.last_object}
    names = [quote(name) for name, value in values.items() if as_number(value) is not None]
    example = json.dumps({output.wanted.name: 0.91})
    advice = f"Print one {example}, or set task.metric.name or task.metric.regex."
    if not names:
        return advice
    return f"It has {', '.join(names[:MAX_QUOTED_NAMES])}. {advice}"


def _is_valid(regex: str) -> bool:
    try:
        re.compile(regex)
    except re.error:
        return False
    return True


def _as_yaml(text: str) -> str:
    if not text.isprintable():
        return json.dumps(text)
    return "'" + text.replace("'", "''") + "'"
