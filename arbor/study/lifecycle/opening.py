"""Starts a study, or takes up a stored one."""

import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from datetime import datetime
from functools import partial
from pathlib import Path

from arbor.config import Settings
from arbor.config.effects import Driver
from arbor.errors import LabError, UsageError
from arbor.lab import Git, keeping_ref, preflight, remove_tree, repository_lock
from arbor.lab.checkouts.selftest import check_seal
from arbor.lab.compute.processes import STUDY_MARK, in_thread, kill_marked
from arbor.lab.lab import Lab
from arbor.lab.repo.editable import check_editable
from arbor.lab.sandbox import trackers
from arbor.lab.sandbox.choice import check_model_may_write_code
from arbor.measure import audits, preparation
from arbor.measure.baseline import Baseline
from arbor.measure.file_guesses import describe_new_files
from arbor.measure.first_runs import LEAN
from arbor.measure.rehearsal import Rehearsal
from arbor.secrets import Secrets
from arbor.study.assembly import assemble, open_lab
from arbor.study.lifecycle import resuming
from arbor.study.lifecycle.readying import Readying
from arbor.study.lifecycle.refs import keep_commits
from arbor.study.memory.inheriting import check_respects_protection
from arbor.study.steps.reviewing import Reviewer
from arbor.study.study import Study
from arbor.tree import SESSIONS, Ledger, Listener, Session, events as ev
from arbor.tree.memory import Origin


@asynccontextmanager
async def start(
    settings: Settings,
    driver: Driver,
    name: str | None = None,
    listener: Listener | None = None,
    origin: Origin | None = None,
) -> AsyncIterator[Study]:
    """Lend a new study, with its baseline measured. One that is refused leaves nothing behind.

    `origin` is what it inherits from the study that it goes on from.
    """
    settings, base = preparation.locate(settings)
    if driver == "agent":
        check_model_may_write_code(settings.config)
    session = _new_session(settings.repo, name)
    with ExitStack() as resources:
        ledger = Ledger(session, Secrets.of(settings.config, session.repo), listener)
        resources.enter_context(closing(ledger))
        if ledger.length:
            raise UsageError(
                f"Study {session.name} exists. Add --resume, or choose another --run-name."
            )
        # These run only if the study is refused, and after the lab has closed.
        traces = resources.enter_context(ExitStack())
        traces.callback(remove_tree, session.path)
        try:
            study = await _begin(settings, base, origin, driver, ledger, resources, traces)
        except BaseException as error:
            if not isinstance(error, UsageError | LabError):  # it can be resumed
                traces.pop_all()
            raise
        traces.pop_all()
        yield study


async def _begin(
    settings: Settings,
    base: str,
    origin: Origin | None,
    driver: Driver,
    ledger: Ledger,
    resources: ExitStack,
    traces: ExitStack,
) -> Study:
    config = settings.config
    session = ledger.session
    git = Git(session.repo)
    branches = f"{config.git.branch_prefix}/{session.name}"
    trunk = config.git.trunk_branch or f"{branches}/trunk"
    preflight.check_branches_are_free(git, trunk, branches)
    printed = await preparation.prepare_inputs(settings, session.path)

    id = uuid.uuid4().hex
    lab = Lab(
        config, session.repo, base, settings.private_files, session.path, id, session.run_files
    )
    resources.enter_context(closing(lab))
    traces.callback(remove_tree, lab.work.path)
    traces.callback(_remove_refs, git, keeping_ref(session.name))
    ledger.keep = partial(keep_commits, git, session.name)
    ledger.redact = lab.seal.secrets  # task.prepare may have written a .env
    preparation.check_outputs(lab.project)
    preparation.check_held_out_exists(lab.project)
    await in_thread(check_seal, lab.project, lab.seal, session.path, lab.work.path)

    sharing = LEAN
    start_commit = base
    if origin:
        check_respects_protection(lab.project, origin)
        found = {"hidden": origin.sharing.hidden, "labels": origin.sharing.labels}
        sharing = LEAN.model_copy(update=found)
        if origin.changes:
            start_commit = origin.changes[-1].commit
    ledger.add(
        ev.Started(
            id=id,
            run=session.name,
            repo=str(session.repo),
            base=base,
            trunk=trunk,
            code=await lab.commits.baseline(lab.seal.secrets, start_commit),
            sealed=lab.seal.sandbox.sealed,
            config=config.without_secrets(),
            invocation=_typed(settings),
            private_files=settings.private_files,
            origin=origin,
            protected=lab.project.protection.guessed,
        )
    )
    ledger.add(ev.Shared(sharing=sharing))
    lab.project.inputs.share(sharing)
    if audit := audits.recall(lab.project):
        ledger.add(audit)

    notices = settings.notices_for(driver) + lab.seal.sandbox.limits(config.sandbox.network)
    notices += trackers.notices(config)
    notices += printed + preflight.repository_notices(git)
    if lab.machines.slots.share_gpus:
        notices.append(
            "There are fewer GPUs than slots, so slots share them. "
            "Lower coordinator.parallel to avoid that."
        )
    for notice in notices:
        ledger.note(notice)
    for notice in check_editable(lab.project):
        ledger.note(notice)
    return await _ready_study(lab, ledger, driver)


