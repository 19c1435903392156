"""Writes the text of a shipment's pull request."""

import shlex
from functools import partial
from math import inf
from pathlib import Path, PurePosixPath

from arbor.config import DvcStage, Task
from arbor.digits import ScoreFormat
from arbor.gate.claim import Claim
from arbor.gate.statistics import CONFIDENCE
from arbor.handover import request_file
from arbor.handover.ablation import Share
from arbor.handover.description import described
from arbor.handover.shipment import Shipment
from arbor.lab import Git
from arbor.lab.repo.notebook_diffs import diff_cells
from arbor.lab.repo.paths import SAVED_MODELS
from arbor.text import clip, one_line
from arbor.tree import Node, Session, Tree
from arbor.tree.session import BENCH
from arbor.views.data import gain_text
from arbor.views.data.caveats import warnings
from arbor.views.data.claim_text import changes, describe_changes
from arbor.views.data.objectives import unguarded_changes
from arbor.views.data.summary import score_format
from arbor.views.outgoing import Outgoing
from arbor.views.rendering import render

_MAX_LISTED = 15  # experiments that were not merged
_MAX_MODELS = 5
_MAX_TITLE = 100  # characters
_MAX_CELL_DIFF = 20_000  # characters, of the 65,536 that GitHub takes


def headline(claim: Claim) -> str:
    """Return a sentence on how the metric changed, and one for each objective."""
    return describe_changes(claim)


def proof(claim: Claim) -> str:
    """Say whether the gain is proven, and what is missing."""
    return claim.conclusion


def share_in_words(tree: Tree, claim: Claim, share: Share) -> str:
    """Say what a change adds to the others. The text is empty if that wasn't measured."""
    if share.fate == "needed":
        return f"It stays because {share.why}.{_when_first_tested(tree, share)}"
    if share.fate == "replaced":
        return (
            "Later changes rewrote all its lines, so whatever is left of it is in their commits."
            f"{_when_first_tested(tree, share)}"
        )
    if share.gain is None:
        return ""
    digits = _share_format(claim, share)
    gain = digits.gain(share.gain)
    if share.interval:
        gain += f" ({gain_text.interval(share.interval, CONFIDENCE, digits)})"
    words = f"Its own gain in {share.metric} on {tree.config.task.gate_split} is {gain}."
    if share.is_kept and share.interval and share.interval[0] <= 0:
        words += " That is likely a gain, though not a certain one."
    return words


def _when_first_tested(tree: Tree, share: Share) -> str:
    """Give the gate's measurement of a change whose own gain can no longer be measured."""
    verdict = tree.nodes[share.node].verdict
    gain = gain_text.verdict_gain(tree, verdict) if verdict else ""
    return f" When it was new, the study measured: {gain}." if gain else ""


def title(shipment: Shipment) -> str:
    """Return the title of the only change, or else the result."""
    kept = [share for share in shipment.shares if share.is_kept]
    if len(kept) == 1 and not shipment.inherited:
        return one_line(kept[0].title, _MAX_TITLE)
    won = changes(shipment.outcome)[0]
    verb = "Raise" if won.after >= won.before else "Lower"
    scores = f"from {won.digits.score(won.before)} to {won.digits.score(won.after)}"
    return one_line(f"{verb} {won.metric} {scores}", _MAX_TITLE)


def save_text(session: Session, shipment: Shipment) -> str:
    """Write the request's body in the study's folder. Return what to tell the user, if anything."""
    outgoing = Outgoing.of(session)
    body = text(outgoing.load(), shipment, _cell_diff(outgoing, shipment))
    return request_file.save(session, body)


