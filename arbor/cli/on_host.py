"""`arbor run --on HOST`, and the resume of such a study: says what goes, asks, and follows it."""

import sys
import time
from contextlib import ExitStack, suppress

import typer

from arbor.cli import finding
from arbor.cli.ask import confirm, say, warn
from arbor.cli.launch import FAILED, INTERRUPTED, exit_code, launch
from arbor.cli.manifest import describe_trip
from arbor.cli.meters import show_progress
from arbor.config import Invocation, Settings
from arbor.errors import ArborError, UsageError
from arbor.hosts.departure import Departure, take_home
from arbor.hosts.logbook import OUTPUT, ensure_courier
from arbor.hosts.trip import Trip, plan_new_study, plan_resume, settings_to_resume
from arbor.text import local_time
from arbor.tree import Session
from arbor.tree.memory import Origin
from arbor.tree.whereabouts import Stay, Whereabouts
from arbor.views.data import Follower, closing, describe
from arbor.views.data.follow import POLL_SECONDS

_SECONDS_BETWEEN_CHECKS = 10  # that the courier is alive


def start_on_host(
    settings: Settings, host: str, name: str | None, origin: Origin | None, yes: bool, detach: bool
) -> None:
    """Send a new study off, follow it, and exit with its code."""
    trip = plan_new_study(settings, host, name, origin)
    say(describe_trip(trip))
    _ask(f"Send it to {host}?", yes)
    _depart_and_follow(trip, yes, detach)


def resume_on_host(session: Session, typed: Invocation, host: str, yes: bool, detach: bool) -> None:
    """Go on with a study on a host, which may be the one that it was last on."""
    where = Whereabouts.of(session.path)
    last_host = where.current.host if where.current else None
    stay = where.open_stay
    if stay and host == last_host:
        if stay.problem:
            raise ArborError(
                f"It is unknown whether study {session.name} still runs on {host}. Try again "
                "later. If that host is gone, go on with --on ANOTHER_HOST, or with --here."
            )
        if not (typed.overrides or typed.goal or typed.config_file):
            say(f"Study {session.name} is running on {host}.")
            _Following(session, yes).run(detach, port=None)
            return

    trip = plan_resume(session, typed, host)
    say(describe_trip(trip))
    if stay:
        say(_what_becomes_of(stay))
    if stay or host != last_host:
        _ask(f"Go on with it on {host}?", yes)
    _depart_and_follow(trip, yes, detach)


def resume_here(session: Session, typed: Invocation, yes: bool) -> None:
    """Take a study back from its host, and go on with it on this machine."""
    settings = settings_to_resume(session, typed)
    if stay := Whereabouts.of(session.path).open_stay:
        say(_what_becomes_of(stay))
        _ask("Go on with it here?", yes)
    for line in take_home(session, settings):
        say(line)
    launch(settings, yes=yes, resume=session)


def _what_becomes_of(stay: Stay) -> str:
    edits = "If it moves, a node whose edits are unfinished begins them again."
    if not stay.problem:
        return f"The study is running on {stay.host}, and is interrupted there first. {edits}"
    return (
        f"{stay.host} can't be reached, so the study may still be running and spending there. It "
        f"would go on from the copy of {local_time(stay.heard_at)}. If {stay.host} answers again, "
        f"Arbor stops the study there, and keeps what it did beside this one. {edits}"
    )


