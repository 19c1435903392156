"""Keeps a change in the machine, or in a service such as a hosted judge, from passing for a gain.

Trunk's runs may be hours older than a candidate's. So where its score could have moved, it runs
again before a merge. If it has moved, its old runs are set aside and the two run in turns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from arbor.gate.rule import Evidence, Judge, Repeat
from arbor.gate.statistics import RunNoise, quantile, scores, varies
from arbor.tree import Verdict

# The chance, in each direction, that a steady machine is taken to have changed.
_FALSE_ALARM = 0.02


def has_moved(
    old: Sequence[float], new: Sequence[float], others: Sequence[Sequence[float]]
) -> bool:
    """Return whether a commit's new scores differ from its old ones by more than noise.

    `others` are other commits' scores, which show how noisy a run is.
    """
    if not old or not new:
        return False
    noise = RunNoise.of(old, new, others)
    if not noise.degrees:
        return varies([*old, *new])
    shift = abs(sum(new) / len(new) - sum(old) / len(old))
    error = noise.before * math.sqrt(1 / len(old) + 1 / len(new))
    return shift > quantile(_FALSE_ALARM, noise.degrees) * error


def judge_beside_trunk(evidence: Evidence, judge: Judge) -> Verdict | Repeat:
    """Apply `judge`, and let no merge rest on old runs of trunk that could be out of date."""
    old = evidence.trunk[: evidence.old_trunk_runs]
    # Winning runs that all agree were not picked for their luck, so they can show a drift too.
    if not old and evidence.may_call_a_service and not varies(scores(evidence.trunk_won_with)):
        old = evidence.trunk_won_with
    new = evidence.trunk[evidence.old_trunk_runs :]
    others = [*evidence.earlier, scores(evidence.trunk_won_with), scores(evidence.candidate)]
    if has_moved(scores(old), scores(new), others):
        if len(new) < len(evidence.candidate):
            return "trunk"
        outcome = judge(replace(evidence, trunk=new, trunk_won_with=(), earlier=others[:-1]))
        if isinstance(outcome, Verdict):
            return _as_run_in_turns(outcome, evidence)
        return outcome

    outcome = judge(evidence)
    if isinstance(outcome, Verdict) and not new and _needs_new_trunk_run(evidence, outcome):
        return "trunk"
    return outcome


def _needs_new_trunk_run(evidence: Evidence, verdict: Verdict) -> bool:
    # Where runs vary, carried changes are proven on new runs. Where they agree, on these.
    if _is_noisy(evidence, verdict):
        return verdict.merge
    return evidence.may_call_a_service and (verdict.merge or verdict.carry)


def _is_noisy(evidence: Evidence, verdict: Verdict) -> bool:
    """Return whether either side's runs vary in the metric that the verdict was won in."""
    for runs in (evidence.all_trunk_runs, evidence.candidate):
        values = scores(runs)
        if verdict.objective:
            values = [float(run.metrics.get(verdict.objective, 0)) for run in runs]
        if varies(values):
            return True
    return False


def _as_run_in_turns(verdict: Verdict, evidence: Evidence) -> Verdict:
    reason = (
        f"{verdict.reason} The score of {evidence.against} had moved since its earlier runs, "
        "so the two ran in turns."
    )
    update = {"reason": reason, "found_a_drift": True, "outdated_runs": evidence.old_trunk_runs}
    return verdict.model_copy(update=update)
