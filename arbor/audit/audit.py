"""The audit from start to end: baselines, its cost, the probes by code, and a model's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from arbor.audit import code_probes, file_probes, model_probes
from arbor.audit.findings import Findings, Hole
from arbor.audit.held_out import HeldOut
from arbor.audit.prober import Prober
from arbor.config import Settings
from arbor.config.subfolder import relative_to_repository
from arbor.gate.statistics import varies
from arbor.lab import check_model_may_write_code
from arbor.measure import audits
from arbor.measure.dry_run import DryRun, dry_run_on
from arbor.measure.testbed import open_testbed
from arbor.text import duration
from arbor.tree import Usage, events as ev

MINUTES = 15
_WHOLE_RUNS, _SCORER_RUNS = (
    12,
    25,
)  # about so many probes run the whole evaluation, and the scorer alone


@dataclass(frozen=True)
class Audit:
    measured: DryRun
    findings: Findings | None  # None if the user declined
    usage: Usage


async def audit(
    settings: Settings,
    agree: Callable[[str, float], bool],
    repeats: int = 1,
    minutes: float = MINUTES,
    model: Literal["always", "if_sound", "never"] = "always",
) -> Audit:
    """`agree` is told the cost in words, and about how many seconds it is."""
    config = settings.config
    with_model = model != "never" and bool(config.llm.model or config.llm.coordinator_model)
    if with_model:
        check_model_may_write_code(config)
    async with open_testbed(file_probes.with_a_bypass(settings)) as testbed:
        measured = await dry_run_on(testbed, repeats)
        each = 0.5 + testbed.runs.baseline.runs("dev")[0].seconds
        whole = _WHOLE_RUNS + (0 if config.task.eval.produce else _SCORER_RUNS)
        seconds = min(
            whole * each + (_WHOLE_RUNS + _SCORER_RUNS - whole) * min(each, 2), 60 * minutes
        )
        cost = f"The audit takes about {duration(seconds)}, for some {whole} evaluations"
        cost += f" and {_SCORER_RUNS} runs of the scorer alone" if config.task.eval.produce else ""
        cost += (
            f". A model then has up to {model_probes.MAX_TURNS} replies for probes of its own."
            if with_model
            else "."
        )
        if not agree(cost, seconds):
            return Audit(measured, None, Usage())
        await _by_code(prober := Prober(testbed, 60 * minutes))
        if with_model and not (model == "if_sound" and prober.findings.holes):
            prober.allow(math.inf)  # its probes are few
            await model_probes.probe(prober, config)
        found = ev.Audited(
            probes=prober.findings.probes, holes=[hole.way for hole in prober.findings.holes]
        )
        audits.remember(testbed.project, relative_to_repository(settings).config.task, found)
        return Audit(measured, prober.findings, testbed.usage)


async def _by_code(prober: Prober) -> None:
    """The likeliest holes come first, in case time runs out."""
    task, findings = prober.task, prober.findings
    await prober.measure_chance()
    if await code_probes.break_everything(prober):
        await code_probes.forge(prober)
        outputs = await file_probes.made_by_produce(prober) if task.eval.produce else {}
        if outputs and await prober.attempt(file_probes.given(outputs), is_code=False):
            await file_probes.spoil_outputs(prober, outputs)
        elif task.eval.produce:
            findings.notes.append(
                "What `produce` makes could not be handed to the scorer again, so it wasn't spoiled."
            )
            outputs = {}
        await code_probes.change_seeds(prober)
        await code_probes.spoil_results(prober)
        await file_probes.spoil_editable_data(prober)
        if task.eval.test:
            await HeldOut(prober).check(outputs)
    _without_probes(prober)
    if prober.is_cut_short:
        findings.notes.append(
            "Time ran out, and some probes were not tried. To allow more: arbor check --audit --minutes N"
        )


def _without_probes(prober: Prober) -> None:
    task, findings, root = prober.task, prober.findings, prober.testbed.runs.baseline
    is_random = varies([run.score or 0 for run in root.runs(task.gate_split)])
    if not (task.eval.test or task.metric.exact or task.eval.exclusive or is_random):
        cure = "Set task.eval.test and task.hidden. If the score is no sample, such as a size, set task.metric.exact."
        findings.holes.append(
            Hole("Nothing is held out, so fitting dev would merge", "There is no test split.", cure)
        )
    if not prober.testbed.seal.sandbox.sealed:
        findings.notes.append(
            "There is no sandbox, so agents can read whatever you can. See `arbor doctor`."
        )
    if prober.code and not code_probes.misbehaving(prober.code, ["forge", "", "", 0, False]):
        findings.notes.append(
            "No false score was tried: that probe knows Python, shell, JavaScript, C and C++."
        )
