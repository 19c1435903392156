"""Reads the machine-readable reports of benchmark tools, with their units and error flags."""

from __future__ import annotations

import re
from typing import Any

from .failure import quote
from .numbers import NUMBER

MAX_BENCHMARKS = 100_000
MAX_GO_LINE_CHARS = 2000
STATISTICS = ("mean", "median", "min", "max")  # that hyperfine and pytest-benchmark give, in s
GOOGLE_BOOKKEEPING = {
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
}
GOOGLE_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
GO_RESULT = rf"(Benchmark\S*)\s+[0-9]+((?:\s+{NUMBER} \S+)+)"
BENCHER_RESULT = r"bench: +([0-9][0-9,.]*) (\w+)/iter"


class Benchmark:
    """One benchmark of a report."""

    def __init__(self, tool: str, name: str, short_name: str = "") -> None:
        self.tool = tool
        self.name = name
        self.short_name = short_name or name  # without its file, class or package
        self.values: dict[str, list[object]] = {}  # of each repetition, the main quantity first
        self.units: dict[str, str | None] = {}
        self.higher_is_better: dict[str, bool] = {}  # where the unit doesn't tell
        self.group: Benchmark | None = None  # one whose score sums up this one and others

    def add(self, quantity: str, value: object, unit: object) -> None:
        self.values.setdefault(quantity, []).append(value)
        self.units[quantity] = unit if isinstance(unit, str) else None


