"""What is left to do when a study has ended for good, and the refs that it keeps."""

from arbor.errors import UsageError
from arbor.lab import Git, Lab, experiment_ref, forget_worktrees, in_thread, keeping_ref, remove_tree
from arbor.study.lifecycle import hooks
from arbor.study.steps import manual
from arbor.tree import Ledger, Tree, events as ev


def wanted_refs(tree: Tree) -> dict[str, str]:
    wanted = {keeping_ref(tree.run, commit): commit for commit in tree.commits}
    for node in (node for node in tree.walk() if node.experiment and node.commit):
        refs = [f"refs/heads/{node.branch}", experiment_ref(tree.started.base, str(node.experiment))]
        wanted |= dict.fromkeys(refs, str(node.commit))
    wanted[f"refs/heads/{tree.started.trunk}"] = str(tree.trunk.commit)
    return wanted | ({f"refs/heads/{tree.tip_branch}": str(tree.tip.commit)} if tree.pile else {})


def restore_refs(git: Git, tree: Tree, moved_too: bool = False) -> None:
    """The journal knows every ref, should someone remove one."""
    present = {} if moved_too else git.refs("refs/exps", "refs/heads", keeping_ref(tree.run))
    if missing := {ref: commit for ref, commit in wanted_refs(tree).items() if ref not in present}:
        existing = git.existing(missing.values())
        git.set_refs({ref: commit for ref, commit in missing.items() if commit in existing})


async def tidy_up(lab: Lab, ledger: Ledger) -> None:
    config, tree = lab.config, ledger.tree
    restore_refs(lab.git, tree)
    if tree.merged:
        ledger.add(ev.Digested(data=await in_thread(lab.data_digests)))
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
    for folder in ("nodes", "evals", "trunk", "scratch", "trained"):
        remove_tree(lab.work / folder)
