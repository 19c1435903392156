"""`arbor push` and `arbor pull`: share a study through a git remote.

A study travels as one ref, whose commit holds its record and descends from its nodes.
"""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from arbor.errors import ArborError, UsageError
from arbor.handover import record, shipment
from arbor.handover.users_git import run_as_user
from arbor.lab import Git, preflight, remove_tree
from arbor.lab.repo.paths import Patterns, literal_patterns
from arbor.lab.repo.policy import SECRETS
from arbor.lab.repo.stub import add_stub
from arbor.secrets import Secrets
from arbor.study.lifecycle.refs import wanted_refs
from arbor.text import one_line
from arbor.tree import SESSIONS, Session, Tree

_SHARED = "refs/arbor-studies"  # on the remote
_FETCHED = "refs/arbor-fetched"  # in this repository
_MAX_RECORD_MEGABYTES = 500
_MAX_PARENTS = 50  # of one commit
_REGULAR_FILE_MODE = "100644"
_API_KEY = re.compile(rb"api_key:\s*\S")


def _talk_to_remote(repo: Path, command: str, *args: str) -> str:
    """Run git with the user's credentials, prompts and hooks, and return its output."""
    finished = run_as_user(repo, command, *args)
    if finished.exit_code:
        raise ArborError(f"git {command} failed:\n{finished.errors.strip()}")
    return finished.output


def _remote_refs(repo: Path, remote: str) -> dict[str, str]:
    refs = {}
    for line in _talk_to_remote(repo, "ls-remote", "--", remote).splitlines():
        commit, ref = line.split()
        refs[ref] = commit
    return refs


def _fetch(repo: Path, remote: str, runs: list[str]) -> None:
    refspecs = [f"+{_SHARED}/{run}:{_FETCHED}/{run}" for run in runs]
    _talk_to_remote(repo, "fetch", "--no-tags", "--", remote, *refspecs)


def push(session: Session, remote: str) -> str:
    """Push a study's record and commits, and return what to tell the user."""
    tree = session.load()
    git = Git(session.repo)
    if tree.damage:
        raise UsageError(tree.damage)
    if tree.started.pulled_from:
        raise UsageError(f"Study {tree.run} was pulled. Whoever ran it can push it.")
    ref = f"{_SHARED}/{tree.run}"
    remote_refs = _remote_refs(git.path, remote)
    if ref in remote_refs:
        _check_is_same_study(git, tree, remote)

    wanted = set(tree.commits)
    if shipped := shipment.stored(session):
        wanted.add(shipped.commit)
    commits = sorted(git.existing(wanted))
    on_remote = sorted(git.existing(remote_refs.values()))
    _check_nothing_private_goes(git, tree, commits, on_remote, remote)

    files = record.outgoing(session, Secrets.of(tree.config, session.repo))
    commit = _commit_record(git, files, commits, f"The record of study {tree.run}")
    lease = f"--force-with-lease={ref}:{remote_refs.get(ref, '')}"
    _talk_to_remote(git.path, "push", lease, "--", remote, f"{commit}:{ref}")
    return f"Study {tree.run} is on {remote}. In another clone: arbor pull {tree.run}"


def _check_is_same_study(git: Git, tree: Tree, remote: str) -> None:
    """Refuse to replace another study of the same name."""
    _fetch(git.path, remote, [tree.run])
    journal = git.read(f"{_FETCHED}/{tree.run}", record.JOURNAL) or ""
    first_event = journal.partition("\n")[0]
    if f'"{tree.started.id}"' not in first_event:
        raise UsageError(
            f"{remote} has another study named {tree.run}. "
            f"To remove that: git push {remote} :{_SHARED}/{tree.run}"
        )


def _check_nothing_private_goes(
    git: Git, tree: Tree, commits: list[str], on_remote: list[str], remote: str
) -> None:
    """Refuse to send held-out or secret files. A node's commit has all the user's history."""
    task = tree.config.task
    held_out_or_secret = Patterns([*task.hidden, *task.labels, *task.answers, *SECRETS])
    config_files = Patterns(literal_patterns(tree.started.private_files))
    for object_hash, name in _new_objects(git, commits, on_remote):
        has_key = name in config_files and _API_KEY.search(git.blob(object_hash))
        if name in held_out_or_secret or has_key:
            raise UsageError(
                f"{name} is held out or secret, but it is committed, and {remote} doesn't have it, "
                "so it would go with the study. "
                f"If it may go, push your own branch first: git push {remote}"
            )


