"""Measurements that a person takes and enters, perhaps days apart."""

import math
import shlex

from arbor.errors import NeedsPerson, UsageError
from arbor.lab import Lab
from arbor.tree import ROOT, Code, Ledger, Node, Tree, events as ev


def branch(tree: Tree) -> str:
    """The branch that points to the code which the person is asked to measure."""
    return f"{tree.config.git.branch_prefix}/{tree.run}/to-measure"


def next_value(lab: Lab, ledger: Ledger, node: Node, code: Code) -> float:
    """Raises `NeedsPerson` if there is none yet."""
    if node.entered:
        return node.entered[0]
    tree, gate, taken = ledger.tree, lab.config.gate, len(node.runs("dev"))
    count = (
        gate.baseline_runs - taken
        if node is tree.trunk
        else gate.round_runs - taken % gate.round_runs
    )
    lab.git.set_refs({f"refs/heads/{branch(tree)}": code.commit})
    ledger.add(ev.Wanted(node=node.id, count=count))
    raise NeedsPerson(request(tree, node))


def request(tree: Tree, node: Node) -> str:
    what = "the baseline" if node.id == ROOT else f"node {node.id}"
    where = shlex.join(["--run-name", tree.run, "--cwd", tree.repo])
    return (
        f"Measure {tree.metric} {node.wanted} more {'time' if node.wanted == 1 else 'times'} for {what}, "
        f"whose code is at branch {branch(tree)}. Enter values as you get them: arbor record VALUE... {where}"
    )


def check(tree: Tree, values: list[float]) -> Node:
    if not (node := tree.awaited):
        raise UsageError(
            f"Study {tree.run} waits for no measurement. Resume it, and it will say what to measure."
        )
    if not values or not all(map(math.isfinite, values)):
        raise UsageError("Give one or more finite numbers.")
    if len(values) > node.wanted:
        raise UsageError(
            f"That is {len(values)} values, and this round has room for {node.wanted}. None was entered."
        )
    return node


def enter(ledger: Ledger, values: list[float]) -> None:
    ledger.add(ev.Entered(node=check(ledger.tree, values).id, values=values))
