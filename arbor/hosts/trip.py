"""Plans a study's way to a host. All that can be refused at home is, before anything is sent."""

from dataclasses import dataclass, replace
from datetime import datetime

from arbor.agents import team
from arbor.config import Invocation, Settings
from arbor.config.subfolder import relative_to_repository
from arbor.errors import UsageError
from arbor.hosts import keys, ssh
from arbor.hosts.cargo import Cargo, find_cargo
from arbor.lab import Git, preflight
from arbor.secrets import Secrets
from arbor.study.lifecycle import resuming
from arbor.tree import SESSIONS, Session, Sharing, Tree, list_sessions
from arbor.tree.memory import Origin
from arbor.tree.whereabouts import Whereabouts


@dataclass(frozen=True)
class Trip:
    host: str
    session: Session  # at home
    settings: Settings  # with home's paths, from the top of the repository
    head: str  # the commit that the host's checkout gets, as the user's has it
    base: str  # the commit that the study starts from
    cargo: Cargo
    variables: dict[str, str]
    is_resume: bool
    earlier: list[Session]  # the studies that a new one may remember
    origin: Origin | None  # what a new one inherits


def plan_new_study(
    settings: Settings, host: str, name: str | None, origin: Origin | None = None
) -> Trip:
    ssh.check_host(host)
    preflight.install_example(settings.config.task, settings.repo)
    settings = relative_to_repository(settings)
    config = settings.config
    head = preflight.check_repository(settings.repo, config)
    if not (config.task.eval.dev or config.task.eval.manual):
        raise UsageError("No evaluation is set. Run `arbor`, `arbor bench` or `arbor init`.")

    name = name or f"{datetime.now():%Y%m%d-%H%M%S}"
    preflight.check_run_name(name)
    session = Session(settings.repo / SESSIONS / name)
    check_name_is_free(session)
    branches = f"{config.git.branch_prefix}/{name}"
    trunk = config.git.trunk_branch or f"{branches}/trunk"
    preflight.check_branches_are_free(Git(settings.repo), trunk, branches)
    settings = replace(settings, base=settings.base or head)
    return _plan(host, session, settings, head, tree=None, origin=origin)


def check_name_is_free(session: Session) -> None:
    if session.has_started or Whereabouts.of(session.path).open_stay:
        raise UsageError(
            f"Study {session.name} exists. Add --resume, or choose another --run-name."
        )


def plan_resume(session: Session, typed: Invocation, host: str) -> Trip:
    ssh.check_host(host)
    settings = settings_to_resume(session, typed)
    head = preflight.check_usable(session.repo, settings.config.task.folder)
    tree = session.load()
    if head in tree.commits:  # the user is looking at a node, whose history the study needs
        head = tree.started.base
    return _plan(host, session, settings, head, tree, origin=None)


def settings_to_resume(session: Session, typed: Invocation) -> Settings:
    """Return the settings that a study would go on with, or refuse before it is disturbed."""
    tree = session.load()
    resuming.check_was_not_pulled(tree)
    if tree.damage:
        raise UsageError(tree.damage)
    settings = resuming.stored_settings(tree, typed)
    resuming.check_unchanged(tree, settings.config, Secrets.of(settings.config, session.repo))
    return settings


def _plan(
    host: str,
    session: Session,
    settings: Settings,
    head: str,
    tree: Tree | None,
    origin: Origin | None,
) -> Trip:
    if settings.config.task.eval.manual:
        raise UsageError("A person measures this task, so run it where they are, without --on.")
    resolved = team.resolve(settings).config
    if not keys.calls_a_model(resolved):
        settings = replace(settings, config=keys.without_api_key(settings.config))
    base = tree.started.base if tree else settings.base or head
    studies = [one for one in list_sessions(session.repo) if one.repo == session.repo]
    return Trip(
        host=host,
        session=session,
        settings=settings,
        head=head,
        base=base,
        cargo=find_cargo(settings, base, _sharing(tree, origin)),
        variables=keys.needed_variables(resolved),
        is_resume=tree is not None,
        earlier=[] if tree else studies,
        origin=origin,
    )


def _sharing(tree: Tree | None, origin: Origin | None) -> Sharing:
    """Return which files outside git the study has settled on, or else all that it may choose."""
    if tree and tree.root.commit:
        return tree.sharing
    known = origin.sharing if origin else Sharing()
    # A build is one machine's own.
    return Sharing(untracked=True, builds=False, hidden=known.hidden, labels=known.labels)
