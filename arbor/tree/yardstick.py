"""Tells whether two studies measure the same thing."""

from arbor.tree import Split, Tree
from arbor.tree.memory import Yardstick, short_hash


def command_digest(tree: Tree, split: Split) -> str:
    task = tree.config.task
    return short_hash(repr((task.folder, task.eval.command(split))))


def yardstick_of(tree: Tree) -> Yardstick:
    command = command_digest(tree, tree.config.task.gate_split)
    return Yardstick(metric=tree.metric, direction=tree.objective.direction, command=command)
