"""Shares the budget between trunk and its rival lines: wider early, and narrower as the end nears."""

from dataclasses import dataclass

from arbor.agents.roles import Turn
from arbor.config import Config
from arbor.study.convergence import progress
from arbor.tree import ROOT, Node, Tree

PATIENCE = 3  # steps without a gain of its own, after which a line rests
STALL = 4  # trunk's misses in a row before a fresh line is opened. The wait doubles with each that comes to nothing
ROOM = 6  # experiments that a fresh line needs
_LATEST_START = 0.7  # of the budget


@dataclass(frozen=True)
class Line:
    """Nodes that start from one another's code as it is, and of which none has taken trunk's place."""

    nodes: list[Node]
    best: Node | None
    misses: int  # since its best
    pace: float  # its mean gain in its latest steps

    @property
    def is_busy(self) -> bool:
        return any(node.status in ("pending", "running") for node in self.nodes)


def rivals(tree: Tree) -> list[Line]:
    members: dict[str, list[Node]] = {}
    for node in tree.rivals:
        members.setdefault(node.line, []).append(node)
    return [
        _line(tree, nodes) for nodes in members.values() if not any(node.is_kept for node in nodes)
    ]


def _line(tree: Tree, nodes: list[Node]) -> Line:
    best, misses, heights = None, 0, []
    for node in (node for node in nodes if node.status not in ("pending", "running")):
        # One that was ahead on dev and lost at the gate may only have suited dev.
        is_usable = node.dev is not None and not (node.lesson or node.concern)
        if is_usable and (not best or (tree.objective.gain_if_scored(best.dev, node.dev) or 0) > 0):
            best, misses = node, misses + 1 if node.verdict else 0
        else:
            misses += 1
        heights += [tree.objective.oriented(best.dev or 0)] if best else []
    recent = heights[-1 - PATIENCE :]
    return Line(
        nodes, best, misses, (recent[-1] - recent[0]) / (len(recent) - 1) if len(recent) > 1 else 0
    )


def _may_catch_up(tree: Tree, line: Line, left: float) -> bool:
    """A young line gets its few steps. An older one must be gaining fast enough to reach the tip in time."""
    if not line.best or line.misses >= PATIENCE:
        return False
    gap = tree.objective.gain_if_scored(line.best.dev, tree.tip.dev) or 0
    return len(line.nodes) <= PATIENCE or gap <= line.pace * left


def turn(tree: Tree, config: Config) -> Turn:
    """Whom the next ideas are for. A trunk that is winning keeps the budget."""
    done = progress(tree)
    if not (config.coordinator.rivals and config.convergence.enabled and done):
        return Turn()
    left, lines = tree.cycles * (1 - done) / done, rivals(tree)
    since = tree.finished[len(tree.finished) - tree.misses :]
    stall = sum(not node.start_from for node in since)
    if stall < 2:
        return Turn()
    if hopeful := [line for line in lines if _may_catch_up(tree, line, left)]:
        free = [line.best for line in hopeful if line.best and not line.is_busy]
        return (
            Turn(max(free, key=lambda node: tree.objective.oriented(node.dev or 0)).id)
            if free
            else Turn()
        )
    opened = len({node.line for node in since if node.start_from})
    has_room = left >= ROOM and done <= _LATEST_START and not any(line.is_busy for line in lines)
    if has_room and stall >= STALL * 2**opened:
        return Turn(ROOT)
    near = [
        node
        for node in since
        if node.verdict and not (node.concern or node.start_from or node.lesson)
    ]
    has_combined = any(node.combine for node in [*since[-STALL:], *tree.running.values()])
    best = sorted(near, key=lambda node: -(tree.dev_gain(node) or 0))[:3]
    return (
        Turn(combine=[node.id for node in best])
        if stall >= STALL and len(best) > 1 and not has_combined
        else Turn()
    )
