"""What is left to do when a study has ended for good, and the refs that it keeps."""

from arbor.errors import UsageError
from arbor.lab.dvc.experiments import experiment_ref, keeping_ref
from arbor.lab.lab import Lab, remove_tree
from arbor.lab.repo.git import Git
from arbor.lab.repo.worktree import forget_worktrees
from arbor.study.lifecycle import hooks
from arbor.study.steps import manual
from arbor.tree.ledger import Ledger
from arbor.tree.tree import Tree


def refs(tree: Tree) -> dict[str, str]:
    """Every ref that the journal knows of, with its commit."""
    found = {keeping_ref(tree.run, commit): commit for commit in tree.commits}
    for node in tree.walk():
        if node.experiment and node.commit:
            found[f"refs/heads/{node.branch}"] = found[experiment_ref(tree.started.base, node.experiment)] = node.commit
    return found | ({f"refs/heads/{tree.started.trunk}": tree.trunk.commit} if tree.trunk.commit else {})


def restore_refs(git: Git, tree: Tree) -> None:
    """Should someone have removed one."""
    present = git.refs("refs/exps", "refs/heads", keeping_ref(tree.run))
    if missing := {ref: commit for ref, commit in refs(tree).items() if ref not in present}:
        existing = git.existing(missing.values())
        git.set_refs({ref: commit for ref, commit in missing.items() if commit in existing})


async def tidy_up(lab: Lab, ledger: Ledger) -> None:
    config, tree = lab.config, ledger.tree
    restore_refs(lab.git, tree)
    if hook := config.hooks.on_finalize:
        env = {"ARBOR_TRUNK": tree.started.trunk, "ARBOR_SESSION": str(lab.session.path)}
        try:
            command = hooks.command_for(hook, lab.repo)
            await hooks.run_trusted("on_finalize", command, config, lab.session, env, ledger.note)
        except UsageError as error:
            ledger.note(str(error))
    if lab.cluster:
        lab.cluster.cancel_all()
    if config.task.eval.manual:
        lab.git.set_refs({f"refs/heads/{manual.branch(tree)}": None})
    forget_worktrees(lab.repo, lab.git_dir, lab.work)
    for folder in ("nodes", "evals", "trunk", "scratch"):
        remove_tree(lab.work / folder)
