"""Shares the budget between trunk and its rival lines: widely early, and narrowly near the end."""

from dataclasses import dataclass

from arbor.agents.roles import Turn
from arbor.config import Config
from arbor.study.convergence import progress
from arbor.tree import ROOT, Node, Tree

PATIENCE = 3  # steps without a gain of its own, after which a line gets no more
# How many of trunk's experiments a stall lasts before a fresh line is opened. The wait doubles with
# each line that fails.
STALL = 4
_WAIT_AFTER_A_BARREN_LINE = 8  # times as long. Such a line suggests that no other design exists
_CREEP = 0.05  # of the study's whole gain. Less than that, all together, doesn't end a stall
ROOM = 6  # experiments that a fresh line needs
_MIN_STALL = 2  # trunk's experiments in a stall before any other line gets a turn
_LATEST_START = 0.7  # of the budget
_MAX_COMBINED = 3


@dataclass(frozen=True)
class Line:
    """Nodes that start from one another's code as it is, and have not taken trunk's place."""

    nodes: list[Node]
    best: Node | None
    misses: int  # since its best
    pace: float  # its mean gain in its latest steps
    is_barren: bool  # it has had its steps, and none beat the code that it started from

    @property
    def is_busy(self) -> bool:
        return any(map(_is_unfinished, self.nodes))


def _is_unfinished(node: Node) -> bool:
    return node.status in ("pending", "running")


def rivals(tree: Tree) -> list[Line]:
    """Return the lines of which no node has been kept."""
    members: dict[str, list[Node]] = {}
    for node in tree.rivals:
        members.setdefault(node.line, []).append(node)
    lines = []
    for nodes in members.values():
        if not any(node.is_kept for node in nodes):
            lines.append(_make_line(tree, nodes))
    return lines


def _make_line(tree: Tree, nodes: list[Node]) -> Line:
    best = None
    misses = 0
    best_scores = []  # after each step, oriented so that higher is better
    for node in nodes:
        if _is_unfinished(node):
            continue
        is_new_best = _improves_on(tree, best, node)
        if is_new_best:
            best = node
        # One that was ahead on dev and lost at the gate may only have suited dev.
        if is_new_best and not node.verdict:
            misses = 0
        else:
            misses += 1
        if best:
            best_scores.append(tree.objective.oriented(best.dev or 0))

    recent = best_scores[-(PATIENCE + 1) :]
    steps = len(recent) - 1
    pace = (recent[-1] - recent[0]) / steps if steps > 0 else 0
    has_gained = any((tree.dev_gain(node) or 0) > 0 for node in nodes)
    is_barren = best is not None and misses >= PATIENCE and not has_gained
    return Line(nodes, best, misses, pace, is_barren)


def _improves_on(tree: Tree, best: Node | None, node: Node) -> bool:
    if node.dev is None or node.lesson or node.concern:
        return False
    if not best:
        return True
    gain = tree.objective.gain_if_scored(best.dev, node.dev)
    return gain is not None and gain > 0


def _may_catch_up(tree: Tree, line: Line, experiments_left: float) -> bool:
    """Return whether a line is young, or is gaining fast enough to reach the tip in time."""
    if not line.best or line.misses >= PATIENCE:
        return False
    if len(line.nodes) <= PATIENCE:
        return True
    gap = tree.objective.gain_if_scored(line.best.dev, tree.tip.dev) or 0
    return gap <= line.pace * experiments_left


def _stall(tree: Tree) -> list[Node]:
    """Return the latest experiments, as far back as they have together gained next to nothing."""
    whole_gain = tree.objective.gain_if_scored(tree.root.dev, tree.tip.dev) or 0
    # With several objectives, a kept node's gain may lie in another than the metric.
    allowance = 0 if tree.config.task.objectives else _CREEP * whole_gain
    stalled = []
    for node in reversed(tree.finished):
        if node.is_kept:
            allowance -= abs(tree.dev_gain(node) or 0)
            if allowance <= 0 or node.start_from:
                break
        stalled.append(node)
    return stalled[::-1]


def turn(tree: Tree, config: Config) -> Turn:
    """Return the line that the next ideas are for. A trunk that is gaining keeps the budget."""
    trunks_turn = Turn()
    spent = progress(tree)
    if not (config.coordinator.rivals and config.convergence.enabled and spent):
        return trunks_turn
    stalled = _stall(tree)
    length = sum(not node.start_from for node in stalled)
    if length < _MIN_STALL:
        return trunks_turn

    experiments_left = tree.cycles * (1 - spent) / spent
    lines = rivals(tree)
    hopeful = [line for line in lines if _may_catch_up(tree, line, experiments_left)]
    if hopeful:
        return _turn_of_best_idle_line(tree, hopeful)

    has_room = experiments_left >= ROOM and spent <= _LATEST_START
    is_fresh_line_due = length >= _wait_for_a_fresh_line(stalled, lines)
    if has_room and is_fresh_line_due and not any(line.is_busy for line in lines):
        return Turn(start_from=ROOT)
    if length >= STALL:
        return Turn(combine=_near_misses_to_combine(tree, stalled))
    return trunks_turn


def _wait_for_a_fresh_line(stalled: list[Node], lines: list[Line]) -> int:
    """Return how many of trunk's experiments the stall must last."""
    tried_in_this_stall = len({node.line for node in stalled if node.start_from})
    barren = sum(line.is_barren for line in lines)
    factor: int = max(2**tried_in_this_stall, _WAIT_AFTER_A_BARREN_LINE**barren)
    return STALL * factor


def _turn_of_best_idle_line(tree: Tree, lines: list[Line]) -> Turn:
    starts = [line.best for line in lines if line.best and not line.is_busy]
    if not starts:
        return Turn()
    best = max(starts, key=lambda node: tree.objective.oriented(node.dev or 0))
    return Turn(start_from=best.id)


def _near_misses_to_combine(tree: Tree, stalled: list[Node]) -> list[str]:
    """Return the ids of the best nodes that lost at the gate, unless some were just combined."""
    if any(node.combine for node in [*stalled[-STALL:], *tree.running.values()]):
        return []
    gated = [node for node in stalled if node.verdict and not node.start_from]
    usable = [node for node in gated if not (node.is_kept or node.concern or node.lesson)]
    if len(usable) < 2:
        return []
    usable.sort(key=lambda node: tree.dev_gain(node) or 0, reverse=True)
    return [node.id for node in usable[:_MAX_COMBINED]]