def text(tree: Tree, shipment: Shipment, cell_diff: str = "") -> str:
    """Return the request's body, in Markdown."""
    lost = _lost_nodes(tree)
    measured = _benchmark_summary(tree, shipment.base)
    return render(
        "pull_request.md",
        tree=tree,
        made=shipment,
        headline=headline(shipment.outcome),
        proof=proof(shipment.outcome),
        kept=[share for share in shipment.shares if share.is_kept],
        dropped=[share for share in shipment.shares if share.fate == "idle"],
        unmeasured=[share for share in shipment.shares if share.fate in ("needed", "replaced")],
        in_words=partial(share_in_words, tree, shipment.outcome),
        lost=[(node, _why_not_merged(node)) for node in lost[:_MAX_LISTED]],
        unlisted=len(lost[_MAX_LISTED:]),
        caveats=warnings(tree),
        unguarded=unguarded_changes(tree),
        old_models=_unchanged_models(tree, shipment)[:_MAX_MODELS],
        confidence=CONFIDENCE,
        measured=measured,
        data_guide=f"{BENCH}/README.md" if measured else "",
        dev_commands=_dev_commands(tree.config.task),
        cell_diff=cell_diff,
        described=described,
        digits=partial(_share_format, shipment.outcome),
        dev_digits=score_format(tree),
    )


def _share_format(claim: Claim, share: Share) -> ScoreFormat:
    """Return the format of the metric in which a change's own gain was measured."""
    formats = {change.metric: change.digits for change in changes(claim)}
    return formats.get(share.metric, ScoreFormat())


def _cell_diff(study: Outgoing, shipment: Shipment) -> str:
    """Return how the branch changes notebooks, which git's own diff shows as JSON."""
    patch = diff_cells(Git(study.repo), shipment.base, shipment.commit, [])
    printable = patch.encode(errors="replace").decode()
    return clip(study.held_out.blank(printable), _MAX_CELL_DIFF)


def _lost_nodes(tree: Tree) -> list[Node]:
    """Return the nodes that ran and are not in trunk, the best on dev first."""

    def dev_gain(node: Node) -> float:
        gain = tree.dev_gain(node)
        return -inf if gain is None else gain

    tried = [node for node in tree.walk() if node.attempts]
    lost = [node for node in tried if node.status != "merged" and not node.carried_by]
    return sorted(lost, key=dev_gain, reverse=True)


def _why_not_merged(node: Node) -> str:
    """Return a fixed phrase, since the node's own reason may quote a log."""
    if node.status == "failed":
        return (
            "It broke a rule"
            if node.void
            else "Its last run failed, which says little about the idea"
        )
    if node.concern:
        return "Held by the reviewer"
    if node.carried:
        return "Likely helps, but unproven"
    if node.conflicts:  # its scores are those of the resolved code
        return "It conflicted with another change, and may have lost part of its idea in the merge"
    if node.verdict:
        return "No clear gain when tested further"
    if node.dev_alone is not None:
        return "No gain on dev, once combined with the other changes"
    return "No gain on dev"


def _unchanged_models(tree: Tree, shipment: Shipment) -> list[str]:
    """Return the task's committed files that look like trained models, and are as they were."""
    git = Git(Path(tree.repo))
    folder = tree.config.task.folder or "."
    files = git.paths("ls-tree", "-r", "--name-only", shipment.commit, "--", folder)
    changed = set(git.changed(shipment.base, shipment.commit))
    return [name for name in files if name in SAVED_MODELS and name not in changed]


def _benchmark_summary(tree: Tree, base: str) -> str:
    """Return the first paragraph of the README of a benchmark that Arbor wrote, if there is one."""
    path = PurePosixPath(tree.config.task.folder, BENCH, "README.md")
    readme = Git(Path(tree.repo)).read(base, str(path)) or ""
    for paragraph in readme.split("\n\n"):
        if not paragraph.startswith("#"):
            return paragraph
    return ""


def _dev_commands(task: Task) -> str:
    """Return the dev evaluation as one would type it, or an empty text if a person measures."""
    scorer = task.eval.dev
    if not scorer:
        return ""
    if isinstance(scorer, DvcStage):
        scorer = shlex.join(["dvc", "repro", scorer.stage])
    lines = []
    if task.folder:
        lines.append(shlex.join(["cd", task.folder]))
    steps = [task.prepare, task.setup, task.eval.train, task.eval.produce, scorer]
    lines += [step for step in steps if step]
    return "\n".join(lines).replace("{cwd}", ".").replace("{split}", "dev")
