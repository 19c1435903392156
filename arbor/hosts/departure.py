"""Starts a study on a host, or moves a stored one: to a host, between two, or back home."""

import asyncio
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from arbor.config import Invocation, Settings
from arbor.errors import LabError
from arbor.hosts import fencing, sending
from arbor.hosts.connection import NotInstalled, connect, visit
from arbor.hosts.homecoming import Diverged, Homecoming, deliver_commands, update_refs
from arbor.hosts.installing import check_answers, ensure_installed
from arbor.hosts.logbook import OUTPUT, Logbook, taking_over
from arbor.hosts.machine import Machine
from arbor.hosts.order import Order
from arbor.hosts.release import Release
from arbor.hosts.ssh import Unreachable
from arbor.hosts.trip import Trip, check_name_is_free
from arbor.lab import Git, preflight, repository_lock
from arbor.measure.preparation import prepare_inputs
from arbor.tree import EDITING, SESSIONS, Ledger, Session, inbox
from arbor.tree.whereabouts import Stay, Whereabouts

T = TypeVar("T")
Say = Callable[[str], None]

_PROJECT_FILE = SESSIONS / ".name-on-hosts"
_PAUSES = (2, 5, 15, 30)  # seconds before each new try of a transfer that was cut


class Departure:
    """Each step can be done again, and until the last one the study is where it was."""

    def __init__(self, trip: Trip, say: Say, meter: sending.Meter) -> None:
        self._trip = trip
        self._session = trip.session
        self._say = say
        self._meter = meter
        self._release = Release.of_this_arbor()
        earlier = Whereabouts.of(trip.session.path).current
        self._project = earlier.project if earlier else _project_name(trip.session.repo)

    def run(self) -> None:
        """Start the study there, and a courier here."""
        trip = self._trip
        check_answers(trip.host)
        ensure_installed(trip.host, self._release, self._say)
        data = sending.digest_data(trip, self._meter)

        def send_project(machine: Machine) -> str:
            fencing.check_is_same_study(machine, trip.host, self._session)
            path = sending.send_project(machine, trip, data, self._meter)
            sending.send_earlier_studies(machine, self._project, trip)
            return path

        repo_there = Path(self._persist(send_project))
        self._session.path.mkdir(exist_ok=True)
        with _holding(self._session) as logbook:
            unheard = None
            if trip.is_resume:
                unheard = self._persist(lambda machine: self._send_study(machine, logbook))
            else:
                check_name_is_free(self._session)
            with self._connected() as machine:
                self._start(machine, logbook, repo_there, unheard)

    @contextmanager
    def _connected(self) -> Iterator[Machine]:
        with connect(self._trip.host, self._release.digest) as machine:
            machine.open(self._project, self._session.name)
            yield machine

    def _persist(self, step: Callable[[Machine], T]) -> T:
        """Do a step, and go on with it if the connection is cut."""
        for pause in _PAUSES:
            try:
                with self._connected() as machine:
                    return step(machine)
            except Unreachable as error:
                self._say(f"{error}. Trying again, from where it was cut.")
                time.sleep(pause)
        with self._connected() as machine:
            return step(machine)

    def _send_study(self, machine: Machine, logbook: Logbook) -> Stay | None:
        """End the study's last stay, and send it. Return that stay if it could not be reached."""
        host = self._trip.host
        where = logbook.where
        token = machine.process.status().token
        unheard = None
        if where.current and where.current.token == token:  # whatever it is called today
            _recall(machine, host, logbook)
        else:
            unheard = _leave(logbook)
            _put_unfinished_edits_away(self._session)
            if token or not fencing.is_behind(machine, self._session):
                fencing.retire(machine, host, logbook)
            where.unheard = [stay for stay in where.unheard if stay.token != token]
        sending.send_study(machine, self._trip, self._meter)
        for line in _withdraw_late_commands(logbook):
            self._say(line)
        machine.process.take_back_commands()
        deliver_commands(machine, self._session)
        return unheard

    def _start(self, machine: Machine, logbook: Logbook, repo: Path, unheard: Stay | None) -> None:
        trip = self._trip
        settings = self._settings_there(repo)
        name = self._session.name
        environments = trip.cargo.environments
        order = Order(settings, name, trip.is_resume, trip.variables, environments, trip.origin)
        stay = Stay(
            host=trip.host,
            project=self._project,
            version=self._release.digest,
            token=uuid.uuid4().hex[:12],
            is_first=not trip.is_resume,
            heard_at=time.time(),
        )
        # Written first, since a study that home doesn't know of could run unnoticed.
        (self._session.path / OUTPUT).unlink(missing_ok=True)
        _move(logbook, stay, unheard)
        with suppress(Unreachable):  # it may have started, and the courier finds out
            machine.process.start(stay.token, order.to_bytes())

    def _settings_there(self, repo: Path) -> Settings:
        settings = self._trip.settings
        # A resume reads the invocation's paths against the repository of the journal's first line.
        anchor = Path(self._session.reader().tree.started.repo) if self._trip.is_resume else repo
        invocation = settings.invocation
        if invocation:
            invocation = _moved(invocation, settings.repo, anchor)
        # The live page is served at home.
        ui = settings.config.ui.model_copy(update={"web_port": None})
        config = settings.config.model_copy(update={"ui": ui})
        return replace(settings, config=config, repo=repo, invocation=invocation)


