"""Finds how much of a study a branch has had already, however it got there.

A change counts even if the user has since edited or removed it, so that it never comes back.
"""

import json
from dataclasses import dataclass, field

from arbor.errors import UsageError
from arbor.handover import shipment
from arbor.handover.changes import Change, named_in_trailers, node_of, plain_code
from arbor.lab import Git
from arbor.lab.repo import atomic
from arbor.lab.repo.renames import overlap_with_renames
from arbor.tree import Node, Session, Tree, events as ev

_MERGES = "merges.json"  # in the study's folder: the nodes that each `arbor merge` brought
_MOST_SQUASHES = 20  # commits that are searched for one change, at the cost of a merge each

Version = tuple[str, str]  # a path and a blob


@dataclass(frozen=True)
class _Commit:
    """One of the branch's commits since the study began."""

    hash: str
    nodes: list[str]  # that its message names
    at: int
    versions: set[Version] = field(default_factory=set)  # that it wrote


@dataclass(frozen=True)
class Taken:
    """How much of a study a branch has had."""

    last: Node | None  # the latest node whose code it has had
    # Later changes that it has had a part of, or that were on offer with those that it took.
    # The user may have left them out on purpose.
    in_doubt: list[Change]


def order_of_nodes(tree: Tree) -> dict[str, int]:
    """Return the place of each node that has ended, in the order in which they did."""
    ids = [*tree.inherited, *(node.id for node in tree.finished)]
    return {id: place for place, id in enumerate(ids)}


def note_merge(session: Session, changes: list[Change]) -> None:
    """Record that these changes were merged together."""
    merges = [*_merges(session), [change.node.id for change in changes]]
    atomic.write(session.path / _MERGES, json.dumps(merges).encode())


def _merges(session: Session) -> list[list[str]]:
    path = session.path / _MERGES
    try:
        return [list(nodes) for nodes in json.loads(path.read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise UsageError(f"{path} is damaged. Remove it, and try again.") from None


def find_taken(session: Session, tree: Tree, changes: list[Change], head: str) -> Taken:
    """Find the latest node whose code the branch has had, and the changes that are in doubt.

    A commit's trailer shows that, and outlasts an amend or a rebase. So do the files themselves,
    as they are or as they were, which outlast a squash or a merge with git alone. Of what one
    `arbor merge` brought, any part stands for the whole, since the user took the rest out.
    """
    git = Git(session.repo)
    history = _history(git, tree, head)
    order = order_of_nodes(tree)
    named_at = {id: place for place, commit in enumerate(history) for id in commit.nodes}
    merged_with = {id: nodes for nodes in _merges(session) for id in nodes}
    codes = {change.node.id: change.after for change in changes}
    ids = {*codes, *named_at, *merged_with, *(node.id for node in tree.merged)}

    taken: Node | None = None
    start = tree.started.base
    place = 0  # in the history, where it got `start`
    taken_at = 0  # the time, or one after it
    for id in sorted(ids & order.keys(), key=order.__getitem__):
        code = codes.get(id) or plain_code(git, tree, node_of(tree, id))
        found_at = named_at.get(id)
        if found_at is None and taken and taken.id in merged_with.get(id, []):
            found_at = place
        if found_at is None:
            versions = _versions(git, start, code)
            found_at = _written_at(history, place, versions, needs_all=id not in merged_with)
        if found_at is None and overlap_with_renames(git, start, code, head).missing:
            found_at = _squashed_at(git, history, place, start, code)
            if found_at is None:
                continue
        taken = node_of(tree, id)
        start = code
        place = max(place, found_at or 0)
        if history:
            taken_at = history[-1 if found_at is None else found_at].at

    later = [it for it in changes if not taken or order[it.node.id] > order[taken.id]]
    doubted = _begun(git, start, later, head, history[place:])
    shipped = _shipped_nodes(session)
    if doubted & shipped or (taken and taken.id in shipped):
        doubted.update(shipped)
    elif doubted and history:
        doubted.update(_in_trunk_at(session, history[-1].at))
    elif taken and taken.id not in {*named_at, *merged_with}:
        doubted.update(_in_trunk_at(session, taken_at))
    return Taken(taken, [change for change in later if change.node.id in doubted])


def _squashed_at(git: Git, history: list[_Commit], first: int, start: str, code: str) -> int | None:
    """Return the place of a commit from `first` on that had all of a change, among other edits."""
    paths = set(git.changed(start, code))
    places = []
    for place in range(first, len(history)):
        if paths and paths <= {path for path, _ in history[place].versions}:
            places.append(place)
    for place in places[:_MOST_SQUASHES]:
        if not overlap_with_renames(git, start, code, history[place].hash).missing:
            return place
    return None


def _begun(
    git: Git, start: str, changes: list[Change], head: str, history: list[_Commit]
) -> set[str]:
    """Return the nodes up to the last of which the branch has an edit, or has had a file."""
    written = {version for commit in history for version in commit.versions}
    begun: set[str] = set()
    before = start
    for number, change in enumerate(changes, start=1):
        present = overlap_with_renames(git, start, change.after, head).present
        present.update(path for path, _ in _versions(git, start, change.after) & written)
        # A file that the user has renamed has another name here, and counts when it first shows.
        if present and (not begun or present.intersection(git.changed(before, change.after))):
            begun = {it.node.id for it in changes[:number]}
        before = change.after
    return begun


def _shipped_nodes(session: Session) -> set[str]:
    made = shipment.stored(session)
    if not made:
        return set()
    return {*made.inherited, *(share.node for share in made.shares if share.is_kept)}


def _in_trunk_at(session: Session, time: int) -> set[str]:
    """Return the nodes that the study had merged by then."""
    reader = session.reader()
    nodes = set(reader.tree.inherited)
    for event in reader.read():
        if isinstance(event, ev.Merged) and event.at <= time:
            nodes.update(node.id for node in reader.tree.merged)
    return nodes


def _history(git: Git, tree: Tree, head: str) -> list[_Commit]:
    """Return the commits that were written since the study began, the oldest first."""
    began = int(tree.started.at)
    options = ["--reverse", "--topo-order", f"--max-age={began}", "--format=%at %ct%n%B%x00"]
    commits = {}
    for entry in git("rev-list", *options, head, f"^{tree.started.base}").split("\0")[:-1]:
        header, dates, message = entry.lstrip("\n").split("\n", 2)
        written, committed = map(int, dates.split())
        if written >= began:  # a rebase gives older commits new hashes, but not this date
            nodes = named_in_trailers(tree, message)
            name = header.removeprefix("commit ")
            commits[name] = _Commit(name, nodes, committed)

    names = "".join(f"{name}\n" for name in commits).encode()
    listing = git("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=names)
    fields = iter(listing.split("\0")[:-1])
    for entry in fields:
        if not entry.startswith(":"):
            commit = commits[entry]
        else:
            commit.versions.add((next(fields), _new_blob(entry)))
    return list(commits.values())


def _new_blob(record: str) -> str:
    _old_mode, _mode, _old_blob, blob, _letter = record.split()
    return blob


def _versions(git: Git, before: str, after: str) -> set[Version]:
    return {(path, _new_blob(record)) for path, record in git.changes(before, after).items()}


def _written_at(
    history: list[_Commit], first: int, versions: set[Version], needs_all: bool
) -> int | None:
    """Return the place by which the commits from `first` on had written all or any of these."""
    missing = set(versions)
    for place in range(first, len(history)):
        missing -= history[place].versions
        if not missing or (missing != versions and not needs_all):
            return place
    return None
