"""What is left to do when a study has ended for good, and the refs that it keeps."""

from arbor.errors import UsageError
from arbor.lab import (
    Git,
    Lab,
    experiment_ref,
    forget_worktrees,
    in_thread,
    keeping_ref,
    remove_tree,
)
from arbor.lab.checkouts import untrusted
from arbor.study.lifecycle import hooks
from arbor.study.steps import manual
from arbor.text import plain
from arbor.tree import Ledger, Tree, events as ev
from arbor.views.data.headline import headline
from arbor.views.report.report import write_report


def wanted_refs(tree: Tree) -> dict[str, str]:
    wanted = {keeping_ref(tree.run, commit): commit for commit in tree.commits}
    for node in (node for node in tree.walk() if node.experiment and node.commit):
        refs = [
            f"refs/heads/{node.branch}",
            experiment_ref(tree.started.base, str(node.experiment)),
        ]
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
    if lab.cluster:
        lab.cluster.cancel_all()
    if config.task.eval.manual:
        lab.git.set_refs({f"refs/heads/{manual.branch(tree)}": None})
    forget_worktrees(lab.repo, lab.git_dir, lab.work)
    for folder in ("nodes", "evals", "trunk", "scratch", "trained", "warm", "inputs"):
        remove_tree(lab.work / folder)
    for path in (lab.session.path, lab.work):
        await in_thread(untrusted.make_plain, path)


async def hand_to_the_hook(lab: Lab, ledger: Ledger) -> None:
    """Once the study has stopped, so that the hook finds the finished report."""
    if not (hook := lab.config.hooks.on_finalize):
        return
    session, tree = lab.session, ledger.tree
    result = headline(tree, session)
    env = {
        "ARBOR_TRUNK": tree.started.trunk,
        "ARBOR_SESSION": str(session.path),
        "ARBOR_REPORT": str(await in_thread(write_report, session)),
        "ARBOR_RESULT": str(session.path / "run_stats.json"),
        "ARBOR_HEADLINE": plain(result.sentence),
        "ARBOR_STANDING": result.standing,
    }
    try:
        command = hooks.command_for(hook, lab.repo / lab.config.task.folder)
        await hooks.run_trusted("on_finalize", command, lab.config, session, env, ledger.note)
    except UsageError as error:
        ledger.note(str(error))
