"""Picks the rule that the config names."""

from typing import assert_never

from arbor.config import Config
from arbor.gate.rule import Rule
from arbor.gate.rules.band import BandRule
from arbor.gate.rules.margin import MarginRule
from arbor.gate.rules.noise import NoiseRule
from arbor.gate.rules.paired import PairedRule


def make_rule(config: Config) -> Rule:
    gate = config.gate
    threshold = config.coordinator.merge_threshold
    match gate.kind:
        case "noise":
            rule_class = PairedRule if config.is_timing else NoiseRule
            return rule_class(
                threshold=threshold,
                false_merge_rate=gate.false_merge_rate,
                max_repeats=gate.max_repeats,
                planned=config.coordinator.max_cycles,
                is_exact=config.task.metric.exact,
            )
        case "margin":
            return MarginRule(threshold)
        case "verdict":  # the verdict loop keeps what lies beyond the band of the baseline's runs
            return BandRule(threshold, gate.baseline_runs, gate.round_runs)
        case unknown:
            assert_never(unknown)
