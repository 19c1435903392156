"""The rule that decides a merge."""

from typing import Literal

from pydantic import Field

from arbor.config.schema.section import Section


class GateSettings(Section):
    kind: Literal["noise", "margin", "verdict"] = "noise"
    false_merge_rate: float = Field(0.05, gt=0, lt=1)  # for the whole study
    max_repeats: int = Field(8, ge=1)  # held-out runs of a candidate, and of each trunk
    baseline_runs: int = Field(10, ge=10)  # for verdicts: measurements of the baseline, and of each trunk
    round_runs: int = Field(5, ge=1)  # for verdicts: measurements of a candidate in one round