@asynccontextmanager
async def reopen(
    session: Session, settings: Settings, driver: Driver, listener: Listener | None = None
) -> AsyncIterator[Study]:
    """Lend a stored study, ready to go on from where it stopped."""
    config = settings.config
    with ExitStack() as resources:
        ledger = Ledger(session, Secrets.of(config, session.repo), listener)
        resources.enter_context(closing(ledger))
        tree = ledger.tree
        resuming.check_is_ours(tree)
        resuming.check_unchanged(tree, config, ledger.redact)
        kill_marked(STUDY_MARK, tree.started.id)

        lab = resources.enter_context(closing(open_lab(config, session, tree)))
        resuming.check_scripts(lab.project, session.name)
        if driver == "agent":
            check_model_may_write_code(config)
        await in_thread(check_seal, lab.project, lab.seal, session.path, lab.work.path)
        if tree.repo != tree.started.repo:  # it has moved, and left any absolute path behind
            preparation.check_held_out_exists(lab.project)
        ledger.keep = partial(keep_commits, lab.project.git, session.name)

        _record_resume(ledger, settings, driver, lab.seal.sandbox.sealed)
        if notice := describe_new_files(lab.project):
            ledger.note(notice)
        yield await _ready_study(lab, ledger, driver)


def _record_resume(ledger: Ledger, settings: Settings, driver: Driver, sealed: bool) -> None:
    was_paused = ledger.tree.paused and not ledger.tree.stopped
    question = ledger.tree.question
    config = settings.config.without_secrets()
    ledger.add(ev.Resumed(config=config, invocation=_typed(settings), sealed=sealed))
    if driver == "agent":
        # A resume lifts a pause and drops a question, but to the user this is one run going on.
        if was_paused:
            ledger.add(ev.Paused(paused=True))
        if question:
            ledger.add(question)
    if driver == "arbor":
        for notice in settings.notices_for(driver):
            ledger.note(notice)


async def _ready_study(lab: Lab, ledger: Ledger, driver: Driver) -> Study:
    study = assemble(lab, ledger)
    if driver == "arbor" and lab.config.reviews:
        study.merging.review = Reviewer(lab.config, study.tree, study.access, study.budget).review
    baseline = Baseline(lab.config, lab.project, lab.seal, study.measurer)
    rehearsal = Rehearsal(
        lab.config,
        lab.project,
        lab.seal,
        lab.worktrees,
        lab.commits,
        lab.experiments,
        study.measurer,
    )
    stage_cache = lab.work.path / "stages"
    await Readying(study, lab.project, lab.commits, baseline, rehearsal, stage_cache).run()
    return study


def _typed(settings: Settings) -> dict[str, object] | None:
    """Return what the user typed, as the journal stores it."""
    return settings.invocation.without_secrets() if settings.invocation else None


def _remove_refs(git: Git, prefix: str) -> None:
    git.set_refs(dict.fromkeys(git.refs(prefix)))


def _new_session(repo: Path, name: str | None) -> Session:
    sessions = repo / SESSIONS
    preflight.ignore_contents(sessions)
    if name:
        preflight.check_run_name(name)
        (sessions / name).mkdir(exist_ok=True)
        return Session(sessions / name)

    stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    with repository_lock(repo, "names"):
        folder = sessions / stamp
        number = 1
        while folder.exists():
            number += 1
            folder = sessions / f"{stamp}-{number}"
        folder.mkdir()
    return Session(folder)
