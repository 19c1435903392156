"""`arbor clean`: removes a study's traces from the repository."""

from collections.abc import Iterator
from contextlib import closing

from arbor.handover import shipment
from arbor.lab import Git, experiment_ref, forget_worktrees, keeping_ref, remove_tree
from arbor.lab.compute.machines import open_cluster
from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.repo.project import STAGE_RESULTS
from arbor.lab.repo.stub import remove_stub
from arbor.lab.work_folder import WorkFolder
from arbor.study.lifecycle.refs import move_refs
from arbor.study.steps import manual
from arbor.tree import Ledger, Node, Session, Tree
from arbor.views.data.next_steps import FREE_OUTPUTS


def clean(
    session: Session,
    branches: bool,
    experiments: bool,
    stub: bool,
    losers: bool = False,
    stages: bool = False,
) -> Iterator[str]:
    """Yield a line for each thing removed or kept. The journal, report and logs always stay."""
    with closing(Ledger(session)) as ledger:
        tree = ledger.tree
        git = Git(session.repo)
        yield _remove_work(git, session, tree)
        if losers:
            yield from _remove_losers(git, tree)
        if stages:
            yield _forget_stages(git)
        if branches:
            yield from _remove_branches(git, session, tree)
        if experiments:
            yield from _remove_experiments(git, tree)
        if stub:
            yield _remove_stub(git)


def _remove_work(git: Git, session: Session, tree: Tree) -> str:
    """End the study's processes and jobs, and remove the folder that they work in."""
    config = tree.config
    study_id = tree.started.id
    kill_marked(STUDY_MARK, study_id)
    if cluster := open_cluster(config, study_id):
        cluster.cancel_all()
    work = WorkFolder.of(config, git.path, session.path, study_id).path
    git_dir = git.path / git("rev-parse", "--git-common-dir")
    forget_worktrees(git.path, git_dir, work)
    remove_tree(work)
    return f"Removed the worktrees and scratch files of {tree.run}."


def _recorded_nodes(tree: Tree) -> list[Node]:
    return [node for node in tree.walk() if node.experiment]


def _remove_losers(git: Git, tree: Tree) -> Iterator[str]:
    """Remove the refs that keep `dvc gc` from freeing the outputs of nodes that lost."""
    losers = [node for node in _recorded_nodes(tree) if node.has_lost]
    refs = {f"refs/heads/{node.branch}" for node in losers}
    refs |= {experiment_ref(tree.started.base, str(node.experiment)) for node in losers}
    refs &= git.refs("refs/heads", "refs/exps").keys()
    kept = move_refs(git, tree, dict.fromkeys(sorted(refs)))
    yield (
        f"Removed {len(refs) - len(kept)} of {len(refs)} branches and experiments of nodes that "
        f"lost. This frees their outputs: {FREE_OUTPUTS}"
    )
    yield from (f"{why} It stays." for why in kept.values())


def _forget_stages(git: Git) -> str:
    remove_tree(git.path / git("rev-parse", "--git-common-dir") / STAGE_RESULTS)
    return "Forgot what your stages made in all studies, and removed their held-out outputs."


def _remove_branches(git: Git, session: Session, tree: Tree) -> Iterator[str]:
    names = [tree.started.trunk, tree.tip_branch, shipment.branch_of(tree), manual.branch(tree)]
    names += [str(node.branch) for node in _recorded_nodes(tree)]
    branches = git.refs("refs/heads").keys() & {f"refs/heads/{name}" for name in names}
    known = {}
    if shipped := shipment.stored(session):
        known[f"refs/heads/{shipment.branch_of(tree)}"] = shipped.commit

    refs = [*sorted(branches), *git.refs(keeping_ref(tree.run))]
    kept = move_refs(git, tree, dict.fromkeys(refs), known)
    yield f"Removed {len(branches - kept.keys())} of {len(branches)} branches."
    yield from (f"{why} It stays." for why in kept.values())


def _remove_experiments(git: Git, tree: Tree) -> Iterator[str]:
    nodes = _recorded_nodes(tree)
    refs = {experiment_ref(tree.started.base, str(node.experiment)) for node in nodes}
    refs &= git.refs("refs/exps").keys()
    kept = move_refs(git, tree, dict.fromkeys(sorted(refs)))
    yield f"Removed {len(refs) - len(kept)} of {len(refs)} DVC experiments."
    yield from (f"{why} It stays." for why in kept.values())


def _remove_stub(git: Git) -> str:
    if remove_stub(git):
        return "Removed the .dvc stub."
    return "Left .dvc alone: it is not Arbor's stub, or it holds artifacts or your files."
