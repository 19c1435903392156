"""`arbor clean`: a study's traces removed."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from arbor.errors import UsageError
from arbor.handover import shipment
from arbor.lab import Git, experiment_ref, forget_worktrees, keeping_ref, remove_tree, scaffold
from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.compute.slurm import SlurmCompute
from arbor.lab.work_folder import WorkFolder
from arbor.study.steps import manual
from arbor.tree import Ledger, Session


def clean(session: Session, branches: bool, experiments: bool, stub: bool) -> Iterator[str]:
    """Yields a line for each thing removed. The journal, the report and the logs always stay."""
    with closing(Ledger(session)) as ledger:
        tree, git = ledger.tree, Git(session.repo)
        kill_marked(STUDY_MARK, tree.started.id)
        config = tree.config
        work = WorkFolder.of(config, git.path, session.path, tree.started.id).path
        if config.compute.kind == "slurm":
            SlurmCompute(config, tree.started.id).cancel_all()
        forget_worktrees(git.path, git.path / git("rev-parse", "--git-common-dir"), work)
        remove_tree(work)
        yield f"Removed the worktrees and scratch files of {tree.run}."
        nodes = [node for node in tree.walk() if node.experiment]
        if branches:
            names = [tree.started.trunk, *(str(node.branch) for node in nodes)]
            names += [tree.tip_branch] if tree.pile else []
            names += [shipment.branch_of(tree)] if shipment.stored(session) else []
            names += [manual.branch(tree)] if config.task.eval.manual else []
            if in_use := next((name for name in names if git.checked_out_at(name)), None):
                raise UsageError(f"{in_use} is checked out. Switch to another branch first.")
            git.set_refs(
                dict.fromkeys(
                    [*(f"refs/heads/{name}" for name in names), *git.refs(keeping_ref(tree.run))]
                )
            )
            yield f"Removed {len(names)} branches."
        if experiments:
            git.set_refs(
                {experiment_ref(tree.started.base, str(node.experiment)): None for node in nodes}
            )
            yield f"Removed {len(nodes)} DVC experiments."
        if stub:
            yield _remove_stub(git.path)


def _remove_stub(repo: Path) -> str:
    if scaffold.remove_stub(Git(repo)):
        return "Removed the .dvc stub."
    return "Left .dvc alone: it is not Arbor's stub, or it holds artifacts."
