"""Runs a study unattended, from its start or its resume to a stated stop."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from arbor.agents import team
from arbor.config import Settings
from arbor.config.subfolder import from_the_top
from arbor.lab import preflight
from arbor.study.coordinator import Coordinator
from arbor.study.lifecycle.opening import reopen, start
from arbor.study.steps.reviewing import review
from arbor.study.strategy import Strategy
from arbor.study.study import Study
from arbor.tree import Listener, Session

# Runs the study's work with a view around it.
Watcher = Callable[[Study, Awaitable[None]], Awaitable[None]]


async def run(
    settings: Settings,
    run_name: str | None = None,
    resume: Session | None = None,
    listener: Listener | None = None,
    watcher: Watcher | None = None,
) -> Session:
    """Cancelling it interrupts the study. A failure after the baselines is a stop reason, not an exception."""
    if not resume:
        preflight.install_example(settings.config.task, settings.repo)
        settings = from_the_top(settings)
        preflight.check_repository(settings.repo, settings.config)
    settings = team.resolve(settings)
    warnings = team.check(settings.config, settings.repo / settings.config.task.folder)
    settings = replace(settings, notices=[*settings.notices, *warnings])
    opened = (
        reopen(resume, settings, "arbor", listener)
        if resume
        else start(settings, "arbor", run_name, listener)
    )
    async with opened as study:
        await (watcher(study, _drive(study)) if watcher else _drive(study))
        return study.session


async def _drive(study: Study) -> None:
    config, repo = study.config, study.lab.repo / study.config.task.folder
    metric = config.task.metric.model_copy(update={"direction": study.tree.direction})
    config = config.model_copy(update={"task": config.task.model_copy(update={"metric": metric})})
    study.merging.review = partial(review, study) if config.reviews else None
    try:
        strategy = Strategy(study, team.make_strategist(config, repo))
        await study.close(*await Coordinator(study, strategy, team.Executors(config, repo)).run())
    except (Exception, asyncio.CancelledError) as error:
        await study.stop_for(error)
        if not (
            isinstance(error, Exception) and study.tree.stopped
        ):  # else the study's last words have the cause
            raise
