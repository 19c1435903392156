"""Lays out the contract, what `arbor check` measured, and what the audit found."""

import shutil
import statistics
import textwrap

from arbor.audit.audit import Audit
from arbor.cli import once
from arbor.cli.ask import say
from arbor.config import Config, DvcStage, Task
from arbor.digits import ScoreFormat, rough
from arbor.gate.rule import violations
from arbor.guesses.goal_limits import limits_in
from arbor.lab import choose_sandbox
from arbor.measure.dry_run import DryRun
from arbor.measure.forecast import Forecast
from arbor.text import number, one_line, plain
from arbor.tree import Measurement, Split
from arbor.views.data.terms import Row, as_line, describe_editable, describe_limits
from arbor.views.data.wording import bounds, count, spending

MEASURING = "Scoring your code as it stands (the baseline) ..."

_SPLIT_LABELS: dict[Split, str] = {"dev": "Dev", "test": "Test", "final": "Final"}
_LABEL_WIDTH = 11
_TEXT_INDENT = " " * (_LABEL_WIDTH + 2)
_MIN_COLUMNS = 60
_MAX_GOAL_LENGTH = 400
_NO_GUARD = (
    'none, so no measurement holds a winner to "{}". Have the evaluation print that number, and '
    "bound it, as in task.guards.seconds.max=1."
)


def show_contract(config: Config, measured: DryRun | None) -> None:
    """Print the contract's terms, with the baselines if they have been measured."""
    rows = _contract_rows(config, measured)
    say(f"\nResearch Contract: what the study will measure, protect and spend\n{_table(rows)}\n")
    # The study notes the same terms in its journal, and the user need not read them twice.
    once.remember(as_line(row) for row in rows)


def _contract_rows(config: Config, measured: DryRun | None) -> list[Row]:
    task = config.task
    objectives = [f"{direction} {name}" for name, direction in task.objectives.items()]
    rows = [
        ("Goal", one_line(task.goal, _MAX_GOAL_LENGTH)),
        _metric_row(task, measured),
        *_guard_rows(task, measured),
        ("Objectives", ", ".join(objectives)),
        ("Training", task.eval.train or ""),
        ("Run first", task.eval.produce or ""),
        ("Outputs", ", ".join(task.eval.outputs)),
        *_split_rows(task, measured),
    ]
    if measured:
        rows += _safeguard_rows(config, measured)
        rows += Forecast(config, measured.runs).rows()
    else:
        rows += _stated_file_rows(task)
        rows.append(("Budget", describe_limits(config)))
    rows.append(("Model", config.llm.model or config.llm.coordinator_model or ""))
    return rows


def check_screen(config: Config, measured: DryRun) -> str:
    """Return each split's command, score, noise and time, and what guards the evaluation."""
    task = config.task
    rows = [_metric_row(task, measured)]
    for split, runs in measured.runs.items():
        rows.append((_SPLIT_LABELS[split], _describe_command(task, split)))
        rows.append(("", _describe_baseline(runs)))
        rows.append(_score_line_row(runs))
        if len({run.score for run in runs}) > 1:
            scores = ", ".join(number(run.score) for run in runs)
            rows.append(("", f"each run: {scores}"))
    if not task.eval.test:
        rows.append(("Held-out", "none"))
    rows += [
        ("Final", _describe_command(task, "final")),
        *_guard_rows(task, measured),
        *_safeguard_rows(config, measured),
    ]
    return _table(rows)


def audit_screen(audit: Audit) -> str:
    """Return each hole and each suspicion of the audit, with its cure, and the audit's notes."""
    findings = audit.findings
    assert findings
    ways = count(len(findings.holes), "way") if findings.holes else "no way"
    headline = f"The audit found {ways} to a false gain, in {count(findings.probes, 'probe')}."
    if findings.suspicions:
        headline += f" It has {count(len(findings.suspicions), 'suspicion')} for you to look into."
    if audit.usage.tokens:
        headline += f" The model used {spending(audit.usage)}."

    paragraphs = [headline]
    for hole in findings.holes:
        paragraphs.append(_table([("Hole", f"{hole.way}. {hole.evidence}"), ("Cure", hole.cure)]))
    for suspicion in findings.suspicions:
        rows = [
            ("Suspicion", f"{suspicion.way}. {suspicion.evidence}"),
            ("If so", suspicion.cure),
            ("If not", f"Add '{suspicion.name}' to task.dismissed."),
        ]
        paragraph = _table(rows)
        if suspicion.diff:
            paragraph += "\n" + textwrap.indent(plain(suspicion.diff), _TEXT_INDENT)
        paragraphs.append(paragraph)
    if findings.notes:
        paragraphs.append(_table([("Note", note) for note in findings.notes]))
    return "\n\n".join(paragraphs)


