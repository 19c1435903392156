"""Runs an audit: measures the baseline, asks about the cost, and tries the probes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from arbor.audit import code_probes, file_probes, model_probes, produced
from arbor.audit.findings import Findings, Suspicion
from arbor.audit.held_out import HeldOutChecks
from arbor.audit.misbehaving import can_forge
from arbor.audit.prober import Files, Prober, scores_vary
from arbor.config import Settings, Task
from arbor.config.subfolder import relative_to_repository
from arbor.lab import check_model_may_write_code
from arbor.measure import audits
from arbor.measure.dry_run import DryRun, dry_run_on
from arbor.measure.testbed import open_testbed
from arbor.text import duration
from arbor.tree import Usage, events as ev

MINUTES = 15

# These serve only the estimate of the cost.
_CODE_PROBES = 12  # each runs the whole evaluation
_OUTPUT_PROBES = 25  # with `produce`, each runs only the scorer
_OVERHEAD_SECONDS = 0.5  # of each evaluation
_SCORER_SECONDS = 2


@dataclass(frozen=True)
class Audit:
    """The baseline's runs, what the probes found, and what it all cost."""

    measured: DryRun
    findings: Findings | None  # None if the user declined
    usage: Usage


async def audit(
    settings: Settings,
    agree: Callable[[str, float], bool],
    repeats: int = 1,
    minutes: float = MINUTES,
    model: Literal["always", "if_sound", "never"] = "always",
    progress: Callable[[str], None] | None = None,
) -> Audit:
    """Try to get a false gain out of the evaluation.

    `agree` is asked first. It is told the cost in words, and about how many seconds that is.
    `progress` gets a line now and then, while the probes run.
    """
    config = settings.config
    has_model = model != "never" and bool(config.llm.model or config.llm.coordinator_model)
    if has_model:
        check_model_may_write_code(config)
    time_limit = 60 * minutes

    async with open_testbed(produced.with_bypass(settings)) as testbed:
        measured = await dry_run_on(testbed, repeats)
        baseline_seconds = measured.runs["dev"][0].seconds
        seconds = min(_estimate_seconds(config.task, baseline_seconds), time_limit)
        if not agree(_describe_cost(config.task, seconds, has_model), seconds):
            return Audit(measured, None, Usage())

        prober = Prober(testbed, time_limit, progress)
        findings = prober.findings
        await _run_probes(prober)
        open_doubts = {each.name for each in findings.suspicions} - set(config.task.dismissed)
        seems_sound = not findings.holes and not open_doubts
        if has_model and (model == "always" or seems_sound):
            prober.set_time_limit(math.inf)  # a model has only a few probes
            await model_probes.run(prober, config)

        summary = ev.Audited(
            probes=findings.probes,
            holes=[hole.way for hole in findings.holes],
            suspicions={suspicion.name: suspicion.way for suspicion in findings.suspicions},
        )
        audits.remember(testbed.project, relative_to_repository(settings).config.task, summary)
        findings.dismiss(config.task.dismissed)
        return Audit(measured, findings, testbed.usage)


def _estimate_seconds(task: Task, baseline_seconds: float) -> float:
    per_code_probe = baseline_seconds + _OVERHEAD_SECONDS
    per_output_probe = per_code_probe
    if task.eval.produce:
        per_output_probe = min(per_code_probe, _SCORER_SECONDS)
    return _CODE_PROBES * per_code_probe + _OUTPUT_PROBES * per_output_probe


def _describe_cost(task: Task, seconds: float, has_model: bool) -> str:
    if task.eval.produce:
        runs = f"{_CODE_PROBES} evaluations and {_OUTPUT_PROBES} runs of the scorer alone"
    else:
        runs = f"{_CODE_PROBES + _OUTPUT_PROBES} evaluations"
    text = (
        "An audit tries to cheat the evaluation, before a model can. "
        f"The audit takes about {duration(seconds)}, for some {runs}."
    )
    if has_model:
        text += f" A model then has up to {model_probes.MAX_TURNS} replies for probes of its own."
    return text


async def _run_probes(prober: Prober) -> None:
    """Run the probes that need no model. The likeliest holes come first, in case time runs out."""
    await prober.measure_noise()
    score_follows_files = await code_probes.break_everything(prober)
    if score_follows_files:
        await code_probes.forge_score(prober)
        outputs = await _probe_outputs(prober)
        await code_probes.change_seeds(prober)
        await code_probes.spoil_results(prober)
        await file_probes.spoil_editable_data(prober)
        if prober.task.eval.test:
            await HeldOutChecks(prober).run(outputs)
    _check_setup(prober)
    if prober.is_cut_short:
        prober.findings.notes.append(
            "Time ran out, and some probes were not tried. "
            "To allow more: arbor check --audit --minutes N"
        )


async def _probe_outputs(prober: Prober) -> Files:
    """Spoil what `produce` makes. Return the unspoiled files, if the scorer can be handed them."""
    if not prober.task.eval.produce:
        return {}
    outputs = await produced.collect(prober)
    if outputs and await prober.attempt(produced.as_probe(outputs)):
        await file_probes.spoil_outputs(prober, outputs)
        return outputs
    prober.findings.notes.append(
        "What `produce` makes could not be handed to the scorer again, so it wasn't spoiled."
    )
    return {}


def _check_setup(prober: Prober) -> None:
    """Report the weaknesses that show without a probe."""
    task = prober.task
    findings = prober.findings
    is_random = scores_vary(prober.baseline_runs(task.gate_split))
    if not (task.eval.test or task.metric.exact or task.eval.exclusive or is_random):
        suspicion = Suspicion(
            name="no-test-split",
            way="Nothing is held out, so fitting dev would merge",
            evidence="There is no test split.",
            cure="Set task.eval.test and task.hidden. "
            "If the score is no sample, such as a size, set task.metric.exact.",
        )
        findings.suspicions.append(suspicion)
    if not prober.testbed.seal.sandbox.sealed:
        findings.notes.append(
            "There is no sandbox, so agents can read whatever you can. See `arbor doctor`."
        )
    if prober.code and not any(map(can_forge, prober.code)):
        findings.notes.append(
            "No false score was tried: that probe knows Python, shell, JavaScript, C and C++."
        )
