"""The contract on one screen, and what `arbor check` measured."""

import shutil
import statistics
import textwrap
from collections.abc import Iterator

from arbor.audit.audit import Audit
from arbor.config import Config, DvcStage
from arbor.gate.rule import violations
from arbor.lab import choose_sandbox
from arbor.study.lifecycle.dry_run import DryRun
from arbor.text import duration, number, one_line
from arbor.tree import Measurement, Split
from arbor.views.data.wording import bounds, count, dollars, spending

_NAMES: dict[Split, str] = {"dev": "Dev", "test": "Held-out", "final": "Final"}
_LABEL_WIDTH = 11
_NO_HELD_OUT = (
    "none. Merges will rest on dev, which the agents tune against, so a gain may not hold on new data. To add one, "
    "keep some data aside, and set task.eval.test to a command that scores on it and task.hidden to its files."
)
Row = tuple[str, str]


def contract_screen(config: Config, measured: DryRun | None) -> str:
    return f"Research Contract\n{_table(_terms(config, measured))}"


def check_screen(config: Config, measured: DryRun) -> str:
    rows = [_metric(config, measured)]
    for split, runs in measured.runs.items():
        scores = ", ".join(number(run.score) for run in runs)
        rows += [(_NAMES[split], _command(config, split)), ("", _baseline(runs))]
        rows += [("", f"each run: {scores}")] if len(runs) > 1 else []
    if not config.task.eval.test:
        rows.append(("Held-out", _NO_HELD_OUT))
    rows += [
        ("Final", _command(config, "final")),
        *_guards(config, measured),
        *_limits(config, measured),
    ]
    return _table([*rows, ("Gate", measured.gate_cost), ("Sandbox", _sandbox(config, measured))])


def audit_screen(audit: Audit) -> str:
    findings = audit.findings
    assert findings
    found = count(len(findings.holes), "way") if findings.holes else "no way"
    spent = f" The model used {spending(audit.usage)}." if audit.usage.tokens else ""
    lines = [
        f"The audit found {found} to a false gain, in {count(findings.probes, 'probe')}.{spent}"
    ]
    for hole in findings.holes:
        lines += ["", _table([("Hole", f"{hole.way}. {hole.evidence}"), ("Cure", hole.cure)])]
        lines += [textwrap.indent(hole.diff, " " * (_LABEL_WIDTH + 2))] if hole.diff else []
    return "\n".join(
        lines
        + (["", _table([("Note", note) for note in findings.notes])] if findings.notes else [])
    )


def _table(rows: list[Row]) -> str:
    """Commands and paths are never cut short: the user is about to confirm them."""
    width = max(shutil.get_terminal_size().columns, 60) - 1
    return "\n".join(
        textwrap.fill(
            one_line(text, len(text)),
            width,
            initial_indent=f"  {label:<{_LABEL_WIDTH}}",
            subsequent_indent=" " * (_LABEL_WIDTH + 2),
            break_on_hyphens=False,
        )
        for label, text in rows
        if text
    )


def _terms(config: Config, measured: DryRun | None) -> list[Row]:
    task = config.task
    return [
        ("Goal", one_line(task.goal, 400)),
        _metric(config, measured),
        *_guards(config, measured),
        (
            "Objectives",
            ", ".join(f"{direction} {name}" for name, direction in task.objectives.items()),
        ),
        ("Training", task.eval.train or ""),
        ("First step", task.eval.produce or ""),
        ("Outputs", ", ".join(task.eval.outputs)),
        *_splits(config, measured),
        *_limits(config, measured),
        ("Sandbox", _sandbox(config, measured) if measured else ""),
        ("Budget", _budget(config)),
        ("Model", config.llm.model or config.llm.coordinator_model or ""),
    ]


def _guards(config: Config, measured: DryRun | None) -> Iterator[Row]:
    for name, guard in config.task.guards.items():
        firsts = (
            {split: runs[0].metrics for split, runs in measured.runs.items()} if measured else {}
        )
        now = ", ".join(f"{number(metrics[name])} on {split}" for split, metrics in firsts.items())
        is_broken = any(violations({name: guard}, metrics) for metrics in firsts.values())
        warning = ". The baseline breaks it, so a winner must mend that too" if is_broken else ""
        yield "Guard", f"{name} {bounds(guard)}{now and f' (now {now})'}{warning}"


def _limits(config: Config, measured: DryRun | None) -> list[Row]:
    task = config.task
    patterns = list(dict.fromkeys(measured.protected if measured else task.protected))
    folders = tuple(pattern.removesuffix("**") for pattern in patterns if pattern.endswith("/**"))
    protected = [
        pattern
        for pattern in patterns
        if pattern.endswith("/**") or not pattern.startswith(folders)
    ]
    labels = ", ".join([*task.labels, *task.answers])
    unhidden = "nothing, so agents can read any held-out file. Name those in task.hidden."
    return [
        ("Protected", ", ".join(protected) or "nothing"),
        ("Editable", ", ".join(task.editable)),
        ("Hidden", ", ".join(task.hidden) or (unhidden if task.eval.test and not labels else "")),
        ("Answers", labels and f"{labels} (for the scorer alone)"),
    ]


def _splits(config: Config, measured: DryRun | None) -> Iterator[Row]:
    for split, name in _NAMES.items():
        if command := _command(config, split):
            yield name, command
            yield (
                "",
                f"baseline {_baseline(measured.runs[split])}"
                if measured and split in measured.runs
                else "",
            )
        elif split != "final":
            yield name, _NO_HELD_OUT if split == "test" else "not set"


def _command(config: Config, split: Split) -> str:
    command = config.task.eval.command(split)
    return (
        f"the DVC stage {command.stage}"
        if isinstance(command, DvcStage)
        else (command or "").replace("\n", " ⏎ ")
    )


def _metric(config: Config, measured: DryRun | None) -> Row:
    metric = config.task.metric
    read_by = f", read with {metric.regex}" if metric.regex else ""
    return (
        "Metric",
        f"{measured.direction if measured else metric.direction} {metric.name}{read_by}",
    )


def _baseline(runs: list[Measurement]) -> str:
    scores = [run.score for run in runs if run.score is not None]
    if len(scores) == 1:
        noise = "one run"
    elif len(set(scores)) == 1:
        noise = f"the same in {len(scores)} runs"
    else:
        noise = f"noise (standard deviation) {statistics.stdev(scores):.3g} over {len(scores)} runs"
    return f"{number(statistics.mean(scores))}, {noise}, {statistics.mean(run.seconds for run in runs):.1f} s a run"


def _sandbox(config: Config, measured: DryRun) -> str:
    if measured.sealed:
        return f"{choose_sandbox(config).name}, {'with' if config.sandbox.network else 'without'} network"
    return "OFF: agents' commands can read and change all that you can. See `arbor doctor`."


def _budget(config: Config) -> str:
    budget, coordinator = config.budget, config.coordinator
    parts = [
        f"{count(coordinator.max_cycles, 'experiment')}, {coordinator.parallel} at once",
        duration(budget.time),
    ]
    parts += [count(budget.tokens, "token")] if budget.tokens else []
    return ", ".join([*parts, dollars(budget.cost) if budget.cost else "no limit in dollars"])
