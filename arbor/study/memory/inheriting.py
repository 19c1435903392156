"""Gives a study what it inherits from the one that it goes on from: code, pile and toolbox."""

import stat
from functools import partial
from itertools import islice
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab import untrusted
from arbor.lab.dvc.commits import Commits
from arbor.lab.repo.held_out import HeldOut
from arbor.lab.repo.project import Project
from arbor.secrets import Secrets
from arbor.study.study import Study
from arbor.text import one_line
from arbor.tree import ROOT, Code, events as ev
from arbor.tree.memory import PILE_NODE, Origin

_MOST_TOOLS = 2000
_MOST_TOOLBOX_BYTES = 200_000_000
_LONGEST_TITLES = 4000  # characters


def check_respects_protection(project: Project, origin: Origin) -> None:
    """Refuse a baseline in which agents have changed what this study's evaluation relies on."""
    if not origin.changes:
        return
    if touched := _protected_edits(project, project.base, origin.changes[-1].commit):
        raise UsageError(
            f"Study {origin.study} changed {one_line(', '.join(touched), 300)}, which this study "
            "protects or hides. To make those changes your own, read them and run "
            f"`arbor merge {origin.study}`. Then try again."
        )


def _protected_edits(project: Project, before: str, after: str) -> list[str]:
    """Return the protected files and keys that differ, apart from those that Arbor writes."""
    git = project.git
    protection = project.protection
    touched = []
    for path in git.changed(before, after):
        # The earlier study has checked DVC's files, in which a node may declare its metrics.
        is_dvcs = path.startswith((".dvc/", ".arbor-eval/")) or path.endswith("dvc.yaml")
        is_closed = protection.is_protected(path) or project.policy.is_masked(path)
        if (is_closed and not is_dvcs) or protection.shadows(path):
            touched.append(path)
    old_values = protection.key_values(partial(git.content, before))
    new_values = protection.key_values(partial(git.content, after))
    return touched + [key for key in new_values if new_values[key] != old_values[key]]


async def take_up_pile(study: Study, project: Project, commits: Commits, secrets: Secrets) -> None:
    """Take what the earlier study carried through this study's gate, as its first node.

    It was never proven, so it is no part of the baseline. Each step can be done again.
    """
    tree = study.tree
    origin = tree.started.origin
    if not (origin and origin.pile):
        return
    if PILE_NODE not in tree.nodes:
        titles = one_line("; ".join(origin.pile.titles), _LONGEST_TITLES)
        hypothesis = f"What study {origin.study} carried\n\n{titles}"
        study.ledger.add(ev.Proposed(node=PILE_NODE, parent=ROOT, hypothesis=hypothesis))
    node = tree.nodes[PILE_NODE]
    baseline = str(tree.root.commit)
    if node.status == "pending" and not node.attempts:
        study.ledger.add(ev.Began(node=node.id, base=baseline))
    if node.attempts != 1:
        return
    if node.phase == "implement":
        files = (await commits.baseline(secrets, origin.pile.commit)).tree
        commit = project.git.commit_tree(files, [baseline], f"Node {node.id}: {node.title}")
        touched = _protected_edits(project, tree.start_commit, origin.pile.commit)
        study.ledger.add(
            ev.Implemented(
                node=node.id,
                code=Code(commit=commit, tree=files),
                report=f"Change: {node.detail}",
                void=f"void: {touched[0]} is protected" if touched else "",
            )
        )
    if node.phase:
        await study.advance(node)


def copy_toolbox(source: Path, target: Path, held_out: HeldOut, secrets: Secrets) -> list[str]:
    """Copy the earlier study's tools, and return the names of those that must stay behind."""
    if source.is_symlink() or not source.is_dir():
        return []
    target.mkdir(exist_ok=True)
    files = (name for name, mode in untrusted.walk(source) if stat.S_ISREG(mode))
    left_behind = []
    bytes_left = _MOST_TOOLBOX_BYTES
    for name in islice(files, _MOST_TOOLS):
        content = untrusted.read(source, name)
        if content is None or len(content) > bytes_left or _leaks(content, held_out, secrets):
            left_behind.append(name)
            continue
        untrusted.copy(source, target, [name])
        bytes_left -= len(content)
    return [*left_behind, *files]


def _leaks(content: bytes, held_out: HeldOut, secrets: Secrets) -> bool:
    if secrets.found_in(content) or held_out.has_copy(content):
        return True
    return bool(held_out.rows_in(content.decode(errors="replace")))
