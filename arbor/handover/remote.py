"""`arbor push` and `arbor pull`. A study travels as one ref, whose commit holds its record and leads to its nodes."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from arbor.errors import ArborError, UsageError
from arbor.handover import record, shipment
from arbor.lab import Git, preflight, remove_tree, scaffold
from arbor.lab.repo.paths import Patterns, literal_patterns
from arbor.lab.repo.policy import SECRETS
from arbor.secrets import Secrets
from arbor.study.lifecycle.refs import wanted_refs
from arbor.text import one_line
from arbor.tree import SESSIONS, Session, Tree

_SHARED, _FETCHED = "refs/arbor-studies", "refs/arbor-fetched"
_LARGEST = 500_000_000  # bytes in a record
_MOST_PARENTS = 50


def _transfer(repo: Path, *arguments: str) -> str:
    """With the user's own credentials, prompts and hooks."""
    done = subprocess.run(["git", *arguments], cwd=repo, capture_output=True, errors="replace")
    if done.returncode:
        raise ArborError(f"git {arguments[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def _listing(repo: Path, remote: str) -> dict[str, str]:
    return {
        ref: commit
        for commit, ref in map(str.split, _transfer(repo, "ls-remote", "--", remote).splitlines())
    }


def _fetch(git: Git, remote: str, runs: list[str]) -> None:
    _transfer(
        git.path,
        "fetch",
        "--no-tags",
        "--",
        remote,
        *(f"+{_SHARED}/{run}:{_FETCHED}/{run}" for run in runs),
    )


def push(session: Session, remote: str) -> str:
    tree, git = session.load(), Git(session.repo)
    if tree.damage or tree.started.pulled_from:
        raise UsageError(tree.damage or f"Study {tree.run} was pulled. Whoever ran it can push it.")
    ref, listing = f"{_SHARED}/{tree.run}", _listing(git.path, remote)
    if ref in listing:
        _fetch(git, remote, [tree.run])
        if (
            f'"{tree.started.id}"'
            not in (git.read(f"{_FETCHED}/{tree.run}", record.JOURNAL) or "").partition("\n")[0]
        ):
            raise UsageError(
                f"{remote} has another study named {tree.run}. To remove that: git push {remote} :{ref}"
            )
    made = shipment.stored(session)
    commits = sorted(git.existing([*tree.commits, *([made.commit] if made else [])]))
    _check_nothing_sealed_goes(git, tree, commits, sorted(git.existing(listing.values())), remote)
    files = record.outgoing(session, Secrets.of(tree.config, session.repo))
    commit = _record_commit(git, files, commits, f"The record of study {tree.run}")
    _transfer(
        git.path,
        "push",
        f"--force-with-lease={ref}:{listing.get(ref, '')}",
        "--",
        remote,
        f"{commit}:{ref}",
    )
    return f"Study {tree.run} is on {remote}. In another clone: arbor pull {tree.run}"


def _check_nothing_sealed_goes(
    git: Git, tree: Tree, commits: list[str], there: list[str], remote: str
) -> None:
    """A node's commit has all that is committed, and its history."""
    task = tree.config.task
    sealed = Patterns([*task.hidden, *task.labels, *task.answers, *SECRETS])
    new = git(
        "rev-list",
        "--objects",
        "--stdin",
        stdin="\n".join([*commits, *(f"^{it}" for it in there), ""]).encode(),
    )
    private = Patterns(literal_patterns(tree.started.private_files))
    for object_id, _, name in (line.partition(" ") for line in new.split("\n")):
        if name and (
            name in sealed
            or (name in private and re.search(rb"api_key:\s*\S", git.blob(object_id)))
        ):
            raise UsageError(
                f"{name} is held out or secret, but it is committed, and {remote} doesn't have it, so it would go with "
                f"the study. If it may go, push your own branch first: git push {remote}"
            )


def _record_commit(git: Git, files: dict[str, bytes], parents: list[str], message: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        git, paths = git.using(GIT_INDEX_FILE=f"{scratch}/index"), {}
        for place, (name, content) in enumerate(files.items()):
            (path := Path(scratch, str(place))).write_bytes(content)
            paths[name] = path
        git.stage(git.store(paths))
        chain: list[str] = []
        for start in range(0, len(parents), _MOST_PARENTS):
            chain = [
                git.commit_index([*chain, *parents[start : start + _MOST_PARENTS]], message).commit
            ]
        return chain[0]


def pull(cwd: Path, run: str | None, remote: str) -> Iterator[str]:
    """Yields a line for each study. Nothing of it is run."""
    preflight.check_usable(cwd)
    git = Git(Path(Git(cwd)("rev-parse", "--show-toplevel")))
    there = [
        ref.removeprefix(f"{_SHARED}/")
        for ref in _listing(git.path, remote)
        if ref.startswith(f"{_SHARED}/")
    ]
    if not (runs := [name for name in there if run in (None, name)]):
        listed = (
            f" It has: {one_line(', '.join(there), 300)}"
            if there
            else " Share one with `arbor push`."
        )
        raise UsageError(f"{remote} has no study{f' named {run}' if run else ''}.{listed}")
    _fetch(git, remote, runs)
    preflight.ignore_contents(git.path / SESSIONS)
    scaffold.add_stub(git)
    for name in runs:
        try:
            yield _install(git, name, remote)
        except ArborError as error:
            if len(runs) == 1:
                raise
            yield f"Study {name} was left out. {error}"


def _install(git: Git, run: str, remote: str) -> str:
    preflight.check_run_name(run)
    session = Session(git.path / SESSIONS / run)
    earlier = session.load() if session.has_started else None
    if session.path.exists() and not (earlier and earlier.started.pulled_from):
        return f"You have a study of your own named {run}, which stays as it is."
    (draft := Session(session.path.with_name(f"_pulling-{run}"))).path.mkdir(exist_ok=True)
    try:
        _unpack(git, run, remote, draft.path)
        if (tree := draft.load()).damage:
            raise UsageError(f"The record of study {run} is damaged at line {tree.damaged_at}.")
        old = _refs(session, earlier) if earlier else {}
        new, present = _refs(draft, tree), git.refs("refs/heads", "refs/exps")
        existing = git.existing(new.values())
        free = {ref for ref in new if ref not in present or present[ref] == old.get(ref)}
        free -= {
            ref
            for ref in present
            if ref in free and git.checked_out_at(ref.removeprefix("refs/heads/"))
        }
        git.set_refs(
            {ref: commit for ref, commit in new.items() if ref in free and commit in existing}
        )
        remove_tree(session.path)
        draft.path.rename(session.path)
    finally:
        remove_tree(draft.path)
    return f"Pulled study {run}. To see it: arbor show {run}. To check it: arbor verify {run}"


def _refs(session: Session, tree: Tree) -> dict[str, str]:
    made = shipment.stored(session)
    return wanted_refs(tree) | (
        {f"refs/heads/{shipment.branch_of(tree)}": made.commit} if made else {}
    )


def _unpack(git: Git, run: str, remote: str, folder: Path) -> None:
    entries = [
        entry.split(maxsplit=4)
        for entry in git.paths("ls-tree", "-r", "--long", f"{_FETCHED}/{run}")
    ]
    wanted = {name: (blob, int(size)) for mode, _, blob, size, name in entries if mode == "100644"}
    if sum(size for _, size in wanted.values()) > _LARGEST or record.JOURNAL not in wanted:
        raise UsageError(
            f"The record of study {run} has no journal, or is over {_LARGEST // 10**6} MB."
        )
    for name in filter(record.ALLOWED.fullmatch, wanted):
        content = git.blob(wanted[name][0])
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            record.incoming(content, run, remote) if name == record.JOURNAL else content
        )
