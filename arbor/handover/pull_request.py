"""A shipment as a pull request: its text, and opening it through `gh`."""

import shlex
import shutil
import subprocess
from pathlib import Path, PurePosixPath

from arbor.errors import ArborError, UsageError
from arbor.gate.claim import Claim
from arbor.gate.statistics import CONFIDENCE
from arbor.handover.ablation import Share
from arbor.handover.changes import described
from arbor.handover.shipment import Shipment, branch_of
from arbor.lab import Git
from arbor.text import one_line
from arbor.tree import Node, Tree
from arbor.tree.session import BENCH
from arbor.views.data import wording
from arbor.views.data.caveats import warnings
from arbor.views.rendering import render

_MOST_LISTED = 15


def headline(outcome: Claim) -> str:
    return f"{wording.describe_change(outcome.metric, outcome.before, outcome.after, outcome.split, outcome.gain)}."


def proof(outcome: Claim) -> str:
    if outcome.interval:
        sure = f"The gain's {wording.interval(outcome.interval, CONFIDENCE).replace('interval', 'interval is')}"
        return f"{'Proven' if outcome.is_proven else 'Not proven'}. {sure}."
    if outcome.is_proven:
        return "Proven: the score is exact."
    return (
        "Not proven: noise could not be measured, so luck would look the same."
        if outcome.gain > 0
        else "No gain."
    )


def share_in_words(share: Share) -> str:
    if share.fate == "needed":
        return f"It stays because {share.why}."
    if share.gain is None:
        return "Later changes replaced it." if share.fate == "replaced" else ""
    sure = f" ({wording.interval(share.interval, CONFIDENCE)})" if share.interval else ""
    return f"Its own gain in {share.metric} is {wording.signed(share.gain)}{sure}."


def title(made: Shipment) -> str:
    kept, outcome = [share for share in made.shares if share.is_kept], made.outcome
    verb = "Raise" if outcome.after >= outcome.before else "Lower"
    result = f"{verb} {outcome.metric} from {outcome.before:.4g} to {outcome.after:.4g}"
    return one_line(kept[0].title if len(kept) == 1 else result, 100)


def _why_not(node: Node) -> str:
    """A reason may quote a log, which is no text for a pull request."""
    if node.status == "failed":
        return "It broke a rule" if node.void else "It got no score"
    if node.concern or node.carried:
        return "Held by the reviewer" if node.concern else "Likely helps, but unproven"
    return "No clear gain when tested further" if node.verdict else "No gain on dev"


def _measured(tree: Tree, base: str) -> str:
    """What a benchmark that Arbor wrote says of itself."""
    notes = Git(Path(tree.repo)).read(
        base, str(PurePosixPath(tree.config.task.folder, BENCH, "README.md"))
    )
    return next((it for it in (notes or "").split("\n\n") if not it.startswith("#")), "")


def _dev_commands(tree: Tree) -> str:
    """As one would type them. Empty where a person measures."""
    task = tree.config.task
    if not (dev := task.eval.dev):
        return ""
    scorer = dev if isinstance(dev, str) else shlex.join(["dvc", "repro", dev.stage])
    folder = task.folder and shlex.join(["cd", task.folder])
    steps = [folder, task.setup, task.eval.train, task.eval.produce, scorer]
    return "\n".join(filter(None, steps)).replace("{cwd}", ".").replace("{split}", "dev")


def text(tree: Tree, made: Shipment) -> str:
    lost = [
        node
        for node in tree.walk()
        if node.attempts and node.status != "merged" and not node.carried_by
    ]
    lost.sort(key=lambda node: ((gain := tree.dev_gain(node)) is None, -(gain or 0)))
    return render(
        "pull_request.md",
        tree=tree,
        made=made,
        headline=headline(made.outcome),
        proof=proof(made.outcome),
        kept=[share for share in made.shares if share.is_kept],
        dropped=[share for share in made.shares if not share.is_kept],
        lost=[(node, _why_not(node)) for node in lost[:_MOST_LISTED]],
        unlisted=len(lost[_MOST_LISTED:]),
        caveats=warnings(tree),
        confidence=CONFIDENCE,
        measured=_measured(tree, made.base),
        dev_commands=_dev_commands(tree),
        described=described,
    )


def check_gh() -> None:
    if not shutil.which("gh"):
        raise UsageError("--pr needs GitHub's `gh`. Install it, and run `gh auth login`.")


def open_request(tree: Tree, made: Shipment, text_file: Path, remote: str) -> str:
    """Pushes the branch, and opens its request or brings that up to date. Returns what `gh` said."""
    branch, repo = branch_of(tree), Path(tree.repo)

    def run(*command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )

    base = run("git", "branch", "--show-current").stdout.strip()
    done = run("git", "push", "--force-with-lease", "--", remote, f"refs/heads/{branch}")
    words = [f"--title={title(made)}", f"--body-file={text_file}"]
    if not done.returncode:
        done = run(
            "gh", "pr", "create", f"--head={branch}", *([f"--base={base}"] if base else []), *words
        )
        if "already exists" in done.stderr:
            done = run("gh", "pr", "edit", branch, *words)
    if done.returncode:
        raise ArborError(
            f"The branch and its text are ready, but `{done.args[0]}` failed:\n{done.stderr.strip()}"
        )
    return done.stdout.strip()
