"""`arbor merge`: merges trunk into the user's own branch, with one commit for each change."""

import os
from collections.abc import Container, Iterator
from functools import partial
from posixpath import basename

from arbor.errors import ArborError, UsageError
from arbor.handover.changes import REPORTS_MESSAGE, full_name, plain_code, with_reports
from arbor.handover.earlier import note_merge
from arbor.handover.rebase import Rebased, nothing_new, rebase
from arbor.handover.users_commits import Step, check_identity, commit_series, signs_commits
from arbor.handover.users_git import run_as_user
from arbor.lab import Git, preflight, scaffold
from arbor.lab.repo import atomic, in_the_way
from arbor.lab.repo.three_way import merge_files
from arbor.tree import Node, Session, Tree
from arbor.tree.whereabouts import Whereabouts
from arbor.views.data.headline import headline

_SCAFFOLD_MESSAGE = "Add Arbor's evaluation stage"


def check_has_a_result(session: Session, tree: Tree) -> None:
    """Refuse a study whose journal is damaged, or that merged nothing."""
    if tree.damage:
        raise ArborError(tree.damage)
    if tree.merged:
        return
    stay = Whereabouts.of(session.path).open_stay
    if stay and not stay.is_closing:
        raise UsageError(
            f"Study {tree.run} may still be running on {stay.host}, and nothing merged has come "
            "home yet. Try again later."
        )
    message = f"Study {tree.run} merged nothing, so its trunk has no gain."
    if tree.pile:
        message += f" To take what it carried, which is unproven: git merge {tree.tip_branch}"
    if tree.inherited:
        study = list(tree.inherited.values())[-1].study
        message += f" What it started from is the result of study {study}: name that one."
    raise UsageError(message)


def check_is_not_worse(session: Session, tree: Tree) -> None:
    """Refuse a study whose result is worse than its baseline."""
    result = headline(tree, session)
    if result.standing == "worse":
        raise UsageError(f"{result.sentence} To take it all the same, add --anyway.")


def merge_trunk(
    session: Session, with_scaffold: bool, anyway: bool = False, rest: bool = False
) -> str:
    """Merge with the user's name, hooks and config, and return what to tell them.

    With `rest`, a branch that has a part of the changes gets the others too.
    """
    tree = session.load()
    if tree.damage or not (tree.inherited and tree.root.commit):
        check_has_a_result(session, tree)
    if not anyway:
        check_is_not_worse(session, tree)
    git = Git(session.repo)
    in_the_way.check_git_is_idle(git)
    preflight.check_committed(git)
    check_identity(git)

    rebased = rebase(session, tree, rest)
    steps, left_alone = _steps(git, tree, rebased, with_scaffold)
    changed = git.changed(rebased.head, steps[-1][0]) if steps else []
    notes = [f"{path} stays as you have it, and not as trunk has it." for path in left_alone]
    if not changed:
        return "\n".join([nothing_new(tree, rebased), *notes])

    commit = commit_series(git, rebased.head, steps, sign=signs_commits(git), date=None)
    message = f"Merge Arbor study {tree.run}"
    output = atomic.run_to_the_end(partial(_merge, session, rebased, commit, message))
    if any(path.endswith((scaffold.ARTIFACTS, scaffold.LOCK)) for path in changed):
        notes.append("To put DVC's outputs in place: dvc checkout")
    if _has_pipeline(git, tree.started.base):
        notes.append(
            "To remake what neither git nor DVC's cache holds, such as outputs with "
            "`cache: false`: dvc repro"
        )
    return "\n".join([output, *notes])


def _has_pipeline(git: Git, commit: str) -> bool:
    files = git.paths("ls-tree", "-r", "--name-only", commit)
    return any(basename(file) == "dvc.yaml" for file in files)


