"""Starts a study, or takes up a stored one."""

import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import get_args

from arbor.agents.roles import Idea
from arbor.config import Settings
from arbor.config.effects import Driver
from arbor.config.loading.files import to_yaml
from arbor.config.subfolder import from_the_top
from arbor.errors import LabError, UsageError
from arbor.lab import (
    Git,
    Lab,
    choose_sandbox,
    keeping_ref,
    preflight,
    remove_tree,
    repository_lock,
    scaffold,
)
from arbor.lab.compute.processes import STUDY_MARK, in_thread, kill_marked
from arbor.lab.repo.editable import check_editable
from arbor.lab.repo.paths import is_within
from arbor.lab.sandbox.choice import check_model_may_write_code
from arbor.lab.sandbox.selftest import check_seal
from arbor.secrets import Secrets
from arbor.study.lifecycle import audits, hooks, resuming
from arbor.study.lifecycle.baseline import measure_baseline
from arbor.study.lifecycle.closing import restore_refs
from arbor.study.lifecycle.first_runs import LEAN
from arbor.study.lifecycle.lessons import earlier_lessons
from arbor.study.study import Study
from arbor.tree import ROOT, SESSIONS, Ledger, Listener, Session, Split, events as ev
from arbor.tree.session import PASSING

_REMAKE = "The benchmark's data is not in git: arbor-bench/README.md says how to make it."
_TRIAL = f"{PASSING}trial-"


@asynccontextmanager
async def start(
    settings: Settings,
    driver: Driver,
    name: str | None = None,
    listener: Listener | None = None,
    *,
    keep: bool = True,
) -> AsyncIterator[Study]:
    """A new study. One that is kept has its baselines measured. Any other, or one that is refused, leaves nothing."""
    preflight.install_example(settings.config.task, settings.repo)
    settings = from_the_top(settings)
    config, repo = settings.config, settings.repo
    base = settings.base or preflight.check_repository(repo, config)
    if not (config.task.eval.dev or config.task.eval.manual):
        raise UsageError(
            "No evaluation is set. Run `arbor`, `arbor bench` or `arbor init`; `arbor tasks` lists examples."
        )
    choose_sandbox(config)  # a refusal comes before task.prepare has run
    if keep and driver == "agent":
        check_model_may_write_code(config)
    if not keep:
        _clear_trials(repo)
    session = _new_session(repo, name, "" if keep else _TRIAL)
    with ExitStack() as stack:
        ledger = stack.enter_context(
            closing(Ledger(session, Secrets.of(config, session.repo), listener))
        )
        if ledger.length:
            raise UsageError(
                f"Study {session.name} exists. Add --resume, or choose another --run-name."
            )
        stack.enter_context(traces := ExitStack())
        traces.callback(remove_tree, session.path)
        try:
            study = await _found(settings, driver, ledger, base, stack)
            for notice in check_editable(study.lab) if keep else []:
                ledger.note(notice)
            kept = keeping_ref(session.name)
            traces.callback(lambda: study.lab.git.set_refs(dict.fromkeys(study.lab.git.refs(kept))))
            traces.callback(remove_tree, study.lab.work)
            if keep:
                await _ready(study)
        except (UsageError, LabError):
            keep = False
            raise
        finally:
            if keep:
                traces.pop_all()
        yield study


@asynccontextmanager
async def reopen(
    session: Session, settings: Settings, driver: Driver, listener: Listener | None = None
) -> AsyncIterator[Study]:
    config = settings.config
    with ExitStack() as stack:
        ledger = stack.enter_context(
            closing(Ledger(session, Secrets.of(config, session.repo), listener))
        )
        tree, started = ledger.tree, ledger.tree.started
        resuming.check_is_ours(tree)
        resuming.check_unchanged(tree, config, ledger.redact)
        kill_marked(STUDY_MARK, started.id)
        lab = stack.enter_context(
            closing(Lab(config, session, started.id, started.base, started.private_files))
        )
        lab.inputs.share(tree.sharing)
        resuming.check_scripts(lab)
        if driver == "agent":
            check_model_may_write_code(config)
        await in_thread(check_seal, lab)
        if tree.repo != started.repo:  # it has moved, and an absolute path would have stayed behind
            _check_held_out_exists(lab)
        ledger.keep = lab.experiments.keep
        invocation = settings.invocation and settings.invocation.without_secrets()
        study, paused, question = (
            Study(lab, ledger),
            tree.paused and not tree.stopped,
            tree.question,
        )
        ledger.add(
            ev.Resumed(
                config=config.without_secrets(), invocation=invocation, sealed=lab.sandbox.sealed
            )
        )
        if (
            driver == "agent"
        ):  # a resume lifts a pause and drops a question, but to the user this is one run going on
            for event in filter(None, [ev.Paused(paused=True) if paused else None, question]):
                ledger.add(event)
        for notice in settings.notices_for(driver) if driver == "arbor" else []:
            ledger.note(notice)
        await _ready(study)
        yield study


def _clear_trials(repo: Path) -> None:
    """Those of a process that was killed."""
    for session in map(Session, (repo / SESSIONS).glob(f"{_TRIAL}*")):
        if session.has_started and not session.is_live():
            kill_marked(STUDY_MARK, session.load().started.id)
            Git(repo).set_refs(dict.fromkeys(Git(repo).refs(keeping_ref(session.name))))
            remove_tree(session.path)


