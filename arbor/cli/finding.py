"""Finds the study that a command is about. One that runs on a host is brought up to date first."""

import time
from pathlib import Path

from arbor.cli.ask import warn
from arbor.errors import ArborError, UsageError
from arbor.text import local_time
from arbor.tree import Session, find_session, whereabouts
from arbor.tree.session import session_folders
from arbor.tree.whereabouts import Stay, Whereabouts

_LONGEST_WAIT = 30  # seconds, after which a command goes on with the copy as it is
_POLL_SECONDS = 0.1


def find_study(cwd: Path, run: str | None = None) -> Session:
    """Return a study by its name or path, and by default the latest."""
    _hear_from_unstarted(cwd, run)
    session = find_session(cwd, run)
    bring_up_to_date(session)
    _check_has_started(session)
    return session


def bring_up_to_date(session: Session) -> None:
    """Wait for news from the study's host, if it has one, and say what is amiss there."""
    if not (session.path / whereabouts.FILE).exists():
        return
    where = _wait_for_news(session)
    if session.has_started:
        warn(*notices(session, where))


def _hear_from_unstarted(cwd: Path, run: str | None) -> None:
    """Ask after a study that was sent off, and of which no journal has come home."""
    for folder in session_folders(cwd.resolve(), holding=whereabouts.FILE):
        session = Session(folder)
        if run in (None, session.name) and not session.has_started:
            bring_up_to_date(session)
            _check_has_started(session)


def _check_has_started(session: Session) -> None:
    stay = Whereabouts.of(session.path).current
    if session.has_started or not stay:
        return
    if stay.is_over:
        raise refusal(session, stay)
    advice = "Try again in a while, or name another study."
    if stay.problem:
        advice = f"{stay.problem}. If it is gone for good, remove {session.path}"
    raise ArborError(f"Study {session.name} is being set up on {stay.host}. {advice}")


def refusal(session: Session, stay: Stay) -> ArborError:
    """Return why a study never began on its host, and remove what little home has of it."""
    from arbor.lab import remove_tree

    remove_tree(session.path)
    return UsageError(f"Study {session.name} did not start. {stay.error}")


def _wait_for_news(session: Session) -> Whereabouts:
    where = Whereabouts.of(session.path)
    if not (where.open_stay or where.unheard):
        return where

    from arbor.hosts.logbook import ensure_courier

    asked_at = time.time()
    is_new_courier = ensure_courier(session, renews=True)
    deadline = time.monotonic() + _LONGEST_WAIT
    while stay := where.open_stay:
        if time.monotonic() > deadline:
            warn(f"This copy of study {session.name} is behind, and more is on its way.")
            break
        is_fresh = stay.tried_at > asked_at
        if stay.problem and (is_fresh or not is_new_courier):
            break
        if is_fresh and not stay.is_closing:
            break
        time.sleep(_POLL_SECONDS)
        where = Whereabouts.of(session.path)
    return where


def notices(session: Session, where: Whereabouts) -> list[str]:
    """Return what the study's journal can't tell: what is unknown, and what else has run."""
    lines = list(where.notices)
    for stay in where.unheard:
        if time.time() < stay.may_run_until:
            lines.append(
                f"{stay.host} could not be reached when study {session.name} went on elsewhere, so "
                "a second copy may be running and spending there. Arbor stops it when it answers."
            )
    current = where.current
    if not current:
        return lines
    if current.is_over:
        lines += [current.error] if current.error else []
        lines += current.describe_too_late()
        return lines + [f"{why} It stays as it is." for why in current.refs_in_the_way]
    if current.problem:
        lines.append(
            f"{current.problem}. Study {session.name} may still be running there. This copy is "
            f"from {local_time(current.heard_at)}, and commands wait until it answers."
        )
    return lines
