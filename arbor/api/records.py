"""What the API tells of an experiment: what was planned, how it ran, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from arbor.config import DvcStage, Guard
from arbor.lab import LOG
from arbor.study.study import Study
from arbor.tree import Node, Status

Outcome = Literal["kept", "discarded", "crashed"]
OUTCOMES: dict[Status, Outcome] = {"merged": "kept", "done": "discarded", "failed": "crashed"}


@dataclass(frozen=True)
class Recipe:
    """How every experiment of a study is run and read."""

    command: str | DvcStage | None  # the dev evaluation; None where a person measures
    timeout: float  # seconds
    metric: str
    direction: str  # maximize or minimize
    guards: dict[str, Guard]  # other metrics that a winner must respect
    retries: int  # how often a run that crashed is tried again


@dataclass(frozen=True)
class Experiment:
    node: str
    hypothesis: str
    repository: Path
    branch: str  # trunk, which moves only when the outcome is "kept"
    base: str  # the tip's commit when the work began
    recipe: Recipe


@dataclass(frozen=True)
class Run:
    """One evaluation on dev."""

    score: float | None
    metrics: dict[str, float | bool]
    error: str  # why it has no score
    seed: int
    stage: str
    seconds: float
    log: Path


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    experiment: Experiment
    run: Run | None  # None: the code was never run
    dev: float | None
    test: float | None  # held out; None unless it reached the gate
    reason: str  # may quote held-out scores
    public_reason: str  # what a model may be told
    commit: str | None
    dvc_experiment: str | None  # its name in `dvc exp show`
    carried: bool = False  # trunk didn't take it, but the tip did: it merges if its pile is proven


def experiment_of(study: Study, node: Node) -> Experiment:
    task, tree = study.config.task, study.tree
    assert node.base
    timeout = (
        full.timeout if (full := study.config.budget.stages.get("full")) else task.eval.timeout
    )
    recipe = Recipe(
        task.eval.dev, timeout, tree.metric, tree.direction, task.guards, task.eval.retries
    )
    return Experiment(
        node.id, node.hypothesis, study.session.repo, tree.started.trunk, node.base, recipe
    )


def result_of(study: Study, node: Node, experiment: Experiment) -> Result:
    run = None
    if found := node.last_dev_run:
        log = study.session.eval_dir(found.key) / LOG
        run = Run(
            found.score, found.metrics, found.error, found.seed, found.stage, found.seconds, log
        )
    return Result(
        outcome=OUTCOMES[node.status],
        experiment=experiment,
        run=run,
        dev=node.dev,
        test=node.test,
        reason=node.reason,
        public_reason=node.public_reason,
        commit=node.commit,
        dvc_experiment=node.experiment,
        carried=node.carried,
    )
