"""Makes one score of the benchmarks in a tool's report: their geometric mean."""

from __future__ import annotations

import math
import re
from binascii import crc32
from collections import Counter
from contextlib import suppress

from .candidates import DECLARED, LONGER, Candidate, Wanted
from .choice import Refusal
from .failure import MAX_QUOTED_NAMES, Failure, quote
from .numbers import as_number
from .shape import Shape
from .tool_reports import STATISTICS, Benchmark, Suite
from .units import convert, is_duration, is_rate

MAIN_QUANTITY = ("score", "time")  # names for whatever the tool itself puts first
REPORT = "a report of "
# For a field of a report, the one beside it that holds its unit.
UNIT_KEYS = {
    "real_time": "time_unit",
    "cpu_time": "time_unit",
    "score": "scoreUnit",
    "estimate": "unit",
}
PROCESSORS = r"-[0-9]+$"  # as Go adds their number to each name


def with_suite(
    candidates: list[Candidate], suite: Suite, wanted: Wanted, shape: Shape | None
) -> list[Candidate]:
    """Return the candidates that count, in a stream that may hold a tool's report."""
    if not suite.benchmarks or wanted.regex:
        return candidates
    named = [each for each in candidates if each.rank > LONGER]
    numbers = [each for each in named if as_number(each.value) is not None]
    entries = [each for each in numbers if each.tool]
    own = [each for each in numbers if not each.tool]
    if shape:
        is_own_score = not shape.place.startswith(REPORT)
    else:
        is_own_score = any(each.rank == DECLARED for each in own)
    if is_own_score:
        return candidates  # the evaluation has worked it out itself

    chosen = _select(suite.benchmarks, wanted)
    if own and not shape and not entries:
        if not chosen:
            return candidates
        tool = suite.benchmarks[0].tool
        problem = f"{quote(wanted.name)} could be the report of {tool}, or another line"
        raise Refusal(problem, own, _quantities(suite.benchmarks))
    if suite.error:
        raise Failure(f"{suite.error}. A benchmark that fails has no score.")
    if entries:
        return [_entry(each, suite, wanted) for each in entries]
    if not chosen:
        raise _no_such_name(suite, wanted)
    return [_summary(chosen, wanted)]


def _select(benchmarks: list[Benchmark], wanted: Wanted) -> dict[Benchmark, str]:
    """Return the benchmarks that the settings ask for, each with the quantity to take from it."""
    name = wanted.name
    if wanted.where:
        benchmarks = [each for each in benchmarks if wanted.where in each.name]
    by_own_name = [each for each in benchmarks if name in _names(each)]
    chosen = {}
    for benchmark in by_own_name or benchmarks:
        quantities = [each for each in benchmark.values if name in (each, each.partition(",")[0])]
        if not quantities and (by_own_name or name in MAIN_QUANTITY):
            # lm-eval has no main one among a task's metrics.
            quantities = list(benchmark.values)[: None if benchmark.tool == "lm-eval" else 1]
        if len(quantities) > 1:
            problem = f"{quote(benchmark.name)} has several metrics that could be {quote(name)}"
            raise Refusal(problem, names=quantities)
        if quantities:
            chosen[benchmark] = quantities[0]
    return {each: quantity for each, quantity in chosen.items() if not _is_in_group(each, chosen)}


def _names(benchmark: Benchmark) -> set[str]:
    names = {benchmark.name, benchmark.short_name}
    if benchmark.tool == "go test":
        names |= {re.sub(PROCESSORS, "", name) for name in names}
    return names


def _is_in_group(benchmark: Benchmark, chosen: dict[Benchmark, str]) -> bool:
    """Tell whether a group's own score already counts this task."""
    seen = {benchmark}
    group = benchmark.group
    while group and group not in seen:
        if group in chosen:
            return True
        seen.add(group)
        group = group.group
    return False


def _summary(chosen: dict[Benchmark, str], wanted: Wanted) -> Candidate:
    first, quantity = next(iter(chosen.items()))
    unit = first.units[quantity]
    values = _values(chosen)
    score = _geometric_mean(values, _is_count(first, quantity))
    _check_direction(first, quantity, wanted)

    ids = _ids(list(chosen))
    line = f"{first.tool}: {quantity} of {first.name}"
    if len(chosen) > 1:
        mean = "shifted geometric mean" if _is_count(first, quantity) else "geometric mean"
        line = f"{first.tool}: {quantity}, as the {mean} of {len(chosen)} benchmarks"
    shown = f"{line}: {score:.6g} {unit or ''}".strip()
    candidate = Candidate(wanted.name, score, DECLARED, shown)
    candidate.place = _place(list(chosen))
    candidate.unit = unit

    # A guard can name any other quantity, or one benchmark.
    candidate.fields = {}
    for other in first.values:
        if all(other in benchmark.values for benchmark in chosen):
            with suppress(Failure):
                others = _values(dict.fromkeys(chosen, other))
                candidate.fields[other] = _geometric_mean(others, _is_count(first, other))
    by_id = {ids[index]: value for index, value in enumerate(values)}
    if len(chosen) > 1:
        candidate.fields |= {**by_id, "per_example": by_id}
    return candidate


