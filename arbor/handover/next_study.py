"""`arbor run --from`: puts a study's trunk and tip on the user's commit, for the next study."""

from arbor.config import Invocation, Settings
from arbor.config.subfolder import relative_to_repository
from arbor.errors import ArborError, UsageError
from arbor.handover.changes import Change, plain_code
from arbor.handover.rebase import rebase
from arbor.lab import Git
from arbor.lab.repo.renames import replay_with_renames
from arbor.study.lifecycle.succession import next_settings, sets_ideas
from arbor.text import one_line
from arbor.tree import Session, Tree
from arbor.tree.memory import InheritedChange, InheritedPile, Origin
from arbor.tree.whereabouts import Whereabouts
from arbor.tree.yardstick import yardstick_of
from arbor.views.data.headline import headline


def go_on_from(
    session: Session, typed: Invocation, settings: Settings | None = None
) -> tuple[Settings, Origin]:
    """Return the settings of a study that goes on from another, and what it inherits.

    Given `settings`, it inherits none. It changes nothing, but makes commits without a ref.
    """
    tree = session.load()
    _check_can_go_on(session, tree)
    settings = settings or next_settings(tree, typed)
    if relative_to_repository(settings).repo.resolve() != session.repo.resolve():
        raise UsageError(
            f"Study {tree.run} is of {session.repo}, and these settings are for {settings.repo}. "
            "A study can only go on from one of its own repository."
        )

    git = Git(session.repo)
    head, changes = _missing_changes(session, tree)
    inherited = _commit_changes(git, tree, head, changes)
    start = inherited[-1].commit if inherited else head
    earlier = tree.started.origin
    tried_ideas = [node.hypothesis for node in tree.walk() if node.by_user and node.attempts]
    if earlier:
        tried_ideas += earlier.tried_ideas
    origin = Origin(
        study=session.name,
        chain=[tree.started.id, *(earlier.chain if earlier else [])],
        changes=inherited,
        headlines=_headlines(session, tree, inherited),
        yardsticks=(earlier.yardsticks if earlier else {}) | {tree.run: yardstick_of(tree)},
        pile=_pile(git, tree, start),
        tried_ideas=[] if sets_ideas(typed) else tried_ideas,
        sharing=tree.sharing,
    )
    return settings, origin


def _check_can_go_on(session: Session, tree: Tree) -> None:
    if source := tree.started.pulled_from:
        raise UsageError(
            f"Study {tree.run} was pulled from {source}, so its code and settings are someone "
            f"else's. To build on it, read it, run `arbor merge {tree.run}`, and then `arbor run`."
        )
    if session.is_live() or Whereabouts.of(session.path).open_stay:
        raise UsageError(
            f"Study {tree.run} is still running, so its trunk may yet move. Wait for its end, or "
            f"end it with: arbor send --run {tree.run} /abort"
        )
    if tree.damage:
        raise ArborError(tree.damage)


def _missing_changes(session: Session, tree: Tree) -> tuple[str, list[Change]]:
    """Return the user's commit, and those of the study's changes that it hasn't had."""
    if not (tree.merged or tree.inherited):
        return Git(session.repo)("rev-parse", "HEAD"), []
    try:
        rebased = rebase(session, tree)
    except UsageError as error:
        raise UsageError(
            f"The changes of study {tree.run} can't be put on your branch, so no study began. "
            f"`arbor merge {tree.run}` would say the same:\n{error}"
        ) from None
    result = headline(tree, session)
    if rebased.changes and result.standing == "worse":
        raise UsageError(
            f"Study {tree.run} ended behind its baseline: {result.sentence} To go on from it all "
            f"the same, first run: arbor merge {tree.run} --anyway"
        )
    return rebased.head, rebased.changes


def _commit_changes(
    git: Git, tree: Tree, head: str, changes: list[Change]
) -> list[InheritedChange]:
    inherited = []
    commit = head
    for change in changes:
        node = change.node
        commit = git.commit_tree(change.after, [commit], node.title)
        if known := tree.inherited.get(node.id):
            inherited.append(known.model_copy(update={"commit": commit}))
            continue
        inherited.append(
            InheritedChange(
                study=tree.run,
                study_id=tree.started.id,
                node=node.id,
                hypothesis=node.hypothesis,
                report=node.report,
                commit=commit,
            )
        )
    return inherited


def _headlines(session: Session, tree: Tree, inherited: list[InheritedChange]) -> dict[str, str]:
    earlier = tree.started.origin
    headlines = dict(earlier.headlines) if earlier else {}
    headlines[tree.run] = headline(tree, session).sentence
    studies = {change.study for change in inherited}
    return {name: sentence for name, sentence in headlines.items() if name in studies}


def _pile(git: Git, tree: Tree, start: str) -> InheritedPile | None:
    """Return what the study carried, on top of `start`, unless the user has taken that too."""
    if not tree.pile:
        return None
    trunk = plain_code(git, tree, tree.trunk)
    replayed = replay_with_renames(git, trunk, plain_code(git, tree, tree.tip), start)
    if replayed.clashes:
        raise UsageError(
            f"Your branch and what study {tree.run} carried have both changed "
            f"{one_line(', '.join(replayed.clashes), 300)}, so no study began. To go on without "
            f"what it carried, run `arbor merge {tree.run}` if it merged anything, and then "
            "`arbor run`."
        )
    if not git.changed(start, replayed.tree):
        return None
    titles = []
    for node in tree.pile:
        titles.append(node.detail if tree.is_inherited_pile(node) else node.title)
    return InheritedPile(
        commit=git.commit_tree(replayed.tree, [start], f"What study {tree.run} carried"),
        titles=titles,
        selection_bias=sum(node.verdict.flattery for node in tree.pile if node.verdict),
        metric=tree.metric,
    )