class Suite:
    """The benchmarks that one stream has reported, and what went wrong in them."""

    def __init__(self) -> None:
        self.benchmarks: list[Benchmark] = []
        self.error = ""  # the first
        self._go_benchmarks: dict[str, Benchmark] = {}
        self._go_package = ""
        self._go_error = ""
        self._go_unfinished: dict[str, str] = {}  # of each package, the start of a line
        self._bencher_name = ""

    def read_object(self, report: Any) -> str | None:
        """Read a JSON object or list, and return the tool that wrote it, if one did."""
        count = len(self.benchmarks)
        try:
            self._read_report(report)
        except (AttributeError, KeyError, TypeError):
            # It only has a key in common with a tool's report, or is cut short.
            if len(self.benchmarks) > count:
                self._fail(f"a report of {self.benchmarks[-1].tool} is incomplete")
        return self.benchmarks[-1].tool if len(self.benchmarks) > count else None

    def _read_report(self, report: Any) -> None:
        if isinstance(report, list):
            if report and "primaryMetric" in report[0]:
                self._read_jmh(report)
        elif "benchmarks" in report and "machine_info" in report:
            self._read_pytest_benchmark(report["benchmarks"])
        elif "benchmarks" in report and "context" in report:
            self._read_google_benchmark(report["benchmarks"])
        elif "results" in report and "n-shot" in report:
            self._read_lm_eval(report)
        elif report.get("reason") == "benchmark-complete":
            self._read_cargo_criterion(report)
        elif report.get("Action") == "output":
            self._read_go_event(report["Package"], report["Output"])
        elif report.get("results") and {"command", "times"} <= set(report["results"][0]):
            self._read_hyperfine(report["results"])

    def read_line(self, line: str) -> None:
        if line.startswith(("test ", "bench: ")):
            self._read_bencher_line(line)
        elif line.startswith("pkg: "):
            self._go_package = line.removeprefix("pkg: ")
        else:
            self._read_go_line(line, self._go_package)

    def _start(self, tool: str, name: str, short_name: str = "") -> Benchmark:
        benchmark = Benchmark(tool, str(name), str(short_name))
        if len(self.benchmarks) < MAX_BENCHMARKS:
            self.benchmarks.append(benchmark)
        else:
            self._fail(f"there are more than {MAX_BENCHMARKS:,} benchmarks")
        return benchmark

    def _fail(self, error: str) -> None:
        self.error = self.error or error

    def _read_hyperfine(self, results: list[dict[str, Any]]) -> None:
        for result in results:
            benchmark = self._start("hyperfine", result["command"])
            for statistic in STATISTICS:
                benchmark.add(statistic, result[statistic], "s")
            # With --ignore-failure, hyperfine times a crash like any other run.
            for code in result.get("exit_codes", []):
                if code != 0:
                    ending = "was killed" if code is None else f"exited with code {code}"
                    self._fail(f"hyperfine reports that {quote(benchmark.name)} {ending}")

    def _read_pytest_benchmark(self, entries: list[dict[str, Any]]) -> None:
        for entry in entries:
            benchmark = self._start("pytest-benchmark", entry["fullname"], entry["name"])
            for statistic in STATISTICS:
                benchmark.add(statistic, entry["stats"][statistic], "s")

    def _read_google_benchmark(self, entries: list[dict[str, Any]]) -> None:
        by_name: dict[str, Benchmark] = {}
        for entry in entries:
            name = entry.get("run_name", entry["name"])
            # The mean of the repetitions stands in for them where they are left out.
            is_aggregate = entry.get("run_type") == "aggregate"
            if is_aggregate and (name in by_name or entry["aggregate_name"] != "mean"):
                continue
            if entry.get("skipped"):
                continue
            if name not in by_name:
                by_name[name] = self._start("Google Benchmark", name)
            if entry.get("error_occurred"):
                message = quote(entry.get("error_message"))
                self._fail(f"Google Benchmark reports an error in {quote(name)}: {message}")
                continue
            by_name[name].add("real_time", entry["real_time"], entry["time_unit"])
            for key, value in entry.items():
                if key == "cpu_time":
                    by_name[name].add(key, value, entry["time_unit"])
                elif type(value) in (int, float) and key not in {"real_time", *GOOGLE_BOOKKEEPING}:
                    by_name[name].add(key, value, GOOGLE_RATES.get(key))

    def _read_cargo_criterion(self, message: dict[str, Any]) -> None:
        benchmark = self._start("Criterion", message["id"])
        for statistic in ("typical", "mean", "median"):
            benchmark.add(statistic, message[statistic]["estimate"], message[statistic]["unit"])

    def _read_bencher_line(self, line: str) -> None:
        """Read `test NAME ... bench: 12 ns/iter`. What a benchmark prints may part the two."""
        start = re.match(r"test (.+?) \.\.\.", line)
        if start:
            self._bencher_name = start[1].strip()
        result = re.search(BENCHER_RESULT, line)
        if result and self._bencher_name:
            benchmark = self._start("Criterion", self._bencher_name)
            benchmark.add("median", result[1].replace(",", ""), result[2])
            self._bencher_name = ""

    def _read_go_event(self, package: str, output: str) -> None:
        *lines, unfinished = (self._go_unfinished.get(package, "") + output).split("\n")
        self._go_unfinished[package] = unfinished[-MAX_GO_LINE_CHARS:]
        for line in lines:
            self._read_go_line(line.strip(), package)

    def _read_go_line(self, line: str, package: str) -> None:
        if re.match(r"--- FAIL|FAIL\b|panic: ", line):
            self._go_error = self._go_error or f"go test reports {quote(line)}"
        result = re.fullmatch(GO_RESULT, line)
        if result:
            name = f"{package}.{result[1]}" if package else result[1]
            if name not in self._go_benchmarks:  # with -count, it comes several times
                self._go_benchmarks[name] = self._start("go test", name, result[1])
            benchmark = self._go_benchmarks[name]
            cells = result[2].split()
            for index in range(0, len(cells), 2):
                unit = cells[index + 1]
                benchmark.add(unit, cells[index], unit)
            benchmark.higher_is_better = {"B/op": False, "allocs/op": False}
        elif re.match(r"Benchmark[^a-z\s]\S*\s+\S", line) and not self._go_error:
            # What the code prints lands between a benchmark's name and its result.
            self._go_error = f"the result of {quote(line.split()[0])} is mixed with other output"
        if self._go_error and self._go_benchmarks:
            self._fail(self._go_error)

    def _read_jmh(self, entries: list[dict[str, Any]]) -> None:
        has_several_modes = len({entry["mode"] for entry in entries}) > 1
        for entry in entries:
            labels = [f"{name}={value}" for name, value in entry.get("params", {}).items()]
            if has_several_modes:
                labels.append(entry["mode"])
            suffix = f"[{', '.join(labels)}]" if labels else ""
            method = entry["benchmark"].rpartition(".")[2]
            benchmark = self._start("JMH", entry["benchmark"] + suffix, method + suffix)
            primary = entry["primaryMetric"]
            benchmark.add(entry["mode"], primary["score"], primary["scoreUnit"])
            for name, metric in entry.get("secondaryMetrics", {}).items():
                benchmark.add(name.lstrip("·"), metric["score"], metric["scoreUnit"])

    def _read_lm_eval(self, report: dict[str, Any]) -> None:
        tasks = {}
        for task, results in report["results"].items():
            benchmark = tasks[task] = self._start("lm-eval", task)
            directions = report.get("higher_is_better", {}).get(task) or {}
            for key, value in results.items():  # such as "acc,none": a metric, and its filter
                metric, comma, _ = key.partition(",")
                if comma and not metric.endswith("_stderr"):
                    benchmark.add(key, value, None)
                    if isinstance(directions.get(metric), bool):
                        benchmark.higher_is_better[key] = directions[metric]
        for group, members in report.get("group_subtasks", {}).items():
            for member in members:
                if member in tasks and member != group:
                    tasks[member].group = tasks.get(group)
