"""Runs a study unattended, from its start or its resume to a stated stop."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from contextlib import suppress

from arbor.agents.executors.params_file import check_space
from arbor.agents.team import make_executor, make_strategist
from arbor.config.settings import Settings
from arbor.errors import ArborError, NeedsPerson
from arbor.lab.repo import preflight
from arbor.study import team
from arbor.study.coordinator import Coordinator
from arbor.study.lifecycle import opening
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree.ledger import Listener
from arbor.tree.records import StopReason
from arbor.tree.session import Session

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
        preflight.check_repository(settings.repo, settings.config)
    settings = team.resolve(settings)
    team.check(settings.config)
    if settings.config.strategist.kind == "search":
        check_space(settings.config, settings.repo)
    opened = opening.reopen(resume, settings, listener) if resume else opening.start(settings, run_name, listener)
    async with opened as study:
        await (watcher(study, _drive(study)) if watcher else _drive(study))
        return study.session


async def _drive(study: Study) -> None:
    config, repo = study.config, study.lab.repo
    metric = config.task.metric.model_copy(update={"direction": study.tree.direction})
    config = config.model_copy(update={"task": config.task.model_copy(update={"metric": metric})})
    has_executor = config.executor.kind != "llm" or config.llm.model or config.llm.executor_model
    try:
        executor = make_executor(config, repo) if has_executor else None
        await opening.conclude(study, *await Coordinator(study, make_strategist(config, repo), executor).run())
    except asyncio.CancelledError:
        _stop(study, "interrupted", "")
        raise
    except NeedsPerson as request:
        _stop(study, "needs_review", str(request))
    except ArborError as error:
        _stop(study, "error", str(error))
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = f"The disk is full ({error}). Free some space." if is_full else str(error)
        _stop(study, "error", cause)
        raise ArborError(f"{cause} Then go on with: arbor run --resume --run-name {study.tree.run}") from None


def _stop(study: Study, reason: StopReason, detail: str) -> None:
    with suppress(OSError):  # with no room for this line, a resume still finds all that came before
        study.ledger.add(ev.Stopped(reason=reason, detail=detail))
