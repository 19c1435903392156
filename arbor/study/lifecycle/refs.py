"""The git refs that a study keeps. Its journal knows every one, should someone remove it."""

from collections.abc import Mapping

from arbor.lab import Git, experiment_ref, keeping_ref
from arbor.lab.repo.written import State, Written
from arbor.tree import Tree


def keep_commits(git: Git, run: str, commits: list[str]) -> None:
    """Keep commits that the journal names from `git gc`."""
    git.set_refs({keeping_ref(run, commit): commit for commit in commits})


def wanted_refs(tree: Tree) -> dict[str, str]:
    wanted = {keeping_ref(tree.run, commit): commit for commit in tree.commits}
    for node in tree.walk():
        if node.experiment and node.commit:
            wanted[f"refs/heads/{node.branch}"] = node.commit
            wanted[experiment_ref(tree.started.base, node.experiment)] = node.commit
    wanted[f"refs/heads/{tree.started.trunk}"] = str(tree.trunk.commit)
    if tree.pile:
        wanted[f"refs/heads/{tree.tip_branch}"] = str(tree.tip.commit)
    return wanted


def restore_refs(git: Git, tree: Tree) -> None:
    """Put back the refs that are missing."""
    present = git.refs("refs/exps", "refs/heads", keeping_ref(tree.run))
    missing = {ref: commit for ref, commit in wanted_refs(tree).items() if ref not in present}
    if missing:
        existing = git.existing(missing.values())
        git.set_refs({ref: commit for ref, commit in missing.items() if commit in existing})


def as_left(git: Git, tree: Tree) -> dict[str, str]:
    """Return the refs that are at one of the study's own commits, for `Written`'s `known`.

    A commit gets its keeping ref before the journal names it, so a kill hides none.
    """
    present = git.refs("refs/exps", "refs/heads", keeping_ref(tree.run))
    commits = set(tree.commits)
    commits.update(
        commit for ref, commit in present.items() if ref == keeping_ref(tree.run, commit)
    )
    return {ref: commit for ref, commit in present.items() if commit in commits}


def move_refs(
    git: Git, tree: Tree, refs: Mapping[str, State], known: Mapping[str, State] = {}
) -> dict[str, str]:
    """Move or delete the study's refs, but for those that the user has moved or checked out.

    Return those, each with a sentence that says why it stays.
    """
    written = Written(git.path)
    known = {**as_left(git, tree), **known}
    kept = written.refs_in_the_way(refs, known)
    written.set_refs({ref: commit for ref, commit in refs.items() if ref not in kept}, known)
    return kept
