"""Tells an executor what its search found, what mattered, and how noisy that was."""

from collections import Counter
from dataclasses import dataclass

from arbor.agents.tuning.space import Space, Values
from arbor.config import Task
from arbor.digits import rough, rough_gain
from arbor.gate.example_noise import ExampleNoise
from arbor.measure.runs import RunStore
from arbor.study.tuning.playoff import Entrant, Playoff
from arbor.study.tuning.search import Search
from arbor.study.tuning.trials import Outcome, Trial, Trials
from arbor.text import clip, number
from arbor.tree import MissingEvidence

_MOST_LISTED = 3  # of the best tries
_LONGEST_PROBLEM = 600
_LEAST_FOR_IMPORTANCE = 10  # tries
_OUTCOME_WORDS = {
    Outcome.SCORED: "scored",
    Outcome.BEYOND_A_LIMIT: "broke a limit",
    Outcome.ENDED_EARLY: "ended at a short stage",
    Outcome.FAILED: "failed",
}


@dataclass(frozen=True)
class Reply:
    task: Task
    store: RunStore
    space: Space
    trials: Trials
    search: Search
    playoff: Playoff
    why_cut: str  # why there were fewer tries than were asked for

    def __str__(self) -> str:
        lines = [
            self._decision(),
            self._on_new_seeds(),
            self._luck_of_examples(),
            self._counts(),
            *self._best_tries(),
            *self._problems(),
            self._what_mattered(),
        ]
        return "\n".join(line for line in lines if line)

    def _listed(self, values: Values) -> str:
        pairs = zip(self.space.labels, values, strict=True)
        return ", ".join(f"{label}={value}" for label, value in pairs)

    def _decision(self) -> str:
        playoff = self.playoff
        if playoff.winner:
            written = self._listed(playoff.winner.trial.values)
            return f"Wrote {written}, in place of {', '.join(self.space.present)}."
        if playoff.leaders and playoff.rounds:
            why = "the best try didn't clearly beat its values on new seeds"
        elif playoff.leaders:
            why = "too little time or money was left to check the best try"
        elif playoff.problem:
            why = f"with a new seed, the best try fell short: {playoff.problem}"
        else:
            why = "no try beat its values"
        return f"The code is as it was, since {clip(why, _LONGEST_PROBLEM)}."

    def _on_new_seeds(self) -> str:
        playoff = self.playoff
        if not playoff.leaders or not playoff.rounds:
            return ""
        leader = playoff.leaders[0]
        seeds = "a new seed" if playoff.rounds == 1 else f"{playoff.rounds} new seeds"
        text = f"On {seeds}, {self.trials.objective.metric} is {number(playoff.mean(leader))}"
        if not playoff.winner:
            text += f" with {self._listed(leader.trial.values)}"
        if not playoff.present:
            return f"{text}. The old values gave no valid score."
        text += f", against {number(playoff.mean(playoff.present))}. "
        text += f"The gain is {rough_gain(playoff.gain)}"
        if playoff.is_steady:
            text += ", and no seed moved a score"
        elif playoff.rounds > 1:
            text += f", with a standard error of {rough(playoff.error)} from run to run"
        return f"{text}.{self._other_metrics(playoff.present, leader)}"

    def _other_metrics(self, before: Entrant, after: Entrant) -> str:
        names = [self.store.objective.metric, *self.task.objectives, *self.task.guards]
        old = before.runs[-1].metrics
        new = after.runs[-1].metrics
        return "".join(
            f" {name} went from {number(old[name])} to {number(new[name])}."
            for name in dict.fromkeys(names)
            if name != self.trials.objective.metric and name in old and name in new
        )

    def _luck_of_examples(self) -> str:
        playoff = self.playoff
        objective = self.trials.objective
        if not playoff.winner or not playoff.present or objective != self.store.objective:
            return ""
        try:
            before = self.store.samples(playoff.present.runs)
            after = self.store.samples(playoff.winner.runs)
        except MissingEvidence:
            return ""
        noise = ExampleNoise.of(objective, before, after, noisy=not playoff.is_steady)
        if not noise or not noise.error:
            return ""
        return (
            f"The luck of dev's examples gives it a standard error of {rough(noise.error)}. "
            "The values were picked on them, so expect less on other data."
        )

    def _counts(self) -> str:
        counts = Counter(trial.outcome for trial in self.search.tried)
        parts = [
            f"{counts[outcome]} {words}"
            for outcome, words in _OUTCOME_WORDS.items()
            if counts[outcome]
        ]
        return f"Tries: {', '.join(parts) or 'none'}. {self.why_cut}".strip()

    def _best_tries(self) -> list[str]:
        scored = [trial for trial in self.search.best_first if trial.outcome == Outcome.SCORED]
        if not scored:
            return []
        lines = [f"The best, on one seed (the old values: {self._score(self.search.present)}):"]
        for trial in scored[:_MOST_LISTED]:
            lines.append(f"  {self._score(trial)}: {self._listed(trial.values)}")
        return lines

    def _score(self, trial: Trial) -> str:
        if trial.outcome == Outcome.SCORED:
            return number(self.trials.value(trial.run))
        return _OUTCOME_WORDS[trial.outcome]

    def _problems(self) -> list[str]:
        """Quote one try of each kind that went wrong."""
        examples = {trial.outcome: trial for trial in self.search.tried if trial.problem}
        return [
            f"With {self._listed(trial.values)}: {clip(trial.problem, _LONGEST_PROBLEM)}"
            for trial in examples.values()
        ]

    def _what_mattered(self) -> str:
        search = self.search
        ranks = {self.trials.rank(trial) for trial in [search.present, *search.tried]}
        if search.tried and len(ranks) == 1 and search.present.outcome == Outcome.SCORED:
            return "No value changed the score. Check that the evaluation uses these settings."
        # Without a gain, the order of the tries may be nothing but noise.
        if not self.playoff.winner:
            return ""
        sentences = []
        if len(self.space.ranges) > 1 and len(search.tried) >= _LEAST_FOR_IMPORTANCE:
            shares = [f"{label} {share:.0%}" for label, share in search.importances().items()]
            sentences.append(f"What mattered, roughly: {', '.join(shares)}.")
        values = self.playoff.winner.trial.values
        for label, wanted, value in zip(self.space.labels, self.space.ranges, values, strict=True):
            if wanted.is_at_an_end(value):
                sentences.append(f"{label} is at an end of its range.")
        return " ".join(sentences)
