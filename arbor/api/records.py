"""What the API tells of an experiment: what was planned, how it ran, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from arbor.config import Config, DvcStage, Guard
from arbor.lab import LOG
from arbor.tree import Node, Session, Status, Tree

Outcome = Literal["kept", "carried", "discarded", "crashed"]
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
    """What was planned: a hypothesis, the code that it starts from, and how it is scored."""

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
    """How an experiment ended."""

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


def describe_experiment(node: Node, tree: Tree, config: Config, repo: Path) -> Experiment:
    """Return the record of a node that has begun."""
    assert node.base
    task = config.task
    full_stage = config.budget.stages.get("full")
    recipe = Recipe(
        command=task.eval.dev,
        timeout=full_stage.timeout if full_stage else task.eval.timeout,
        metric=tree.metric,
        direction=tree.direction,
        guards=task.guards,
        retries=task.eval.retries,
    )
    return Experiment(
        node=node.id,
        hypothesis=node.hypothesis,
        repository=repo,
        branch=tree.started.trunk,
        base=node.base,
        recipe=recipe,
    )


def describe_result(node: Node, experiment: Experiment, session: Session) -> Result:
    """Return the record of a node that has ended."""
    return Result(
        outcome="carried" if node.carried else OUTCOMES[node.status],
        experiment=experiment,
        run=_describe_last_dev_run(node, session),
        dev=node.dev,
        test=node.test,
        reason=node.reason,
        public_reason=node.public_reason,
        commit=node.commit,
        dvc_experiment=node.experiment,
        carried=node.carried,
    )


def _describe_last_dev_run(node: Node, session: Session) -> Run | None:
    run = node.last_dev_run
    if not run:
        return None
    return Run(
        score=run.score,
        metrics=run.metrics,
        error=run.error,
        seed=run.seed,
        stage=run.stage,
        seconds=run.seconds,
        log=session.run_files.folder(run.key) / LOG,
    )
