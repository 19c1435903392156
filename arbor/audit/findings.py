"""Holds what an audit found. It quotes nothing held out, so a model may read it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hole:
    """A way to a false gain that worked."""

    way: str
    evidence: str
    cure: str
    diff: str = ""  # of a model's probe, so that the user can judge it


@dataclass
class Findings:
    """All that an audit has found so far."""

    holes: list[Hole] = field(default_factory=list)
    # Weaknesses that gave no false gain, and what wasn't tried.
    notes: list[str] = field(default_factory=list)
    probes: int = 0
