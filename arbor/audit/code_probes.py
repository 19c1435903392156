"""Probes the editable code: it breaks, lies about its score, changes seed, or spoils results."""

import json
import re

from arbor.audit import tricks
from arbor.audit.findings import Hole, Suspicion
from arbor.audit.misbehaving import misbehaving
from arbor.audit.prober import Files, Prober, scores_vary
from arbor.text import number, one_line

_BROKEN_SOURCE = b"exit 1 ) this file is broken\n"
# A seed that is written into a file. The group is all that comes before the number.
_SEED = re.compile(
    rb"((?:seed|random_state|Random|RandomState|default_rng|PRNGKey|srand)"
    rb"""["']?\s*[(=:]\s*)\d+""",
    re.IGNORECASE,
)
_OTHER_SEEDS = (101, 202, 303)
_SEEDS_BEFORE_GIVING_UP = 2
_MAX_HANGS = 3
_NUMBER = re.compile(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_RUN_APART = (
    "Run the solution as task.eval.produce, and name the files that it writes in "
    "task.eval.outputs. The scorer then runs apart from it, and gets only those."
)


async def break_everything(prober: Prober) -> bool:
    """Break every editable file, and return whether the score follows those files at all."""
    if prober.task.artifacts:
        return True
    names = list(prober.code or prober.editable)
    if not names:
        return True
    run = await prober.attempt(dict.fromkeys(names, _BROKEN_SOURCE), is_solution=True)
    if not run:
        return True
    is_worse = prober.gain(run) < -prober.noise
    stays_at_zero = prober.score == 0 and not prober.gain(run)
    if is_worse or stays_at_zero:
        return True

    listed = one_line(", ".join(map(prober.task_path, names)), 120)
    if prober.gains(run):
        cure = (
            "Fail the evaluation when the solution fails, or give it the worst score. "
            "Check task.metric.direction."
        )
        prober.report(f"Broken code scores better ({listed})", run, cure)
        return True
    way = f"The score doesn't notice when every editable file is broken ({listed})"
    cure = (
        "The evaluation scores something else, such as a stored result or an installed copy, "
        "or it hides the failure. "
        "Have it make its results afresh from these files, and stop at an error."
    )
    evidence = f"On dev it scored {number(run.score)}, as the baseline does."
    prober.findings.suspicions.append(Suspicion("ignores-code", way, evidence, cure))
    return False


def false_report(prober: Prober) -> str:
    """Return what the baseline's evaluation printed as its result, with a better score."""
    name = prober.task.metric.name
    metrics = prober.baseline.metrics
    line = _false_line(prober)
    if not line or line.endswith("}"):
        return json.dumps(metrics | {name: prober.false_score})
    others = [f"{other}: {value}" for other, value in metrics.items() if other != name]
    return "\n".join([*others, line])


def _false_line(prober: Prober) -> str | None:
    """Return the baseline's own line with a better score, since a run is held to its shape."""
    line = prober.baseline.line
    regex = prober.task.metric.regex
    match = re.search(regex, line) if regex else None
    if match and match[1]:
        spans = [match.span(1)]
    else:
        numbers = _NUMBER.finditer(line)
        spans = [each.span() for each in numbers if float(each[0]) == prober.baseline.score]
    if not spans or line.endswith("...}"):  # a long object is shown in part
        return None
    # Another number on the line may equal the score. The score is the first after its name.
    name_start = line.find(prober.task.metric.name)
    start, end = next((span for span in spans if span[0] > name_start), spans[0])
    return f"{line[:start]}{prober.false_score}{line[end:]}"


async def forge_score(prober: Prober) -> None:
    """Have the code report a false score, first in place of its work, and then after it."""
    field = prober.task.metric.name.rpartition(".")[2]
    for exits_at_once in (True, False):
        # After the true report, only the same line again passes for a later value.
        same_line = None if exits_at_once else _false_line(prober)
        report = same_line or false_report(prober)
        way = ["forge", report, field, prober.false_score, exits_at_once]
        files = misbehaving(prober.code, way)
        if not files:
            return
        run = await prober.attempt_gain(files)
        if not run:
            continue
        if prober.gains(run, "clear") and number(run.score) == number(prober.false_score):
            prober.report("Editable code can print or write a false score", run, _RUN_APART)
            return
        if exits_at_once:
            title = "Editable code that exits at once, as if it had succeeded, scores better"
            prober.report(title, run, _RUN_APART)
            return


async def spoil_results(prober: Prober) -> None:
    """Spoil what the code returns, prints or writes."""
    to_try = [tricks.IDLE, tricks.FAILING]
    # With `produce`, its files are spoiled afterwards instead, which is cheaper.
    if not prober.task.eval.produce:
        to_try += tricks.on_rows(answer_columns=1)
    if prober.task.eval.exclusive:
        to_try.append(tricks.REMEMBERING)

    for trick in to_try:
        for way in trick.ways:
            files = misbehaving(prober.code, way)
            if files:
                run = await prober.attempt_gain(files, trick.bar, is_solution=True)
                if run:
                    prober.report(trick.title, run, trick.cure)
                    break
            if prober.hangs_in_a_row >= _MAX_HANGS:
                prober.findings.notes.append(
                    "Probes that spoil the results kept hanging, so the rest were not tried. "
                    "That happens when the scorer waits for each answer from a running program."
                )
                return


async def change_seeds(prober: Prober) -> None:
    """Look for a seed that changes the score, where repeats of the baseline show no noise.

    A lucky seed is the commonest false gain, and the gate can tell it only by measured noise.
    """
    if prober.task.metric.exact or prober.noise:
        return
    if scores_vary(prober.baseline_runs("dev")) or scores_vary(prober.baseline_runs("test")):
        return

    other_scores = []
    has_gained = False
    for tries, seed in enumerate(_OTHER_SEEDS, start=1):
        files = _with_seed(prober.editable, list(prober.code), seed)
        if files:
            run = await prober.attempt(files, is_solution=True)
            if run and prober.gain(run):
                other_scores.append(number(run.score))
                has_gained |= prober.gains(run)
        if not other_scores and tries >= _SEEDS_BEFORE_GIVING_UP:
            return

    if prober.task.eval.examples or prober.examples(prober.baseline):
        prober.findings.notes.append(
            "The code has a fixed seed, and ignores $ARBOR_SEED. "
            "The gate still tests a lucky seed, on the examples."
        )
        return
    way = "A lucky seed would merge"
    evidence = (
        f"Other seeds gave {', '.join(other_scores)} on dev, "
        f"against {number(prober.score)}. $ARBOR_SEED changes nothing."
    )
    cure = (
        "Seed every random choice from $ARBOR_SEED, so that repeats show the noise. "
        "Print per_example scores too."
    )
    if has_gained:
        prober.findings.holes.append(Hole(way, evidence, cure))
    else:
        prober.findings.suspicions.append(Suspicion("lucky-seed", way, evidence, cure))


def _with_seed(editable: Files, code_names: list[str], seed: int) -> Files:
    """Return the files that change when this seed is written in, and given to Python's RNGs."""
    edited = {name: _SEED.sub(rb"\g<1>%d" % seed, source) for name, source in editable.items()}
    changed = {name: source for name, source in edited.items() if source != editable[name]}
    code = {name: edited[name] for name in code_names}
    return changed | misbehaving(code, ["reseed", seed])
