"""`arbor retry`: queues a node again, and resumes its study."""

from pathlib import Path

from arbor.cli.finding import find_study
from arbor.cli.operations.run import Place, resume_in_place
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.study.plans import check_retry
from arbor.tree import inbox, node_id


def retry_node(
    cwd: Path, run: str | None, node_name: str, overrides: list[str], *, later: bool, yes: bool
) -> None:
    """Queue the node. Then resume the study, unless it is running or `later` is set."""
    session = find_study(cwd, run)
    tree = session.load()
    node = node_id(node_name)
    check_retry(tree, node)
    is_live = session.is_live()
    if overrides and (is_live or later):
        raise UsageError("Settings can change only when a study resumes. Leave them out here.")

    inbox.send(session, inbox.Command(verb="retry", node=node))
    if is_live:
        print(f"Node {node} is queued for the running study.")
        return
    if later:
        print(f"Node {node} is queued for the next resume.")
        return

    # The retry counts as one more experiment, so the limit must leave room for it.
    max_cycles = max(tree.cycles + 1, tree.config.coordinator.max_cycles)
    invocation = Invocation(cwd=cwd, overrides=[f"coordinator.max_cycles={max_cycles}", *overrides])
    resume_in_place(session, invocation, yes, Place())
