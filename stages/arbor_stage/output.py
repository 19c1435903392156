"""All that an evaluation reported, and the one reading of it."""

from __future__ import annotations

from typing import Any

from .candidates import LONGER, Candidate, Wanted
from .choice import Refusal, choose
from .details import read_examples, read_feedback, read_groups
from .failure import MAX_QUOTED_CHARS, Failure, Unreadable, quote
from .lines import WITH_UNIT
from .numbers import as_number
from .other_values import MAX_METRICS
from .reader import Reader
from .shape import SOURCES, Shape
from .units import convert, is_duration, is_named_like_time, is_rate


class Reading:
    """A score, and what came with it."""

    def __init__(self, score: float, unit: str | None, line: str, shape: Shape) -> None:
        self.score = score
        self.unit = unit
        self.line = line  # from which it was read
        self.shape = shape
        self.is_timing = is_duration(unit) or is_rate(unit)
        self.metrics: dict[str, float | bool] = {}  # the score first
        self.examples: dict[str, float] = {}
        self.groups: dict[str, str] = {}
        self.feedback: dict[str, str] = {}


class Output:
    """Has a `Reader` for each source. `shape`, `unit` and `source` are the baseline's, if known."""

    def __init__(
        self,
        wanted: Wanted,
        shape: Shape | None = None,
        unit: str | None = None,
        source: str | None = None,
    ) -> None:
        self.wanted = wanted
        self.shape = shape
        self._unit = unit
        self._usual_source = source
        self._expects_progress = bool(shape and shape.is_progress)
        self.readers = {
            "output": Reader(wanted, self._expects_progress),
            "errors": Reader(wanted, self._expects_progress),
        }

    def new_file_reader(self) -> Reader:
        """Return a fresh reader for the metrics file, in which a regex plays no part."""
        wanted = Wanted(self.wanted.name, None, self.wanted.where, self.wanted.direction)
        self.readers["file"] = Reader(wanted, self._expects_progress)
        return self.readers["file"]

    def parse(self, final: bool) -> None:
        for reader in self.readers.values():
            reader.parse(final)

    def source(self) -> str:
        """Return the source that counts.

        The baseline's comes first, or a program that the scorer starts could report in its place.
        """
        if self.shape:
            return self.shape.source
        usual = self._usual_source
        if usual in ("output", "errors") and _has_report(self.readers[usual]):
            return usual
        if "file" in self.readers:
            return "file"
        streams = ["output", "errors"]
        # Without a score, take the stream that gives the better advice.
        with_report = [name for name in streams if _has_report(self.readers[name])]
        with_hint = [name for name in streams if self.readers[name].nearest_line]
        return [*with_report, *with_hint, "output"][0]

    def read(self) -> Reading:
        """Return the score, or raise `Failure`."""
        source = self.source()
        if source not in self.readers:
            raise Failure("the evaluation wrote nothing to $ARBOR_METRICS, as the baseline did.")
        reader = self.readers[source]
        candidate = self._choose(source, reader)
        score = self._number(candidate)
        shape = self.shape or Shape(source, candidate.place, candidate.is_progress)
        self._check_heading(candidate, shape, reader)
        self._check_time(score, candidate.unit, shape)

        fields = candidate.fields or {}
        unit = candidate.unit
        examples = read_examples(fields)
        if unit is not None and self._unit is not None and unit != self._unit:
            score = self._in_baseline_unit(score, unit)
            examples = {id: self._in_baseline_unit(value, unit) for id, value in examples.items()}
            unit = self._unit
        reading = Reading(score, unit, candidate.line, shape)
        others = reader.other_values.newest_first() if candidate.fields is None else fields
        reading.metrics = self._metrics({self.wanted.name: score}, others)
        reading.examples = examples
        reading.groups = read_groups(fields, examples)
        reading.feedback = read_feedback(fields)
        return reading

    def partial_metrics(self) -> dict[str, float | bool]:
        """Return the numbers so far, with the score if there is one."""
        try:
            return self.read().metrics
        except Failure:
            reader = self.readers.get(self.source(), self.readers["output"])
            return self._metrics({}, reader.other_values.newest_first())

    def _choose(self, source: str, reader: Reader) -> Candidate:
        wanted = reader.wanted
        candidates = reader.candidates.all
        if reader.suite:
            from .tool_summary import with_suite

            candidates = with_suite(candidates, reader.suite, wanted, self.shape)

        if self.shape:
            in_place = [each for each in candidates if each.place == self.shape.place]
            # If a last report has lost or gained its unit, no earlier one is taken in its place.
            place = self.shape.place.removesuffix(WITH_UNIT)
            alike = [each for each in candidates if each.place.removesuffix(WITH_UNIT) == place]
            if in_place and in_place[-1] is alike[-1]:
                return choose(in_place, [], wanted)
            # The settings are settled, so it is the code that has to change.
            problem = (
                f"the baseline reported {quote(wanted.name)} in {self.shape.place}, in "
                f"{SOURCES[source]}, and this run did not. Report it as the baseline does"
            )
            raise Refusal(problem, candidates)

        if all(candidate.rank == LONGER for candidate in candidates):
            raise Refusal(self._why_nothing(source, reader), candidates)
        errors = self.readers["errors"].candidates.all if source == "output" else []
        return choose(candidates, errors, wanted)

    def _why_nothing(self, source: str, reader: Reader) -> str:
        searched = SOURCES[source] if source == "file" else "the evaluation's output"
        if reader.wanted.regex:
            problem = f"no line of {searched} matches task.metric.regex"
        elif reader.nearest_line and not self.wanted.where:
            problem = f"{searched} has no value under the very name {quote(self.wanted.name)}"
        else:
            problem = f"{searched} has no {quote(self.wanted.name)}"
        if self.wanted.where:
            problem += f" with {quote(self.wanted.where)}, which task.metric.where asks for"
        return problem

    def _number(self, candidate: Candidate) -> float:
        number = as_number(candidate.value)
        if isinstance(number, float):
            return number
        name = quote(self.wanted.name)
        if isinstance(candidate.value, Unreadable):
            raise Refusal(f"the last report of {name} is {candidate.value}", [candidate])
        if isinstance(candidate.value, (dict, list)):
            shown = "not one value"
        else:
            shown = repr(str(candidate.value).strip()[:MAX_QUOTED_CHARS])
        problem = f"the last {name} reported is {shown}, and not a finite number alone"
        raise Refusal(problem, [candidate])

    def _check_heading(self, candidate: Candidate, shape: Shape, reader: Reader) -> None:
        """Refuse a number whose unit stands in a heading, if that has changed or is known to."""
        units = candidate.heading_units
        if self.shape is None:
            shape.heading_units = units
            if units and b"Name (time in " in reader.tail:
                problem = "the score's unit stands in a heading, and changes with its size"
                raise Refusal(problem, [candidate])
        elif units and shape.heading_units not in ("", units):
            raise Refusal(
                f"the heading above the score names the unit {units!r}, and the baseline's named "
                f"{shape.heading_units!r}. Print the unit after the number, or keep to one"
            )

    def _check_time(self, score: float, unit: str | None, shape: Shape) -> None:
        """Refuse a time of nothing, which is how a benchmark reports that it didn't run."""
        if self.shape is None:
            shape.is_time = score > 0 and is_named_like_time(self.wanted.name)
        if score <= 0 and (shape.is_time or is_duration(unit)):
            raise Failure(
                f"{quote(self.wanted.name)} is a time of {score:g}, so the work failed or was not "
                "done. If it is only too quick to measure, time more of it, or print more digits."
            )

    def _in_baseline_unit(self, number: float, unit: str) -> float:
        converted = convert(number, unit, self._unit or "")
        if converted is None:
            raise Failure(
                f"the last report of {quote(self.wanted.name)} is in the unit {unit!r}, "
                f"and the baseline's was in {self._unit!r}. Keep to one unit."
            )
        return converted

    def _metrics(self, first: dict[str, float], others: dict[str, Any]) -> dict[str, float | bool]:
        """Return the score, and then the other finite numbers and booleans, its siblings first."""
        parent = self.wanted.metric.removesuffix(self.wanted.leaf)
        metrics: dict[str, float | bool] = {**first}
        for name in sorted(others, key=lambda name: not name.startswith(parent)):
            number = as_number(others[name])
            if name != self.wanted.name and number is not None and len(metrics) < MAX_METRICS:
                metrics[name] = number
        return metrics


def _has_report(reader: Reader) -> bool:
    if reader.suite and reader.suite.benchmarks and not reader.wanted.regex:
        return True
    return any(candidate.rank > LONGER for candidate in reader.candidates.all)
