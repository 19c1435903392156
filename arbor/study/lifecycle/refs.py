"""The git refs that a study keeps. Its journal knows every one, should someone remove it."""

from arbor.lab import Git, experiment_ref, keeping_ref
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


def restore_refs(git: Git, tree: Tree, moved_too: bool = False) -> None:
    """Put back the refs that are missing, and with `moved_too` also those that point elsewhere."""
    present = {} if moved_too else git.refs("refs/exps", "refs/heads", keeping_ref(tree.run))
    missing = {ref: commit for ref, commit in wanted_refs(tree).items() if ref not in present}
    if missing:
        existing = git.existing(missing.values())
        git.set_refs({ref: commit for ref, commit in missing.items() if commit in existing})
