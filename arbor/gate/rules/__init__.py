"""Picks the rule that the config names."""

from arbor.config import Config
from arbor.gate.rule import Rule
from arbor.gate.rules.band import BandRule
from arbor.gate.rules.margin import MarginRule
from arbor.gate.rules.noise import NoiseRule
from arbor.gate.rules.paired import PairedRule


def make_rule(config: Config) -> Rule:
    gate = config.gate
    threshold = config.coordinator.merge_threshold
    if gate.kind == "noise":
        rule_class = PairedRule if config.is_timing else NoiseRule
        return rule_class(
            threshold=threshold,
            false_merge_rate=gate.false_merge_rate,
            max_repeats=gate.max_repeats,
            planned=config.coordinator.max_cycles,
            is_exact=config.task.metric.exact,
        )
    if gate.kind == "margin":
        return MarginRule(threshold)
    return BandRule(threshold, gate.baseline_runs, gate.round_runs)