def take_home(session: Session, settings: Settings) -> list[str]:
    """Make a study that was on a host an ordinary one here. Return what to tell the user."""
    with _holding(session) as logbook:
        unheard = _leave(logbook)
        _put_unfinished_edits_away(session)
        lines = update_refs(Git(session.repo), session.load())
        lines += asyncio.run(prepare_inputs(settings, session.path))
        lines += _withdraw_late_commands(logbook)
        _move(logbook, None, unheard)
    return lines


@contextmanager
def _holding(session: Session) -> Iterator[Logbook]:
    with taking_over(session) as logbook, closing(Ledger(session)):
        yield logbook


def _move(logbook: Logbook, stay: Stay | None, unheard: Stay | None) -> None:
    if unheard:
        logbook.where.unheard.append(unheard)
    logbook.where.current = stay
    logbook.save()


def _withdraw_late_commands(logbook: Logbook) -> list[str]:
    """Keep what was meant for the run that is being left from the next. Return what to say."""
    stay = logbook.where.open_stay
    if not stay:  # its courier has done so, and what came since is meant for the resume
        return []
    verbs = inbox.withdraw_controls(logbook.session)
    return stay.model_copy(update={"too_late": verbs}).describe_too_late()


def _leave(logbook: Logbook) -> Stay | None:
    """End the current stay, and fetch the last of it. Return it if it may still be running."""
    stay = logbook.where.current
    if not stay:
        return None
    try:
        with suppress(NotInstalled), visit(stay, logbook.session.name) as machine:
            _recall(machine, stay.host, logbook)
    except LabError:  # it can't be reached, or can't answer
        if not stay.is_over:
            time_allowed = logbook.session.load().config.budget.time
            return stay.model_copy(update={"may_run_until": time.time() + time_allowed})
    return None


def _recall(machine: Machine, host: str, logbook: Logbook) -> None:
    machine.process.interrupt()
    try:
        Homecoming(machine, logbook.session).fetch(is_running=False)
    except Diverged:
        fencing.retire(machine, host, logbook)


def _put_unfinished_edits_away(session: Session) -> None:
    """Move away the transcripts of nodes whose edits stay behind, so that they begin again."""
    for node in session.load().running.values():
        folder = session.node_dir(node.id)
        if node.phase in EDITING and folder.exists():
            earlier = session.path / "left-behind" / f"{node.id}-{uuid.uuid4().hex[:8]}"
            earlier.parent.mkdir(exist_ok=True)
            shutil.move(folder, earlier)


def _moved(invocation: Invocation, repo: Path, anchor: Path) -> Invocation:
    moved = {}
    for key in ("cwd", "config_file"):
        path = getattr(invocation, key)
        if path and path.is_relative_to(repo):
            moved[key] = anchor / path.relative_to(repo)
    return invocation.model_copy(update=moved)


def _project_name(repo: Path) -> str:
    """Return the name of this repository's folder on every host, which is made up once."""
    preflight.ignore_contents(repo / SESSIONS)
    with repository_lock(repo, "names"):
        path = repo / _PROJECT_FILE
        if not path.exists():
            words = re.findall(r"[A-Za-z0-9]+", repo.name[:40])
            path.write_text("-".join([*words, uuid.uuid4().hex[:8]]))
        return path.read_text().strip()