def _values(chosen: dict[Benchmark, str]) -> list[float]:
    """Return each benchmark's mean over its repetitions, in the first one's unit."""
    first, first_quantity = next(iter(chosen.items()))
    common_unit = first.units[first_quantity] or ""
    values = []
    for benchmark, quantity in chosen.items():
        subject = f"{quantity} of {quote(benchmark.name)}"
        unit = benchmark.units[quantity] or ""
        numbers = [as_number(value) for value in benchmark.values[quantity]]
        finite = [number for number in numbers if isinstance(number, float)]
        if len(finite) < len(numbers):
            raise Failure(f"{subject} is not a finite number, so that benchmark failed.")
        if is_duration(unit) and min(finite) <= 0:
            raise Failure(f"{subject} is a time of 0, so the work failed or was not done.")

        value = convert(sum(finite) / len(finite), unit, common_unit)
        if value is None:
            problem = f"{subject} is in {unit!r}, and others are in {common_unit!r}"
            raise Refusal(problem, names=list(dict.fromkeys(chosen.values())))
        is_usable = value >= 0 if _is_count(first, first_quantity) else value > 0
        if not is_usable and len(chosen) > 1:
            raise Failure(
                f"{subject} is {value:g}, which would hide the others in a geometric mean. "
                "Leave it out, pick benchmarks with task.metric.where, or print your own score."
            )
        values.append(value)
    return values


def _is_count(benchmark: Benchmark, quantity: str) -> bool:
    """Tell whether the quantity counts something, such as allocations, so that 0 is a result."""
    unit = benchmark.units[quantity] or ""
    if is_duration(unit) or is_rate(unit):
        return False
    return unit.endswith("/op") or unit == "counts" or "alloc" in quantity


def _geometric_mean(values: list[float], are_counts: bool) -> float:
    """Return the mean. Counts are shifted by 1 for it, so that a 0 doesn't hide the others."""
    if len(values) == 1:
        return values[0]
    log, exp = (math.log1p, math.expm1) if are_counts else (math.log, math.exp)
    mean = exp(math.fsum(map(log, values)) / len(values))
    return float(f"{mean:.12g}")  # without the rounding error of the logarithms


def _check_direction(benchmark: Benchmark, quantity: str, wanted: Wanted) -> None:
    unit = benchmark.units[quantity]
    is_higher_better = benchmark.higher_is_better.get(quantity)
    if is_duration(unit) or is_rate(unit):
        is_higher_better = is_rate(unit)
    if is_higher_better is None or wanted.direction is None:
        return
    if is_higher_better != (wanted.direction == "maximize"):
        better = "higher" if is_higher_better else "lower"
        problem = (
            f"in the report of {benchmark.tool}, a {better} {quote(quantity)} is better, "
            f"but task.metric.direction is {wanted.direction}"
        )
        raise Refusal(problem, names=[wanted.name])


def _ids(benchmarks: list[Benchmark]) -> list[str]:
    """Return a name for each benchmark that is the same in every run, and on every machine."""
    if benchmarks[0].tool == "hyperfine":  # a command may hold a seed or a temporary path
        return [f"command {number + 1}" for number in range(len(benchmarks))]
    names = [benchmark.name for benchmark in benchmarks]
    endings = {name.rpartition("-")[2] for name in names}
    if benchmarks[0].tool == "go test" and len(endings) == 1:
        names = [re.sub(PROCESSORS, "", name) for name in names]
    ids = []
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


def _place(benchmarks: list[Benchmark], in_order: bool = False) -> str:
    """Describe a set of benchmarks, so that a run which drops its slowest one has no score."""
    ids = _ids(benchmarks)
    checksum = crc32(repr(ids if in_order else sorted(ids)).encode())
    return f"{REPORT}{benchmarks[0].tool} (benchmarks: {len(ids)}, names: {checksum:08x})"


def _entry(candidate: Candidate, suite: Suite, wanted: Wanted) -> Candidate:
    """Give its unit to a field that the metric names by its path, such as results.0.mean."""
    fields = candidate.fields or {}
    parent = wanted.metric.removesuffix(wanted.leaf)
    unit = fields.get(parent + UNIT_KEYS[wanted.leaf]) if wanted.leaf in UNIT_KEYS else None
    if wanted.leaf in STATISTICS and candidate.tool in ("hyperfine", "pytest-benchmark"):
        unit = "s"
    candidate.unit = unit if isinstance(unit, str) else None
    candidate.place = _place(suite.benchmarks, in_order=True)
    return candidate


def _quantities(benchmarks: list[Benchmark]) -> list[str]:
    return list(dict.fromkeys(name for benchmark in benchmarks for name in benchmark.values))


def _no_such_name(suite: Suite, wanted: Wanted) -> Refusal:
    names = [benchmark.name for benchmark in suite.benchmarks]
    problem = f"the report of {suite.benchmarks[0].tool} has no {quote(wanted.name)}"
    if wanted.where:
        problem += f" in a benchmark with {quote(wanted.where)} in its name"
    problem += f". Its benchmarks are {', '.join(map(quote, names[:MAX_QUOTED_NAMES]))}"
    return Refusal(problem, names=_quantities(suite.benchmarks))