def _steps(
    git: Git, tree: Tree, rebased: Rebased, with_scaffold: bool
) -> tuple[list[Step], list[str]]:
    """Return what to commit, and the files of Arbor's making that the user has since changed."""
    steps = []
    for change in rebased.changes:
        steps.append((change.after, change.message(tree, full_name(tree, change.node))))
    files = steps[-1][0] if steps else rebased.head

    code = plain_code(git, tree, tree.trunk)
    reported = _with_its_reports(git, tree, tree.trunk)
    earlier = list(_earlier_versions(git, tree, rebased.taken))
    left_alone: list[str] = []
    if steps:
        files, left_alone = _replace_unchanged(git, code, reported, files, earlier)
        steps.append((files, REPORTS_MESSAGE))
    if with_scaffold:
        trunk = str(tree.trunk.commit)
        files, edited = _replace_unchanged(git, reported, trunk, files, earlier)
        # Such as `dvc.yaml`, in which Arbor's lines may fit beside the user's.
        staged = _with_files_of(git, reported, trunk, set(edited) - set(left_alone))
        merged = merge_files(git, reported, staged, files)
        steps.append((merged.tree, _SCAFFOLD_MESSAGE))
        left_alone += merged.clashes
    return steps, left_alone


def _with_its_reports(git: Git, tree: Tree, node: Node) -> str:
    assert node.code and node.commit
    code = plain_code(git, tree, node)
    return with_reports(git, tree.started.base, node.code.commit, node.commit, code)


def _earlier_versions(git: Git, tree: Tree, taken: Node | None) -> Iterator[str]:
    """Yield the files that an earlier merge may have brought, with and without the scaffold."""
    if taken and taken.id in tree.inherited:  # the baseline has its code, and so its reports
        taken = tree.root
    if taken:
        yield _with_its_reports(git, tree, taken)
        yield str(taken.commit)


def _replace_unchanged(
    git: Git, before: str, after: str, onto: str, earlier: list[str]
) -> tuple[str, list[str]]:
    """Give `onto` each file that differs in `after`, where it has it as in `before` or `earlier`.

    Also return the other files, which the user has changed.
    """
    users = set(git.changed(before, after))
    wanted = set(users)
    for version in (before, after, *earlier):
        users &= set(git.changed(version, onto))
    return _with_files_of(git, onto, after, wanted - users), sorted(users)


def _with_files_of(git: Git, onto: str, source: str, paths: Container[str]) -> str:
    """Return the files of `onto`, with these paths as `source` has them."""
    blobs = {}
    modes = {}
    for path, record in git.changes(onto, source).items():
        if path in paths:
            _old_mode, modes[path], _old_blob, blob, letter = record.split()
            blobs[path] = None if letter == "D" else blob
    return git.commit_on(onto, blobs, "", modes).tree


def _merge(session: Session, rebased: Rebased, commit: str, message: str) -> str:
    """Merge a commit that follows from HEAD, so nothing can conflict, or else change nothing."""
    repo = session.repo
    git = Git(repo)
    if git.resolve("HEAD") != rebased.head:
        raise UsageError("Your branch changed meanwhile, so nothing was merged. Try again.")
    in_the_way.check_checkout(git, rebased.head, commit)
    options = ["--no-ff", "--commit", "--no-squash", "--no-edit"]
    merge = run_as_user(repo, "merge", *options, "-m", message, commit)
    printable = os.fsencode(merge.output).decode(errors="replace")
    output = (printable + merge.errors).strip()
    if not merge.exit_code:
        note_merge(session, rebased.changes)
        return output
    if git.resolve("MERGE_HEAD") == commit:  # a hook has refused, or the signing has failed
        abort = run_as_user(repo, "merge", "--abort")
        if abort.exit_code:
            raise ArborError(
                f"git could neither merge nor undo that:\n{output}\n{abort.errors.strip()}\n"
                "Your branch is in the middle of the merge, and your files keep any edits that "
                "you made meanwhile. To finish it without those edits, mend what git refused and "
                "run `git commit --no-edit`. To undo it, run `git stash`, which puts the edits "
                "aside along with the study's changes."
            )
    raise ArborError(f"Nothing was merged. git said:\n{output}")