def _new_session(repo: Path, name: str | None, prefix: str) -> Session:
    preflight.ignore_contents(repo / SESSIONS)
    if name:
        preflight.check_run_name(name)
        (repo / SESSIONS / name).mkdir(exist_ok=True)
        return Session(repo / SESSIONS / name)
    stamp = f"{prefix}{datetime.now():%Y%m%d-%H%M%S}"
    with repository_lock(repo, "names"):
        folders = (
            repo / SESSIONS / (f"{stamp}-{number}" if number > 1 else stamp) for number in count(1)
        )
        (folder := next(folder for folder in folders if not folder.exists())).mkdir()
    return Session(folder)


async def _found(
    settings: Settings, driver: Driver, ledger: Ledger, base: str, stack: ExitStack
) -> Study:
    config, repo, session, study_id = (
        settings.config,
        settings.repo,
        ledger.session,
        uuid.uuid4().hex,
    )
    branches = f"{config.git.branch_prefix}/{session.name}"
    trunk = config.git.trunk_branch or f"{branches}/trunk"
    preflight.check_branches_are_free(Git(repo), trunk, branches)
    said = await _prepare_inputs(settings, session)
    elsewhere = settings.invocation and settings.invocation.config_file
    private_files = settings.private_files + (
        [str(elsewhere)] if elsewhere and repo not in elsewhere.parents else []
    )
    lab = stack.enter_context(closing(Lab(config, session, study_id, base, private_files)))
    ledger.keep, ledger.redact = (
        lab.experiments.keep,
        lab.redact,
    )  # task.prepare may have written a .env
    earlier = earlier_lessons(session, config.task.goal) if config.coordinator.lessons else {}
    _check_outputs(lab)
    _check_held_out_exists(lab)
    await in_thread(check_seal, lab)
    said += preflight.repository_notices(lab.git)
    ledger.add(
        ev.Started(
            id=study_id,
            run=session.name,
            repo=str(repo),
            base=base,
            trunk=trunk,
            code=await lab.experiments.commit_scaffold(),
            sealed=lab.sandbox.sealed,
            config=config.without_secrets(),
            invocation=settings.invocation and settings.invocation.without_secrets(),
            private_files=private_files,
            lessons=list(
                dict.fromkeys(lesson for lessons in earlier.values() for lesson in lessons)
            ),
            earlier=list(earlier),
        )
    )
    ledger.add(ev.Shared(sharing=LEAN))
    lab.inputs.share(LEAN)
    if audited := audits.recall(lab):
        ledger.add(audited)
    if lab.slots.share_gpus:
        said.append(
            "There are fewer GPUs than slots, so slots share them. Lower coordinator.parallel to avoid that."
        )
    for text in [*settings.notices_for(driver), *lab.sandbox.limits(config.sandbox.network), *said]:
        ledger.note(text)
    return Study(lab, ledger)


def _check_outputs(lab: Lab) -> None:
    """An output that covers a file of the scorer's would put the candidate's in its place."""
    task, policy = lab.config.task, lab.policy
    scorers = [
        *lab.protection.guarded,
        *lab.protection.dvcs_files,
        *policy.masked(),
        *lab.protection.scripts,
    ]
    for name in {name for split in get_args(Split) for name in task.outputs(split)}:
        if any(is_within(path, [name]) or is_within(name, [path]) for path in scorers):
            raise UsageError(
                f"task.eval.outputs: {name} covers protected or held-out files. Name only what is made."
            )


def _check_held_out_exists(lab: Lab) -> None:
    """A misspelt path would leave the real file open to every agent."""
    task = lab.config.task
    for key, names in {
        "hidden": task.hidden,
        "labels": task.labels,
        "answers": task.answers,
    }.items():
        for name in names:
            if not (
                task.example or lab.policy.finds(name) or is_within(name, lab.pipeline.outputs)
            ):
                cure = _REMAKE if "arbor-bench/" in name else "Mend it."
                problem = f"matches no file, so it would hide nothing. {cure}"
                raise UsageError(
                    f"task.{key}: {name} {problem}", public=f"An entry of task.{key} {problem}"
                )


async def _prepare_inputs(settings: Settings, session: Session) -> list[str]:
    """Returns what the user's scripts printed."""
    config, repo = settings.config, settings.repo
    commands = {
        name: hooks.command_for(script, repo / config.task.folder)
        for name, script in config.hooks.model_dump().items()
        if script
    }
    steps = {
        "on_workspace_setup": commands.get("on_workspace_setup"),
        "task.prepare": config.task.prepare,
    }
    said: list[str] = []
    with repository_lock(repo, "prepare"):
        for name, command in steps.items():
            if command:
                await hooks.run_trusted(name, command, config, session, {}, said.append)
    return said


async def _ready(study: Study) -> None:
    """Every step can be done again, so a study killed anywhere comes back to the same state."""
    tree, config, lab = study.tree, study.config, study.lab
    try:
        (study.session.path / "config.yaml").write_text(
            to_yaml(tree.stored_config), encoding="utf-8"
        )
        await study.gate.retake_lost_runs()
        if not tree.cycles:
            await measure_baseline(study)
        elif config.task.eval.manual and not tree.running:
            await study.gate.settle_tip()
        restore_refs(lab.git, tree)
        if config.git.dvc_stub and scaffold.add_stub(lab.git):
            study.ledger.note(
                "Added an empty .dvc/, hidden from git, for `dvc exp show`. Undo: arbor clean --stub"
            )
        for idea in resuming.new_ideas(tree, config.ideas, lab.redact):
            study.propose(Idea(ROOT, idea), by_user=True)
        study.steering.listen()
        await study.merging.promote_winner()
        await study.merging.settle_pile()
    except Exception as error:
        await study.stop_for(error)
        raise
