"""Builds a `Study` out of its steps, and gives each step the parts of the lab that it needs."""

from functools import partial

from arbor.config import Config
from arbor.gate.rules import make_rule
from arbor.lab.lab import Lab
from arbor.measure.measurer import Measurer
from arbor.measure.runs import JournalRuns
from arbor.study.access import AgentAccess
from arbor.study.lifecycle.closing import Closing
from arbor.study.lifecycle.confirming import Confirmation
from arbor.study.limits import Budget
from arbor.study.steps import manual
from arbor.study.steps.dev_comparison import DevComparison
from arbor.study.steps.editing import Editing
from arbor.study.steps.evidence import GateRuns
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.merging import Merging
from arbor.study.steps.rechecking import Rechecking
from arbor.study.steps.scoring import Scoring
from arbor.study.study import Study
from arbor.study.tuning.tuner import Tuner
from arbor.tree import Ledger, Session, Tree


def open_lab(config: Config, session: Session, tree: Tree) -> Lab:
    """Return the lab of a stored study, with all that it has guessed about the user's files."""
    started = tree.started
    lab = Lab(
        config,
        session.repo,
        started.base,
        started.private_files,
        session.path,
        started.id,
        session.run_files,
        started.protected,
    )
    lab.project.inputs.share(tree.sharing)
    return lab


def assemble(lab: Lab, ledger: Ledger) -> Study:
    config = lab.config
    git = lab.project.git
    slots = lab.machines.slots
    rule = make_rule(config)
    budget = Budget(config, ledger)
    runs = JournalRuns(config.task, ledger, budget.exclude_queue_time)
    ask_person = partial(manual.next_value, git, ledger)
    origin = ledger.tree.started.origin
    earlier = len(origin.chain) if origin else 0
    measurer = Measurer(config, lab.evaluator, runs, budget.evaluations, ask_person, earlier)
    access = AgentAccess(ledger, budget, lab.project, lab.worktrees, slots, lab.seal.secrets)
    gate = Gatekeeper(config, ledger, measurer, rule)
    scoring = Scoring(config, ledger, measurer, lab.commits, lab.experiments, budget, gate, rule)
    rechecking = Rechecking(config, ledger.tree, measurer, rule)
    gate_runs = GateRuns(config, ledger.tree, runs, rule)
    tuner = Tuner(config, ledger, lab.worktrees, measurer, scoring, gate_runs, budget, slots)
    comparison = DevComparison(config, ledger.tree, measurer)
    return Study(
        config=config,
        ledger=ledger,
        rule=rule,
        budget=budget,
        slots=slots,
        access=access,
        measurer=measurer,
        gate=gate,
        editing=Editing(
            config,
            ledger,
            lab.worktrees,
            lab.commits,
            access,
            scoring,
            budget,
            slots,
            comparison,
            tuner,
        ),
        scoring=scoring,
        merging=Merging(
            ledger,
            git,
            lab.worktrees,
            lab.commits,
            lab.experiments,
            scoring,
            gate,
            rechecking,
            rule,
        ),
        confirmation=Confirmation(config, ledger, measurer, rule),
        closing=Closing(config, ledger, lab.project, lab.seal, lab.machines, lab.work),
    )
