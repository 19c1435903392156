"""Which of two scores is the better one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objective:
    direction: str = "maximize"
    metric: str = "score"

    def oriented(self, change: float) -> float:
        """Turn a change in the metric into a gain, which is positive if better, or back."""
        return change if self.direction == "maximize" else 0 - change

    def gain(self, before: float, after: float) -> float:
        return self.oriented(after - before)

    def gain_if_scored(self, before: float | None, after: float | None) -> float | None:
        return None if before is None or after is None else self.gain(before, after)