def _ask(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError("Nothing was done, since there is no terminal to ask on. Add --yes.")
    if not confirm(question):
        raise UsageError("Nothing was done.")


def _depart_and_follow(trip: Trip, yes: bool, detach: bool) -> None:
    following = _Following(trip.session, yes)
    try:
        with show_progress() as meter:
            Departure(trip, say, meter).run()
    except KeyboardInterrupt:
        say("\nStopped. What has been sent stays there, and the same command goes on from it.")
        raise typer.Exit(INTERRUPTED) from None
    say(f"Study {trip.session.name} has started on {trip.host}. Ctrl-C leaves it running.")
    following.run(detach, trip.settings.config.ui.web_port)


class _Following:
    """Shows what happens to a study from the moment that this is made."""

    def __init__(self, session: Session, yes: bool) -> None:
        self._session = session
        self._has_dashboard = not yes and sys.stdin.isatty() and sys.stdout.isatty()
        self._follower: Follower | None = None
        if session.has_started:
            self._follower = Follower(session)
            list(self._follower.new_events())
        self._printed = 0  # bytes of the host's output
        self._is_cut_off = False

    def run(self, detach: bool, port: int | None) -> None:
        """Follow the study to its end, or with `detach` until it has a baseline. Then exit."""
        try:
            stay = self._print_lines(until_ready=True)
            if not (stay.is_over or detach):
                stay = self._show_work(port)
        except KeyboardInterrupt:
            self._say_it_goes_on()
            raise typer.Exit(INTERRUPTED) from None
        if not stay.is_over:
            self._say_it_goes_on()
            raise typer.Exit
        if not self._session.has_started:
            raise finding.refusal(self._session, stay)
        if stay.error:
            raise typer.Exit(stay.exit_code or FAILED)
        tree = self._session.load()
        say("\n" + closing(self._session, tree))
        raise typer.Exit(exit_code(tree))

    def _show_work(self, port: int | None) -> Stay:
        with ExitStack() as stack:
            page = self._serve_page(stack, port)
            if not self._has_dashboard:
                return self._print_lines(until_ready=False)

            from arbor.study.companion import companion
            from arbor.views.terminal.dashboard import Dashboard

            Dashboard(self._session, companion(self._session), page=page).run()
            finding.bring_up_to_date(self._session)
            return self._stay(Whereabouts.of(self._session.path))

    def _serve_page(self, stack: ExitStack, port: int | None) -> str:
        if port is None:
            return ""

        from arbor.views.web.server import serve

        try:
            url = stack.enter_context(serve(self._session, port))
        except ArborError as error:
            say(f"There is no live page: {error}")
            return ""
        say(f"Live page: {url}")
        return url

    def _print_lines(self, until_ready: bool) -> Stay:
        checked_at = time.monotonic()
        while True:
            where = Whereabouts.of(self._session.path)  # first, so the last events aren't missed
            stay = self._stay(where)
            self._print_news(where)
            if stay.is_over or (until_ready and stay.is_ready):
                return stay
            if time.monotonic() - checked_at > _SECONDS_BETWEEN_CHECKS:
                ensure_courier(self._session)
                checked_at = time.monotonic()
            time.sleep(POLL_SECONDS)

    def _stay(self, where: Whereabouts) -> Stay:
        if not where.current:
            raise ArborError(f"Another command has taken study {self._session.name} off its host.")
        return where.current

    def _print_news(self, where: Whereabouts) -> None:
        session = self._session
        with suppress(FileNotFoundError):  # either comes late, and a refused journal goes again
            output = (session.path / OUTPUT).read_bytes()[self._printed :]
            self._printed += len(output)
            if output.strip():
                say(output.decode(errors="replace").rstrip())
        with suppress(FileNotFoundError):
            if session.has_started:
                self._follower = follower = self._follower or Follower(session)
                for event in follower.new_events():
                    if line := describe(follower.tree, event):
                        say(line)
        if session.has_started or where.open_stay:
            self._warn(where)

    def _warn(self, where: Whereabouts) -> None:
        stay = self._stay(where)
        if stay.problem and self._is_cut_off:  # its wording may change with each try
            return
        if self._is_cut_off:
            say(f"{stay.host} answers again.")
        self._is_cut_off = bool(stay.problem)
        warn(*finding.notices(self._session, where))

    def _say_it_goes_on(self) -> None:
        name = self._session.name
        say(
            f"\nStudy {name} keeps running on its host, and its copy keeps coming home. "
            f"To follow it: arbor watch {name}\n"
            "To let the running experiments finish, and start no more: "
            f"arbor send --run {name} /pause\n"
            "/abort in place of /pause ends the study at once, and those experiments are lost."
        )
