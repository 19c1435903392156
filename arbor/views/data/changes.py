"""How the code of two nodes differs, without the files that Arbor generates or hides."""

import os
import subprocess

from pathspec import GitIgnoreSpec

from arbor.errors import UsageError
from arbor.tree.node import Node
from arbor.tree.tree import Tree
from arbor.views.data import wording

GENERATED = ["/.arbor-eval/", "/dvc.lock"]


def _commit(node: Node) -> str:
    if commit := node.commit or (node.code and node.code.commit):
        return commit
    raise UsageError(f"Node {node.id} has no code: it has not run. `arbor show` lists the nodes that have.")


def between(tree: Tree, old: Node, new: Node) -> str:
    command = ["git", "-C", tree.repo, "--literal-pathspecs", "diff", "--no-color", "--no-ext-diff"]
    command += ["--no-renames", _commit(old), _commit(new)]

    def git_diff(*args: str) -> bytes:
        done = subprocess.run([*command, *args], capture_output=True, check=False)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise UsageError(
                f"git can't compare {wording.name(old)} with {wording.name(new)} in {tree.repo}: {cause}. "
                "Each node's diff.patch is in the study's folder."
            )
        return done.stdout

    task = tree.config["task"]
    noise = GitIgnoreSpec.from_lines([*GENERATED, *task["hidden"], *task["labels"], *tree.started.private_files])
    changed = os.fsdecode(git_diff("--name-only", "-z", "--")).split("\0")
    paths = [path for path in changed if path and not noise.match_file(path)]
    return git_diff("--", *paths).decode(errors="replace") if paths else ""
