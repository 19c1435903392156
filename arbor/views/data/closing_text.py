"""What is printed when a study stops."""

import shlex
import shutil
import sysconfig

from arbor.text import duration, number, plain
from arbor.tree import Session, Tree
from arbor.views.data import wording
from arbor.views.data.gain_text import signed
from arbor.views.data.next_steps import commands
from arbor.views.data.result import result
from arbor.views.data.state import ending


def closing(session: Session, tree: Tree) -> str:
    """Return why the study stopped, what it achieved, and what the user can do next."""
    lines = [ending(tree), _totals(tree), ""]
    lines += outcome_lines(session, tree)
    lines += ["", f"Report: {session.path / 'REPORT.md'}"]
    for purpose, command in _commands_to_paste(tree).items():
        lines.append(f"{purpose}:\n  {command}")
    return plain("\n".join(lines))


def outcome_lines(session: Session, tree: Tree) -> list[str]:
    """Return the headline, the gain on each split, and the caveats."""
    conclusion = result(session, tree)
    lines = [conclusion.headline]
    for gain in conclusion.gains:
        lines.append(
            f"  {gain.split}: {number(gain.baseline)} -> {number(gain.best)}, "
            f"gain {signed(gain.gain)} ({gain.role}; {gain.certainty})"
        )
    lines += [f"  {figure}" for figure in conclusion.figures]
    if conclusion.carried:
        lines.append(conclusion.carried)
    return lines + conclusion.caveats


def _totals(tree: Tree) -> str:
    counts = f"{wording.count(tree.cycles, 'experiment')}, {len(tree.merged)} merged"
    if tree.merged:
        counts += f" (trunk is {wording.name(tree.trunk)})"
    if tree.pile:
        counts += f", {len(tree.pile)} carried"
    return f"{counts}, in {duration(tree.clock)}; {wording.spending(tree.usage)}."


def _commands_to_paste(tree: Tree) -> dict[str, str]:
    """Return the next steps, after a line that sets PATH if they wouldn't run without it."""
    steps = commands(tree)
    if not steps or (shutil.which("arbor") and shutil.which("dvc")):
        return steps
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    return {"Put arbor and dvc on PATH": f'export PATH={scripts}:"$PATH"', **steps}
