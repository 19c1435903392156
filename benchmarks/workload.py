"""The trivial experiments that the cost benchmarks run, as a scripted model that answers at once."""

import random
import re
from itertools import count

from tests.support.model_server import Reply, Request, Script, call

BY_MODEL = {
    "strategist": {"kind": "llm"},
    "executor": {"kind": "llm", "command": None},
    "gate": {"kind": "noise"},
}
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


def prose(seed: str, size: int) -> str:
    """No two texts are alike, so that none passes for a reusable prefix."""
    return " ".join(random.Random(seed).choices(_WORDS, k=size))[: size - 1] + "."


def value(experiment: int) -> int:
    """Every third one beats all before it."""
    return experiment if experiment % 3 == 0 else -experiment


def researcher(sleep: list[float] | None = None) -> Script:
    """Each experiment is one edit, one evaluation and a report, after its `sleep` if there is one."""
    experiments, texts = count(1), map(str, count())

    def hypothesis() -> str:
        return f"Experiment {next(experiments):04}: {prose(next(texts), 233)}"

    def plan(request: Request) -> Reply:
        room = (
            int(found[1])
            if (found := re.search(r"with 1 to (\d+) experiments", request.last))
            else 1
        )
        children = [hypothesis() for _ in range(room)]
        return call(
            "plan",
            ideas=[{"parent": "ROOT", "hypothesis": prose(next(texts), 250), "children": children}],
        )

    def reflect(request: Request) -> Reply:
        ids = request.last.rpartition("insights for: ")[2].strip().split(", ")
        return call(
            "reflect", insights=[{"node": id, "insight": prose(next(texts), 600)} for id in ids]
        )

    def execute(request: Request) -> Reply:
        number = int(
            re.findall(r"# Your hypothesis.*?Experiment (\d+)", request.text, re.DOTALL)[0]
        )
        file = (
            f"src/{number}.txt" if sleep else "src/base.txt"
        )  # siblings that run at once must not conflict
        steps = [
            *([call("bash", command=f"sleep {sleep[number - 1]}")] if sleep else []),
            call("write", path=file, content=f"{value(number)}\n"),
            call("evaluate"),
            call("finish", report=prose(next(texts), 600)),
        ]
        return steps[len(request.results)]

    def script(request: Request) -> Reply:
        return (
            plan if "plan" in request.tools else reflect if "reflect" in request.tools else execute
        )(request)

    return script
