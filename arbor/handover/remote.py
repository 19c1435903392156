"""`arbor push` and `arbor pull`: share a study through a git remote.

A study travels as one ref, whose commit holds its record and descends from its nodes.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from arbor.errors import ArborError, UsageError
from arbor.handover import record, request_file, shipment
from arbor.handover.sending import Consent, Sending, remote_refs, talk_to_remote
from arbor.lab import Git, preflight, remove_tree
from arbor.lab.repo.stub import add_stub
from arbor.lab.repo.written import InTheWay, Written
from arbor.secrets import Secrets
from arbor.study.lifecycle.refs import wanted_refs
from arbor.text import one_line
from arbor.tree import SESSIONS, Session, Tree
from arbor.views.outgoing import Outgoing

_SHARED = "refs/arbor-studies"  # on the remote
_FETCHED = "refs/arbor-fetched"  # in this repository
_MAX_RECORD_MEGABYTES = 500
_MAX_PARENTS = 50  # of one commit
_REGULAR_FILE_MODE = "100644"
_EVENT_TIME = re.compile(rb'(?<!\\)"at": ([\d.]+)')


def _fetch(repo: Path, remote: str, runs: list[str]) -> None:
    refspecs = [f"+{_SHARED}/{run}:{_FETCHED}/{run}" for run in runs]
    talk_to_remote(repo, "fetch", "--no-tags", "--", remote, *refspecs)


def push(session: Session, remote: str, consent: Consent = lambda question: False) -> str:
    """Push a study's record and commits, and return what to tell the user."""
    study = Outgoing.of(session)
    tree = study.load()
    git = Git(study.repo)
    if tree.damage:
        raise UsageError(tree.damage)
    if tree.started.pulled_from:
        raise UsageError(f"Study {tree.run} was pulled. Whoever ran it can push it.")
    ref = f"{_SHARED}/{tree.run}"
    files = record.outgoing(study, Secrets.of(tree.config, study.repo))
    sending = Sending(study, remote)
    earlier = sending.refs.get(ref)
    if earlier:
        sending.fetch([ref])
        _check_is_same_study(git, tree, earlier, remote)

    wanted = set(tree.commits)
    bases = {tree.started.base}
    if shipped := shipment.stored(study):
        wanted.add(shipped.commit)
        bases.add(shipped.base)
    commits = sorted(git.existing(wanted))
    sending.check(commits, sorted(git.existing(bases)), consent)

    commit = _commit_record(git, files, commits, f"The record of study {tree.run}")
    is_superseded = earlier and _is_earlier_record(git, earlier, tree, files[record.JOURNAL])
    try:
        sending.push(commit, ref, known=earlier if is_superseded else None)
    except InTheWay:
        raise InTheWay(
            f"Someone has added to study {tree.run} on {remote}, so nothing was pushed. "
            f"To remove it there, with their work: git push {remote} :{ref}"
        ) from None
    return f"Study {tree.run} is on {remote}. In another clone: arbor pull {tree.run}"


def _check_is_same_study(git: Git, tree: Tree, commit: str, remote: str) -> None:
    """Refuse to replace another study of the same name."""
    journal = git.read(commit, record.JOURNAL) or ""
    first_event = journal.partition("\n")[0]
    if f'"{tree.started.id}"' not in first_event:
        raise UsageError(
            f"{remote} has another study named {tree.run}. "
            f"To remove that: git push {remote} :{_SHARED}/{tree.run}"
        )


def _is_earlier_record(git: Git, commit: str, tree: Tree, journal: bytes) -> bool:
    """Return whether a commit is a record of Arbor's, all of whose events the journal has too.

    So a push that this clone has no note of is known too, as one by an earlier release.
    """
    if git("log", "-1", "--format=%s", commit) != f"The record of study {tree.run}":
        return False
    times = set(_EVENT_TIME.findall(journal))
    return times.issuperset(_EVENT_TIME.findall(git.blob(f"{commit}:{record.JOURNAL}")))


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
    refs = remote_refs(repo, remote)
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

    written = Written(git.path)
    draft = Session(session.path.with_name(f"_pulling-{run}"))
    remove_tree(draft.path)
    draft.path.mkdir()
    try:
        _unpack(git, run, remote, draft.path)
        tree = draft.load()
        if tree.damage:
            raise UsageError(f"The record of study {run} is damaged at line {tree.damaged_at}.")
        _keep_users_shipment(written, session, draft)
        earlier_refs = _refs_of_study(session, earlier) if earlier else {}
        notes = _update_refs(git, written, earlier_refs, _refs_of_study(draft, tree))
        for copy in written.replace_folder(session.path, draft.path):
            notes.append(f"Your own {copy.name} is now at {copy}")
    finally:
        remove_tree(draft.path)
    advice = f"To see it: arbor show {run}. To check it: arbor verify {run}"
    return "\n".join([f"Pulled study {run}. {advice}", *notes])


def _keep_users_shipment(written: Written, session: Session, draft: Session) -> None:
    """Keep a request that the user has edited, and all that they have shipped themselves."""
    if (session.path / request_file.GENERATED).exists():
        for name in (shipment.FILE, shipment.TEXT):
            (draft.path / name).unlink(missing_ok=True)
            if (session.path / name).exists():
                shutil.copy(session.path / name, draft.path / name)
    if not written.may_replace(session.path / shipment.TEXT):
        (draft.path / shipment.TEXT).unlink(missing_ok=True)


def _refs_of_study(session: Session, tree: Tree) -> dict[str, str]:
    refs = dict(wanted_refs(tree))
    if shipped := shipment.stored(session):
        refs[f"refs/heads/{shipment.branch_of(tree)}"] = shipped.commit
    return refs


def _update_refs(
    git: Git, written: Written, earlier: dict[str, str], wanted: dict[str, str]
) -> list[str]:
    """Set the wanted refs, but for those that the user has made, moved, removed or checked out.

    Return a line for each that is in the way.
    """
    present = git.refs("refs/heads", "refs/exps")
    existing = git.existing(wanted.values())
    updates = {}
    for ref, commit in wanted.items():
        was_removed = ref not in present and earlier.get(ref) == commit
        if commit in existing and not was_removed:
            updates[ref] = commit
    in_the_way = written.refs_in_the_way(updates, earlier)
    written.set_refs({ref: updates[ref] for ref in updates if ref not in in_the_way}, earlier)
    return [f"{why} It stays as it is." for why in in_the_way.values()]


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
