"""Starts, reopens and ends a study."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from arbor.agents.roles import Idea
from arbor.config.loading.files import to_yaml
from arbor.config.settings import Settings
from arbor.errors import LabError, NeedsPerson, UsageError
from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.experiments import Experiments
from arbor.lab.lab import Lab, remove_tree, repository_lock
from arbor.lab.repo import preflight
from arbor.lab.repo.git import Git
from arbor.lab.repo.policy import is_within
from arbor.lab.repo.worktree import forget_worktrees
from arbor.lab.sandbox.bubblewrap import is_sealed
from arbor.secrets import redactor
from arbor.study.lifecycle import hooks, resuming
from arbor.study.lifecycle.lessons import earlier_lessons
from arbor.study.steps import manual
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree.ledger import Ledger, Listener
from arbor.tree.records import ROOT, StopReason
from arbor.tree.session import SESSIONS, Session

_UNFINISHED: tuple[StopReason, ...] = ("interrupted", "error", "needs_review")


@asynccontextmanager
async def start(
    settings: Settings, run_name: str | None = None, listener: Listener | None = None, *, keep: bool = True
) -> AsyncIterator[Study]:
    """A new study, with its baselines measured. One that is refused, or isn't to be kept, leaves nothing behind."""
    config, repo = settings.config, settings.repo
    preflight.install_example(config.task, repo)
    base = preflight.check_repository(repo, config)
    if not (config.task.eval.dev or config.task.eval.manual):
        raise UsageError("No evaluation is set. Run `arbor init`, or set task.eval.dev; `arbor tasks` lists examples.")
    is_sealed(config)
    session = _new_session(repo, run_name)
    with ExitStack() as stack:
        ledger = Ledger(session, redactor(config), listener)
        stack.callback(ledger.close)
        if not ledger.is_empty:
            raise UsageError(f"Study {session.name} exists. Add --resume, or choose another --run-name.")
        try:
            study = await _found(settings, session, ledger, base, stack)
            if keep:
                await _ready(study)
        except (UsageError, LabError):
            stack.close()
            remove_tree(session.path)
            raise
        try:
            yield study
        finally:
            if not keep:
                stack.close()
                remove_tree(study.lab.work)
                remove_tree(session.path)


@asynccontextmanager
async def reopen(
    session: Session, settings: Settings | None = None, listener: Listener | None = None
) -> AsyncIterator[Study]:
    """A stored study, by default with the settings that it had."""
    with ExitStack() as stack:
        settings = settings or resuming.stored_settings(session.load())
        config = settings.config
        ledger = Ledger(session, redactor(config), listener)
        stack.callback(ledger.close)
        started, repo = ledger.tree.started, session.repo
        resuming.check_unchanged(ledger.tree, config)
        kill_marked(STUDY_MARK, started.id)
        lab = Lab(config, repo, session, started.id, started.base, started.private_files)
        stack.callback(lab.close)
        resuming.check_scripts(lab)
        invocation = settings.invocation and settings.invocation.without_secrets()
        study = Study(lab, ledger)
        ledger.add(ev.Resumed(config=config.without_secrets(), invocation=invocation, sealed=lab.sandbox.sealed))
        await _ready(study)
        yield study


def _new_session(repo: Path, name: str | None) -> Session:
    preflight.ignore_contents(repo / SESSIONS)
    if name:
        preflight.check_run_name(name)
        (repo / SESSIONS / name).mkdir(exist_ok=True)
        return Session(repo / SESSIONS / name)
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    with repository_lock(repo, "names"):
        folders = (repo / SESSIONS / (f"{stamp}-{number}" if number > 1 else stamp) for number in count(1))
        (folder := next(folder for folder in folders if not folder.exists())).mkdir()
    return Session(folder)


