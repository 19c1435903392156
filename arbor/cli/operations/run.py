"""`arbor run`: launches a new study, a stopped one, or a sweep, here or on a host."""

from dataclasses import dataclass

from arbor.cli.finding import find_study
from arbor.cli.launch import launch, resume_study, run_sweep
from arbor.config import Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.errors import UsageError
from arbor.tree import Session
from arbor.tree.memory import Origin
from arbor.tree.whereabouts import Whereabouts


@dataclass(frozen=True)
class Place:
    """What the flags say of where a study runs. By default, a resumed one stays where it was."""

    host: str | None = None
    detach: bool = False
    is_here: bool = False


def run_study(
    invocation: Invocation,
    run_name: str | None,
    *,
    resume: bool,
    multirun: bool,
    yes: bool,
    place: Place,
    from_run: str | None = None,
) -> None:
    """Launch what the flags ask for, and exit with its code."""
    if multirun and resume:
        raise UsageError(
            "A sweep is resumed one study at a time: arbor run --resume --run-name NAME."
        )
    if multirun and place.host is not None:
        raise UsageError("A sweep can't be sent to a host. Send each study with its own --on.")
    if place.is_here and (place.host is not None or not resume):
        raise UsageError("--here takes a study back from its host. Add --resume, and no --on.")
    if from_run is not None and (resume or multirun):
        other = "--resume" if resume else "--multirun"
        raise UsageError(f"--from starts one new study, so it doesn't go with {other}.")

    if resume:
        resume_in_place(find_study(invocation.cwd, run_name), invocation, yes, place)
        return
    if place.host is None:
        _check_is_attached(place)
    if multirun:
        run_sweep(invocation, run_name)
        return

    settings, origin = _new_study(invocation, from_run)
    if place.host is None:
        launch(settings, run_name, yes, origin=origin)
    else:
        from arbor.cli.on_host import start_on_host

        start_on_host(settings, place.host, run_name, origin, yes, place.detach)


def _new_study(invocation: Invocation, from_run: str | None) -> tuple[Settings, Origin | None]:
    if from_run is None:
        return compose(invocation), None

    from arbor.handover.next_study import go_on_from

    return go_on_from(find_study(invocation.cwd, from_run), invocation)


def resume_in_place(session: Session, typed: Invocation, yes: bool, place: Place) -> None:
    """Go on with a study where the flags say, or else where it last ran."""
    stay = Whereabouts.of(session.path).current
    host = place.host
    if host is None and stay and not place.is_here:
        host = stay.host
    if host is not None:
        from arbor.cli.on_host import resume_on_host

        resume_on_host(session, typed, host, yes, place.detach)
        return
    _check_is_attached(place)
    if stay:
        from arbor.cli.on_host import resume_here

        resume_here(session, typed, yes)
    else:
        resume_study(session, typed, yes)


def _check_is_attached(place: Place) -> None:
    if place.detach:
        raise UsageError("--detach is for a study on a host. Here, use: nohup arbor run &")
