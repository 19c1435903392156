"""A scripted model that answers at once, and runs the cost benchmarks' trivial experiments."""

import random
import re
from itertools import count

from tests.support.model_server import Reply, Request, call

# The settings with which a model plays every role.
BY_MODEL = {
    "strategist": {"kind": "llm"},
    "executor": {"kind": "llm", "command": None},
    "gate": {"kind": "noise"},
}
MERGE_EVERY = 3  # experiments

_HYPOTHESIS_BYTES = 250
_REPORT_BYTES = 600  # an insight has as many
_WORDS = [
    "batch",
    "cache",
    "depth",
    "feature",
    "gradient",
    "kernel",
    "layer",
    "loss",
    "noise",
    "rate",
    "token",
]


def value_of(experiment: int) -> int:
    """Return the number that an experiment writes. Every third one beats all before it."""
    return experiment if experiment % MERGE_EVERY == 0 else -experiment


class Researcher:
    """A script for `ModelServer`, whose experiments are one edit, one evaluation and a report."""

    def __init__(self, sleep_seconds: list[float] | None = None) -> None:
        """With `sleep_seconds`, each experiment first sleeps for its entry."""
        self._sleep_seconds = sleep_seconds
        self._experiments = count(1)
        self._texts = count()

    def __call__(self, request: Request) -> Reply:
        if "plan" in request.tools:
            return self._plan(request)
        if "reflect" in request.tools:
            return self._reflect(request)
        return self._execute(request)

    def _plan(self, request: Request) -> Reply:
        limit = re.search(r"with 1 to (\d+) experiments", request.last)
        room = int(limit[1]) if limit else 1
        children = [self._hypothesis() for _ in range(room)]
        direction = self._prose(_HYPOTHESIS_BYTES)
        idea = {"parent": "ROOT", "hypothesis": direction, "children": children}
        return call("plan", ideas=[idea])

    def _reflect(self, request: Request) -> Reply:
        nodes = request.last.rpartition("insights for: ")[2].strip().split(", ")
        insights = [{"node": node, "insight": self._prose(_REPORT_BYTES)} for node in nodes]
        return call("reflect", insights=insights)

    def _execute(self, request: Request) -> Reply:
        numbers = re.findall(r"# Your hypothesis.*?Experiment (\d+)", request.text, re.DOTALL)
        number = int(numbers[0])
        steps = []
        path = "src/base.txt"
        if self._sleep_seconds:
            steps.append(call("bash", command=f"sleep {self._sleep_seconds[number - 1]}"))
            path = f"src/{number}.txt"  # siblings that run at once must not conflict
        steps += [
            call("write", path=path, content=f"{value_of(number)}\n"),
            call("evaluate"),
            call("finish", report=self._prose(_REPORT_BYTES)),
        ]
        return steps[len(request.results)]

    def _hypothesis(self) -> str:
        label = f"Experiment {next(self._experiments):04}: "
        return label + self._prose(_HYPOTHESIS_BYTES - len(label))

    def _prose(self, length: int) -> str:
        """Return a text like no other, so that it never passes for a reusable prefix."""
        words = random.Random(str(next(self._texts))).choices(_WORDS, k=length)
        return " ".join(words)[: length - 1] + "."