async def _found(settings: Settings, session: Session, ledger: Ledger, base: str, stack: ExitStack) -> Study:
    config, repo, study_id = settings.config, settings.repo, uuid.uuid4().hex
    branches = f"{config.git.branch_prefix}/{session.name}"
    trunk = config.git.trunk_branch or f"{branches}/trunk"
    preflight.check_branches_are_free(Git(repo), trunk, branches)
    said = await _prepare_inputs(settings, session)
    elsewhere = settings.invocation and settings.invocation.config_file
    private_files = settings.private_files + ([str(elsewhere)] if elsewhere and repo not in elsewhere.parents else [])
    lab = Lab(config, repo, session, study_id, base, private_files)
    stack.callback(lab.close)
    _check_held_out_exists(lab)
    ledger.add(
        ev.Started(
            id=study_id,
            run=session.name,
            repo=str(repo),
            base=base,
            trunk=trunk,
            code=await Experiments(lab).commit_scaffold(),
            sealed=lab.sandbox.sealed,
            config=config.without_secrets(),
            invocation=settings.invocation and settings.invocation.without_secrets(),
            private_files=private_files,
            lessons=earlier_lessons(session, config.task.goal) if config.coordinator.lessons else [],
        )
    )
    if lab.slots.share_gpus:
        said.append("There are fewer GPUs than slots, so slots share them. Lower coordinator.parallel to avoid that.")
    for text in [*settings.notices, *said]:
        ledger.note(text)
    return Study(lab, ledger)


def _check_held_out_exists(lab: Lab) -> None:
    """A misspelt path would leave the real file open to every agent."""
    task = lab.config.task
    for key, names in {"hidden": task.hidden, "labels": task.labels, "answers": task.answers}.items():
        for name in names:
            if not (task.example or lab.policy.finds(name) or is_within(name, lab.pipeline.outputs)):
                raise UsageError(f"task.{key}: {name} matches no file, so it would hide nothing. Mend or remove it.")


async def _prepare_inputs(settings: Settings, session: Session) -> list[str]:
    """Returns what the user's scripts printed."""
    config, repo = settings.config, settings.repo
    commands = {name: hooks.command_for(script, repo) for name, script in config.hooks.model_dump().items() if script}
    steps = {"on_workspace_setup": commands.get("on_workspace_setup"), "task.prepare": config.task.prepare}
    said: list[str] = []
    with repository_lock(repo, "prepare"):
        for name, command in steps.items():
            if command:
                await hooks.run_trusted(name, command, config, repo, session.path / f"{name}.log", {}, said.append)
    return said


async def _ready(study: Study) -> None:
    try:
        await _catch_up(study)
    except NeedsPerson as request:
        study.ledger.add(ev.Stopped(reason="needs_review", detail=str(request)))
        raise


async def _catch_up(study: Study) -> None:
    """Every step can be done again, so a study killed anywhere comes back to the same state."""
    tree, config = study.tree, study.config
    settings_text = study.lab.redact(to_yaml(config.without_secrets()))
    (study.session.path / "config.yaml").write_text(settings_text, encoding="utf-8")
    if not tree.cycles:
        await measure_baseline(study)
    elif config.task.eval.manual and not tree.running:
        await study.gate.settle_trunk()
    restore_refs(study)
    if config.git.dvc_stub and scaffold.add_stub(study.lab.git):
        study.ledger.note("Added an empty .dvc/, hidden from git, for `dvc exp show`. Undo: arbor clean --stub")
    for idea in resuming.new_ideas(tree, config.ideas, study.lab.redact):
        study.propose(Idea(ROOT, idea), by_user=True)
    for node in [node for node in tree.running.values() if node.phase == "promote"]:
        await study.decide(node)