def _table(rows: list[Row]) -> str:
    """Wrap the rows that have a text. None is cut short, since the user has to confirm them."""
    width = max(shutil.get_terminal_size().columns, _MIN_COLUMNS) - 1
    wrapped_rows = []
    for label, text in rows:
        if not text:
            continue
        wrapped = textwrap.fill(
            one_line(text, len(text)),
            width,
            initial_indent=f"  {label:<{_LABEL_WIDTH}}",
            subsequent_indent=_TEXT_INDENT,
            break_on_hyphens=False,
        )
        wrapped_rows.append(wrapped)
    return "\n".join(wrapped_rows)


def _metric_row(task: Task, measured: DryRun | None) -> Row:
    direction = measured.direction if measured else task.metric.direction
    text = f"{direction} {task.metric.name}"
    if task.metric.regex:
        text += f", read with {task.metric.regex}"
    if task.metric.where:
        text += f", where the output has {task.metric.where}"
    return "Metric", text


def _guard_rows(task: Task, measured: DryRun | None) -> list[Row]:
    baselines = {}
    if measured:
        baselines = {split: runs[0].metrics for split, runs in measured.runs.items()}

    rows = []
    for name, guard in task.guards.items():
        text = f"{name} {bounds(guard, task.direction_of(name))}"
        values = [f"{number(metrics[name])} on {split}" for split, metrics in baselines.items()]
        if values:
            text += f" (now {', '.join(values)})"
        if any(violations({name: guard}, metrics) for metrics in baselines.values()):
            text += ". The baseline breaks it, so a winner must mend that too"
        rows.append(("Guard", text))

    limits = limits_in(task.goal)
    if limits and not task.guards:
        quoted = '", "'.join(limits)
        rows.append(("Guard", _NO_GUARD.format(quoted)))
    return rows


def _split_rows(task: Task, measured: DryRun | None) -> list[Row]:
    rows = []
    for split, label in _SPLIT_LABELS.items():
        command = _describe_command(task, split)
        if command:
            rows.append((label, command))
            if measured and split in measured.runs:
                rows.append(("", f"baseline {_describe_baseline(measured.runs[split])}"))
                rows.append(_score_line_row(measured.runs[split]))
        elif split == "dev":
            rows.append((label, "not set"))
        elif split == "test":
            rows.append((label, "none"))
    return rows


def _safeguard_rows(config: Config, measured: DryRun) -> list[Row]:
    """Return the rows that say what agents may change and read, and how a change is judged."""
    sandbox = ("Sandbox", _describe_sandbox(config, measured.sealed))
    return [*measured.files, sandbox, *measured.gate]


def _stated_file_rows(task: Task) -> list[Row]:
    """Return what the settings say of the files. Only the baseline's runs can show the rest."""
    protected = [*task.protected, "the evaluation's own scripts"]
    return [
        ("Editable", describe_editable(task, [])),
        ("Protected", ", ".join(protected)),
        ("Hidden", ", ".join([*task.hidden, *task.labels, *task.answers])),
    ]


def _describe_command(task: Task, split: Split) -> str:
    command = task.eval.command(split)
    if isinstance(command, DvcStage):
        return f"the DVC stage {command.stage}"
    return (command or "").replace("\n", " ⏎ ")


def _score_line_row(runs: list[Measurement]) -> Row:
    """Return the very line from which the baseline's score was read."""
    line = runs[0].line
    which = "the first is " if len({run.score for run in runs}) > 1 else ""
    return "", f"{which}read from: {line}" if line else ""


def _describe_baseline(runs: list[Measurement]) -> str:
    scores = [run.score for run in runs if run.score is not None]
    score = number(scores[0])
    if len(scores) == 1:
        noise = "one run"
    elif len(set(scores)) == 1:
        noise = f"the same in {len(scores)} runs"
    else:
        score = ScoreFormat.of(scores).score(statistics.mean(scores))
        deviation = statistics.stdev(scores)
        noise = f"the mean of {len(scores)} runs, noise (standard deviation) {rough(deviation, 3)}"
    mean_seconds = statistics.mean(run.seconds for run in runs)
    return f"{score}, {noise}, {mean_seconds:.1f} s a run"


def _describe_sandbox(config: Config, sealed: bool) -> str:
    if not sealed:
        return "OFF: agents' commands can read and change all that you can. See `arbor doctor`."
    network = "with network" if config.sandbox.network else "without network"
    return f"{choose_sandbox(config).name}, {network}"
