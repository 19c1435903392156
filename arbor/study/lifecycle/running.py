"""Runs a study unattended, from its start or its resume to a stated stop."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from arbor.agents import team
from arbor.config import Config, Settings
from arbor.config.subfolder import relative_to_repository
from arbor.lab import preflight
from arbor.study.coordinator import Coordinator
from arbor.study.lifecycle.announcing import announce_terms
from arbor.study.lifecycle.opening import reopen, start
from arbor.study.strategy import Strategy
from arbor.study.study import Study
from arbor.tree import Listener, Session
from arbor.tree.memory import Origin

# Runs the study's work with a view around it.
Watcher = Callable[[Study, Awaitable[None]], Awaitable[None]]


async def run(
    settings: Settings,
    run_name: str | None = None,
    resume: Session | None = None,
    listener: Listener | None = None,
    watcher: Watcher | None = None,
    origin: Origin | None = None,
) -> Session:
    """Run a study to its end. Cancelling this interrupts the study.

    A failure after the baseline is the study's reason for stopping, and no exception.
    """
    if not resume:
        preflight.install_example(settings.config.task, settings.repo)
        settings = relative_to_repository(settings)
        preflight.check_repository(settings.repo, settings.config)
    settings = team.resolve(settings)
    warnings = team.check(settings.config, settings.repo / settings.config.task.folder)
    settings = replace(settings, notices=[*settings.notices, *warnings])

    if resume:
        opening = reopen(resume, settings, "arbor", listener)
    else:
        opening = start(settings, "arbor", run_name, listener, origin)
    async with opening as study:
        if not study.tree.cycles:
            announce_terms(study)
        if watcher:
            await watcher(study, _drive(study))
        else:
            await _drive(study)
        return study.session


async def _drive(study: Study) -> None:
    config = _with_direction(study.config, study.tree.direction)
    folder = study.session.repo / config.task.folder
    try:
        strategy = Strategy(study, team.make_strategist(config, folder))
        reason, detail = await Coordinator(study, strategy, team.Executors(config, folder)).run()
        await study.close(reason, detail)
    except asyncio.CancelledError as error:
        await study.stop_for(error)
        raise
    except Exception as error:
        await study.stop_for(error)
        if not study.tree.stopped:  # otherwise the journal's last event has the cause
            raise


def _with_direction(config: Config, direction: str) -> Config:
    """Return the config with the direction that the baseline's run reported."""
    metric = config.task.metric.model_copy(update={"direction": direction})
    task = config.task.model_copy(update={"metric": metric})
    return config.model_copy(update={"task": task})
