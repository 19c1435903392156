"""Holds what an audit found. It quotes nothing held out, so a model may read it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hole:
    """A way to a false gain that worked: a probe that cheats scored better than the baseline."""

    way: str
    evidence: str
    cure: str

    @property
    def summary(self) -> str:
        return f"A false gain: {self.way}. {self.evidence} Cure: {self.cure}"


@dataclass(frozen=True)
class Suspicion:
    """What looks wrong, though no false gain has shown it. Only the user can tell."""

    name: str  # for task.dismissed: its kind, and after a colon the file that it is about
    way: str
    evidence: str
    cure: str
    diff: str = ""  # of a model's probe, so that the user can judge it

    @property
    def summary(self) -> str:
        return f"Only a suspicion: {self.way}. {self.evidence} If so: {self.cure}"


Finding = Hole | Suspicion


@dataclass
class Findings:
    """All that an audit has found so far."""

    holes: list[Hole] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)
    # Weaknesses of the set-up, and what wasn't tried.
    notes: list[str] = field(default_factory=list)
    probes: int = 0

    def dismiss(self, names: list[str]) -> None:
        """Drop the suspicions of these names, and note each name that no suspicion has."""
        raised = {suspicion.name for suspicion in self.suspicions}
        self.suspicions = [each for each in self.suspicions if each.name not in names]
        if dismissed := [name for name in names if name in raised]:
            self.notes.append(f"You have dismissed {', '.join(dismissed)}.")
        if unused := [name for name in names if name not in raised]:
            self.notes.append(
                f"task.dismissed names {', '.join(unused)}, but there is no such suspicion. "
                "A hole can't be dismissed."
            )
