"""Picks the rule that the config names."""

from arbor.config import Config
from arbor.gate.rule import Rule
from arbor.gate.rules.band import BandRule
from arbor.gate.rules.margin import MarginRule
from arbor.gate.rules.noise import NoiseRule
from arbor.gate.rules.paired import PairedRule


def make_rule(config: Config) -> Rule:
    gate, coordinator = config.gate, config.coordinator
    if gate.kind == "noise":
        rule = PairedRule if config.is_timing else NoiseRule
        limits = (
            coordinator.merge_threshold,
            gate.false_merge_rate,
            gate.max_repeats,
            coordinator.max_cycles,
        )
        return rule(*limits, is_exact=config.task.metric.exact)
    if gate.kind == "margin":
        return MarginRule(coordinator.merge_threshold)
    return BandRule(coordinator.merge_threshold, gate.baseline_runs, gate.round_runs)
