"""`arbor merge`: trunk in the user's own branch."""

import os
import subprocess

from arbor.errors import ArborError, UsageError
from arbor.lab import Git, preflight, scaffold
from arbor.tree import Session, Tree

_REMOVAL = "Remove Arbor's evaluation stage"


def merge_trunk(session: Session, with_scaffold: bool) -> str:
    """It is the user's merge: their name, hooks and config."""
    tree, git = session.load(), Git(session.repo)
    if tree.damage:
        raise ArborError(tree.damage)
    if not tree.merged:
        offer = f" To take what it carried, which is unproven: git merge {tree.tip_branch}" if tree.pile else ""
        raise UsageError(f"Study {tree.run} merged nothing, so its trunk has no gain to bring in.{offer}")
    preflight.check_committed(git)
    if not git.attempt("merge-base", "--is-ancestor", str(tree.trunk.commit), "HEAD")[0]:
        removal = git("log", "-1", "--format=%h", f"--grep=^{_REMOVAL}$", f"{tree.trunk.commit}..HEAD")
        if with_scaffold and removal and not git.resolve(f"HEAD:{scaffold.SCRIPT}"):
            raise UsageError(f"Trunk is already merged, without Arbor's stage. Add that with: git revert {removal}")
        return f"The trunk of {tree.run} is already in this branch."
    commit = str(tree.trunk.commit) if with_scaffold else _without_scaffold(git, tree)
    message = f"Merge Arbor study {tree.run}"
    done = subprocess.run(
        ["git", "merge", "--no-ff", "--no-edit", "-m", message, commit], cwd=git.path, capture_output=True
    )
    output = (done.stdout + done.stderr).decode(errors="replace").strip()
    if done.returncode:
        raise ArborError(f"git could not finish the merge:\n{output}\nSettle it with git, or `git merge --abort`.")
    has_artifacts = git.resolve(f"HEAD:{scaffold.ARTIFACTS}")
    return output + ("\nTo put the artifacts in place: dvc checkout" if has_artifacts else "")


def _without_scaffold(git: Git, tree: Tree) -> str:
    """Trunk with each of Arbor's own files as it was before the study. Artifacts stay: they are the node's work."""
    base, trunk = tree.started.base, str(tree.trunk.commit)
    assert tree.trunk.code
    own = {*git.changed(base, str(tree.root.commit)), *git.changed(tree.trunk.code.commit, trunk), scaffold.LOCK}
    own -= {scaffold.ARTIFACTS}
    if git.resolve(f"{trunk}:{scaffold.ARTIFACTS}"):
        own = {path for path in own if not path.startswith(".dvc/")}
    blobs = {path: git.resolve(f"{base}:{path}") for path in own}
    for path in (
        own & {"dvc.yaml", ".gitignore"} & set(git.changed(tree.started.code.commit, trunk))
    ):  # a node's edits stay
        text = git.read(trunk, path)
        blobs[path] = text and git("hash-object", "-w", "--stdin", stdin=os.fsencode(scaffold.removed_from(path, text)))
    return git.commit_on(trunk, blobs, _REMOVAL).commit
