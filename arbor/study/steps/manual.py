"""Measurements that a person takes and enters, perhaps days apart."""

import math
import shlex

from arbor.errors import NeedsPerson, UsageError
from arbor.lab import Git
from arbor.lab.repo.written import InTheWay
from arbor.study.lifecycle.refs import move_refs
from arbor.tree import ROOT, Code, Ledger, Node, Tree, events as ev


def branch(tree: Tree) -> str:
    """Return the branch that points to the code which the person is asked to measure."""
    return tree.branch("to-measure")


def next_value(git: Git, ledger: Ledger, node: Node, code: Code) -> float:
    """Return the next value that the person has entered. Raise `NeedsPerson` if there is none."""
    if node.entered:
        return node.entered[0]
    tree = ledger.tree
    gate = tree.config.gate
    taken = len(node.runs("dev"))
    if node is tree.trunk:
        count = gate.baseline_runs - taken
    else:
        count = gate.round_runs - taken % gate.round_runs
    ref = f"refs/heads/{branch(tree)}"
    kept = move_refs(git, tree, {ref: code.commit})
    if kept:
        raise InTheWay(
            f"{kept[ref]} It must move to the next code to measure. "
            f"Give it another name, and resume: git branch -m {shlex.quote(branch(tree))} NAME"
        )
    ledger.add(ev.Wanted(node=node.id, count=count))
    raise NeedsPerson(request(tree, node))


def request(tree: Tree, node: Node) -> str:
    """Return the words that ask the person for a node's measurements."""
    what = "the baseline" if node.id == ROOT else f"node {node.id}"
    times = "time" if node.wanted == 1 else "times"
    where = shlex.join(["--run-name", tree.run, "--cwd", tree.repo])
    return (
        f"Measure {tree.metric} {node.wanted} more {times} for {what}, "
        f"whose code is at branch {branch(tree)}. "
        f"Enter values as you get them: arbor record VALUE... {where}"
    )


def check(tree: Tree, values: list[float]) -> Node:
    """Return the node that the values are for. Raise `UsageError` if they can't be entered."""
    node = tree.awaited
    if not node:
        raise UsageError(
            f"Study {tree.run} waits for no measurement. "
            "Resume it, and it will say what to measure."
        )
    if not values or not all(map(math.isfinite, values)):
        raise UsageError("Give one or more finite numbers.")
    if len(values) > node.wanted:
        raise UsageError(
            f"That is {len(values)} values, and this round has room for {node.wanted}. "
            "None was entered."
        )
    return node


def enter(ledger: Ledger, values: list[float]) -> None:
    node = check(ledger.tree, values)
    ledger.add(ev.Entered(node=node.id, values=values))
