"""What the user may ask for after a study: trunk in their own branch, and the study's traces gone."""

import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from arbor.config.schema.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.compute.slurm import SlurmCompute
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.experiments import experiment_ref
from arbor.lab.lab import remove_tree, work_dir
from arbor.lab.repo import preflight
from arbor.lab.repo.git import Git
from arbor.lab.repo.worktree import forget_worktrees
from arbor.study.steps import manual
from arbor.tree.ledger import Ledger
from arbor.tree.session import Session
from arbor.tree.tree import Tree

_REMOVAL = "Remove Arbor's evaluation stage"


def merge(session: Session, with_scaffold: bool) -> str:
    """The one place where Arbor changes the user's checkout. It is their merge: their name, hooks and config."""
    tree, git = session.load(), Git(session.repo)
    if not tree.merged:
        raise UsageError(f"Study {tree.run} merged nothing, so its trunk has no gain to bring in.")
    preflight.check_committed(git)
    if not git.attempt("merge-base", "--is-ancestor", str(tree.trunk.commit), "HEAD")[0]:
        removal = git("log", "-1", "--format=%h", f"--grep=^{_REMOVAL}$", f"{tree.trunk.commit}..HEAD")
        if with_scaffold and removal and not git.resolve(f"HEAD:{scaffold.SCRIPT}"):
            raise UsageError(f"Trunk is already merged, without Arbor's stage. Add that with: git revert {removal}")
        return f"The trunk of {tree.run} is already in this branch."
    commit = str(tree.trunk.commit) if with_scaffold else _without_scaffold(git, tree)
    message = f"Merge Arbor study {tree.run}"
    done = subprocess.run(["git", "merge", "--no-edit", "-m", message, commit], cwd=git.path, capture_output=True)
    output = (done.stdout + done.stderr).decode(errors="replace").strip()
    if done.returncode:
        raise ArborError(f"git could not finish the merge:\n{output}\nSettle it with git, or `git merge --abort`.")
    has_artifacts = git.resolve(f"HEAD:{scaffold.ARTIFACTS}")
    return output + ("\nTo put the artifacts in place: dvc checkout" if has_artifacts else "")


def _without_scaffold(git: Git, tree: Tree) -> str:
    """Trunk with each of Arbor's own files as it was before the study. Artifacts stay: they are the node's work."""
    base, trunk = tree.started.base, str(tree.trunk.commit)
    own = {*git.changed(base, str(tree.root.commit)), scaffold.LOCK} - {scaffold.ARTIFACTS}
    if git.resolve(f"{trunk}:{scaffold.ARTIFACTS}"):
        own = {path for path in own if not path.startswith(".dvc/")}
    before = {path: git.resolve(f"{base}:{path}") for path in own}
    return git.commit_on(trunk, before, _REMOVAL).commit


def clean(session: Session, branches: bool, experiments: bool, stub: bool) -> Iterator[str]:
    """Yields a line for each thing removed. The journal, the report and the logs always stay."""
    with closing(Ledger(session, str)) as ledger:
        tree, git = ledger.tree, Git(session.repo)
        kill_marked(STUDY_MARK, tree.started.id)
        config = Config.model_validate(tree.config)
        work = work_dir(config, git.path, session, tree.started.id)
        if config.compute.kind == "slurm":
            SlurmCompute(config, tree.started.id).cancel_all()
        forget_worktrees(git.path / git("rev-parse", "--git-common-dir"), work)
        remove_tree(work)
        yield f"Removed the worktrees and scratch files of {tree.run}."
        nodes = [node for node in tree.walk() if node.experiment]
        if branches:
            names = [tree.started.trunk, *(str(node.branch) for node in nodes)]
            names += [manual.branch(tree)] * config.task.eval.manual
            if in_use := next((name for name in names if git.checked_out_at(name)), None):
                raise UsageError(f"{in_use} is checked out. Switch to another branch first.")
            git.set_refs({f"refs/heads/{name}": None for name in names})
            yield f"Removed {len(names)} branches."
        if experiments:
            git.set_refs({experiment_ref(tree.started.base, str(node.experiment)): None for node in nodes})
            yield f"Removed {len(nodes)} DVC experiments."
        if stub:
            yield _remove_stub(git.path)


def _remove_stub(repo: Path) -> str:
    if scaffold.remove_stub(Git(repo)):
        return "Removed the .dvc stub."
    return "Left .dvc alone: it is not Arbor's stub, or it holds artifacts."
