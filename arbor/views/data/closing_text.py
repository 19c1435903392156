"""What is printed when a study stops."""

import shlex
import shutil
import sysconfig

from arbor.text import duration, plain
from arbor.tree import Session, Tree
from arbor.views.data import wording
from arbor.views.data.caveats import setup_warnings
from arbor.views.data.memory import describe_earlier_metrics, describe_origin
from arbor.views.data.next_steps import next_step
from arbor.views.data.objectives import Figure
from arbor.views.data.result import Conclusion, result
from arbor.views.data.state import ending


def closing(session: Session, tree: Tree) -> str:
    """Return why the study stopped, its result, how far that is proven, and the next step."""
    conclusion = result(session, tree)
    lines = [ending(tree), _totals(tree), "", conclusion.headline]
    lines += [f"  {figure}" for figure in _figures_not_in_headline(conclusion)]
    if conclusion.carried:
        lines.append(conclusion.carried)
    lines += _new_caveats(tree, conclusion)
    lines += ["", f"Report: {session.path / 'REPORT.md'}"]
    if step := next_step(tree, conclusion.lead):
        lines += [f"Next step. {step.purpose}:", *_path_setting(), f"  {step.command}"]
    return plain("\n".join(lines))


def outcome_lines(session: Session, tree: Tree) -> list[str]:
    """Return the headline, the gain on each split, and the caveats."""
    conclusion = result(session, tree)
    lines = [conclusion.headline]
    for gain in conclusion.gains:
        digits = gain.digits
        lines.append(
            f"  {gain.split}: {digits.score(gain.baseline)} -> {digits.score(gain.best)}, "
            f"gain {digits.gain(gain.gain)} ({gain.role}; {gain.certainty})"
        )
    lines += [f"  {figure}" for figure in conclusion.figures]
    if conclusion.carried:
        lines.append(conclusion.carried)
    return lines + conclusion.caveats


def _figures_not_in_headline(conclusion: Conclusion) -> list[Figure]:
    named = {change.metric for change in conclusion.lead.changes}
    return [figure for figure in conclusion.figures if figure.name not in named]


def _new_caveats(tree: Tree, conclusion: Conclusion) -> list[str]:
    """Return the caveats, with only a count of those that were printed as the study started."""
    warned = setup_warnings(tree)
    origin = describe_origin(tree)
    lines = [caveat for caveat in conclusion.caveats if caveat not in warned + origin]
    lines += describe_earlier_metrics(tree)
    if repeated := sum(caveat in warned for caveat in conclusion.caveats):
        warnings = wording.count(repeated, "warning")
        lines.append(f"Mind the {warnings} from the study's start, which the report also gives.")
    return lines


def _totals(tree: Tree) -> str:
    counts = f"{wording.count(tree.cycles, 'experiment')}, {len(tree.merged)} merged"
    if tree.merged:
        counts += f" (the best is {wording.name(tree.trunk)})"
    if tree.pile:
        counts += f", {len(tree.pile)} carried"
    if tree.running:
        counts += f", {len(tree.running)} unfinished"
    return f"{counts}, in {duration(tree.clock)}; {wording.spending(tree.usage)}."


def _path_setting() -> list[str]:
    """Return a line that sets PATH, if the next step wouldn't run without it."""
    if shutil.which("arbor") and shutil.which("dvc"):
        return []
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    return [f'  export PATH={scripts}:"$PATH"']