async def measure_baseline(study: Study) -> None:
    tree, task, root = study.tree, study.config.task, study.tree.root
    assert root.code
    is_new = not root.commit
    try:
        if is_new:
            take = len([run for run in root.measurements if run.score is None])
            run = await study.measurer.measure(root, root.code, "dev", study.config.seed, take=take)
            if run.score is None:
                raise LabError(f"on dev, {run.error}")
            direction = task.metric.direction
            if task.metric.lower_is_better_key in run.metrics:
                direction = "minimize" if run.metrics[str(task.metric.lower_is_better_key)] else "maximize"
            folder = study.session.eval_dir(run.key)
            commit = study.experiments.commit_result(root.code, folder, ROOT, "Measure the baseline")
            study.ledger.add(ev.Baselined(commit=commit, dev=run.score, direction=direction))
        await study.gate.settle_trunk()
    except LabError as error:
        raise UsageError(f"The baseline has no score, so nothing was spent: {error}{_hint(str(error))}") from None
    if is_new:
        preflight.check_guards(task, tree.root.measurements)
        _check_experiment_time(study)
        if not task.eval.manual:
            study.ledger.note(study.gate.cost())


def _check_experiment_time(study: Study) -> None:
    allowed, seconds = study.config.coordinator.experiment_time, study.tree.root.runs("dev")[0].seconds
    if allowed and seconds > allowed / 2:
        raise UsageError(
            f"The baseline took {seconds:.0f} s on dev, over half of an experiment's {allowed:g} s. "
            "Raise coordinator.experiment_time."
        )


def _hint(error: str) -> str:
    if "Read-only file system" in error:
        return (
            "\nEvaluations can't write to ignored inputs, protected files or outside the repository. "
            "Unless task.data is set, every ignored file counts as an input: delete an output that your own run "
            "left, or list the real inputs in task.data. A folder elsewhere goes in sandbox.writable."
        )
    if "No such file" in error or "not found" in error or "Permission denied" in error:
        return "\nEvaluations see committed files and task.data. Only test and final runs see task.hidden."
    return ""


def restore_refs(study: Study) -> None:
    """The journal knows every branch and experiment, should someone remove one."""
    tree, git = study.tree, study.lab.git
    wanted = {ref: commit for node in tree.nodes.values() for ref, commit in study.refs(node).items()}
    wanted[f"refs/heads/{tree.started.trunk}"] = tree.trunk.commit
    present = git.refs("refs/exps", "refs/heads")
    if missing := {ref: commit for ref, commit in wanted.items() if ref not in present}:
        git.set_refs(missing)


async def conclude(study: Study, reason: StopReason, detail: str = "") -> None:
    """Stops the study. Unless it is to be resumed, it settles what was under way and scores the final split."""
    lab, tree = study.lab, study.tree
    if reason not in _UNFINISHED:
        for node in sorted(tree.running.values(), key=lambda node: node.phase != "promote"):
            if node.phase == "promote":
                await study.decide(node)
            else:
                await study.abandon(node, f"the study ended ({reason}) before it could {node.phase}")
        if reason != "aborted":
            await _confirm(study)
    restore_refs(study)
    if reason not in _UNFINISHED:
        await _finalize(study)
        if lab.cluster:
            lab.cluster.cancel_all()
        if study.config.task.eval.manual:
            lab.git.set_refs({f"refs/heads/{manual.branch(tree)}": None})
        forget_worktrees(lab.git_dir, lab.work)
        for folder in ("nodes", "evals", "trunk", "scratch"):
            remove_tree(lab.work / folder)
    study.ledger.add(ev.Stopped(reason=reason, detail=detail))


async def _confirm(study: Study) -> None:
    try:
        async with asyncio.timeout(study.budget.seconds_left):
            await study.gate.confirm()
    except TimeoutError:
        study.ledger.note("No time was left to score the final split. Resume with a larger budget.time.")
    except LabError as error:
        study.ledger.note(f"The final split has no score: {error}")


async def _finalize(study: Study) -> None:
    config, repo, note = study.config, study.lab.repo, study.ledger.note
    if not (hook := config.hooks.on_finalize):
        return
    env = {"ARBOR_TRUNK": study.tree.started.trunk, "ARBOR_SESSION": str(study.session.path)}
    try:
        log = study.session.path / "on_finalize.log"
        await hooks.run_trusted("on_finalize", hooks.command_for(hook, repo), config, repo, log, env, note)
    except UsageError as error:
        note(str(error))