def _new_objects(git: Git, commits: list[str], known: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the hash and path of each file or folder that `commits` add to the `known` ones."""
    revisions = [*commits, *(f"^{commit}" for commit in known)]
    stdin = "".join(f"{revision}\n" for revision in revisions).encode()
    for line in git("rev-list", "--objects", "--stdin", stdin=stdin).split("\n"):
        object_hash, _, name = line.partition(" ")
        if name:
            yield object_hash, name


def _commit_record(git: Git, files: dict[str, bytes], ancestors: list[str], message: str) -> str:
    """Return a commit of the files. With many ancestors, it is the last of a chain."""
    with tempfile.TemporaryDirectory() as scratch:
        git = git.using(GIT_INDEX_FILE=f"{scratch}/index")
        paths = {}
        for number, (name, content) in enumerate(files.items()):
            paths[name] = Path(scratch, str(number))
            paths[name].write_bytes(content)
        git.stage(git.store(paths))
        tree = git("write-tree")

    commit = git.commit_tree(tree, ancestors[:_MAX_PARENTS], message)
    for start in range(_MAX_PARENTS, len(ancestors), _MAX_PARENTS):
        commit = git.commit_tree(tree, [commit, *ancestors[start : start + _MAX_PARENTS]], message)
    return commit


def pull(cwd: Path, run: str | None, remote: str) -> Iterator[str]:
    """Pull one study, or all, and yield a line for each. Nothing of them is run."""
    preflight.check_usable(cwd)
    top = Git(cwd)("rev-parse", "--show-toplevel")
    git = Git(Path(top))
    runs = _choose_runs(git.path, run, remote)
    _fetch(git.path, remote, runs)
    preflight.ignore_contents(git.path / SESSIONS)
    add_stub(git)
    for name in runs:
        try:
            yield _install(git, name, remote)
        except ArborError as error:
            if len(runs) == 1:
                raise
            yield f"Study {name} was left out. {error}"


def _choose_runs(repo: Path, run: str | None, remote: str) -> list[str]:
    prefix = f"{_SHARED}/"
    refs = _remote_refs(repo, remote)
    available = [ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)]
    runs = [name for name in available if run is None or name == run]
    if runs:
        return runs

    problem = f"{remote} has no study named {run}." if run else f"{remote} has no study."
    if available:
        raise UsageError(f"{problem} It has: {one_line(', '.join(available), 300)}")
    raise UsageError(f"{problem} Share one with `arbor push`.")


def _install(git: Git, run: str, remote: str) -> str:
    """Make a fetched record a study of this repository, in place of an earlier pull of it."""
    preflight.check_run_name(run)
    session = Session(git.path / SESSIONS / run)
    earlier = session.load() if session.has_started else None
    was_pulled = earlier and earlier.started.pulled_from
    if session.path.exists() and not was_pulled:
        return f"You have a study of your own named {run}, which stays as it is."

    draft = Session(session.path.with_name(f"_pulling-{run}"))
    draft.path.mkdir(exist_ok=True)
    try:
        _unpack(git, run, remote, draft.path)
        tree = draft.load()
        if tree.damage:
            raise UsageError(f"The record of study {run} is damaged at line {tree.damaged_at}.")
        earlier_refs = _refs_of_study(session, earlier) if earlier else {}
        _update_refs(git, earlier_refs, _refs_of_study(draft, tree))
        remove_tree(session.path)
        draft.path.rename(session.path)
    finally:
        remove_tree(draft.path)
    return f"Pulled study {run}. To see it: arbor show {run}. To check it: arbor verify {run}"


def _refs_of_study(session: Session, tree: Tree) -> dict[str, str]:
    refs = dict(wanted_refs(tree))
    if shipped := shipment.stored(session):
        refs[f"refs/heads/{shipment.branch_of(tree)}"] = shipped.commit
    return refs


def _update_refs(git: Git, earlier: dict[str, str], wanted: dict[str, str]) -> None:
    """Set the wanted refs, but for those that the user has made, moved or checked out."""
    present = git.refs("refs/heads", "refs/exps")
    existing = git.existing(wanted.values())

    def may_set(ref: str) -> bool:
        if ref not in present:
            return True
        is_as_pulled = present[ref] == earlier.get(ref)
        return is_as_pulled and not git.checked_out_at(ref.removeprefix("refs/heads/"))

    updates = {ref: commit for ref, commit in wanted.items() if commit in existing and may_set(ref)}
    git.set_refs(updates)


def _unpack(git: Git, run: str, remote: str, folder: Path) -> None:
    blobs = {}
    total_bytes = 0
    for entry in git.paths("ls-tree", "-r", "--long", f"{_FETCHED}/{run}"):
        mode, _kind, blob, size, name = entry.split(maxsplit=4)
        if mode == _REGULAR_FILE_MODE:
            blobs[name] = blob
            total_bytes += int(size)
    if record.JOURNAL not in blobs or total_bytes > _MAX_RECORD_MEGABYTES * 10**6:
        raise UsageError(
            f"The record of study {run} has no journal, or is over {_MAX_RECORD_MEGABYTES} MB."
        )

    for name, blob in blobs.items():
        if not record.ALLOWED.fullmatch(name):
            continue
        content = git.blob(blob)
        if name == record.JOURNAL:
            content = record.incoming(content, run, remote)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
