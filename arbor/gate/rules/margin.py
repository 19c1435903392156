"""The margin rule: one measurement a side, and `merge_threshold` between them."""

from dataclasses import dataclass

from arbor.gate.rule import Evidence, Rule
from arbor.gate.rules.comparison import Comparison
from arbor.text import duration
from arbor.tree import Verdict


@dataclass
class MarginRule(Rule):
    """A rule that merges any gain which reaches the threshold, with no allowance for noise."""

    fixed_seed = True
    counts_dev_run = True

    threshold: float

    def needs_trunk_run(self, evidence: Evidence) -> bool:
        return not evidence.all_trunk_runs

    def judge(self, evidence: Evidence) -> Verdict:
        comparison = Comparison.of(evidence, self.threshold)
        shortfall = comparison.shortfall()
        ending = shortfall or f"{comparison.change} with no allowance for noise"
        reason = comparison.sentence(ending)
        return Verdict(merge=not shortfall, reason=reason, gain=comparison.gain)

    def cost(self, evidence: Evidence, seconds: float) -> str:
        return (
            f"The gate runs each candidate once (about {duration(seconds)}), "
            "and makes no allowance for noise."
        )
