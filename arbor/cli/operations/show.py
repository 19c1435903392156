"""`arbor show`: prints a study, or one of its nodes."""

import json
import re
from pathlib import Path

from arbor.cli.finding import find_study
from arbor.tree import Node, Session, Tree, list_sessions
from arbor.views.data import find_node, load_now, node_summary
from arbor.views.data.headline import headline
from arbor.views.data.overview import with_nodes

_NODE_NAME = re.compile(r"n?\d+(\.\d+)*|root|baseline|trunk|best", re.IGNORECASE)


def show_study(cwd: Path, run: str | None, node_name: str | None, as_json: bool) -> None:
    """Print the study or the node. `arbor show 1.2` means that node of the latest study."""
    if run and not node_name and _names_a_node(cwd, run):
        node_name = run
        run = None
    session = find_study(cwd, run)

    if node_name:
        tree = load_now(session)
        _print_node(session, tree, find_node(tree, node_name), as_json)
    else:
        _print_tree(session, as_json)


def _names_a_node(cwd: Path, word: str) -> bool:
    """Return whether the word looks like a node's name, and is no study's."""
    if not _NODE_NAME.fullmatch(word):
        return False
    return all(session.name != word for session in list_sessions(cwd))


def _print_tree(session: Session, as_json: bool) -> None:
    if as_json:
        tree = load_now(session)
        data = with_nodes(tree, headline(tree, session))
        print(json.dumps(data, indent=2))
        return

    from arbor.views.terminal import rich_text

    rich_text.print_study(session)


def _print_node(session: Session, tree: Tree, node: Node, as_json: bool) -> None:
    if as_json:
        print(json.dumps(node_summary(tree, node), indent=2))
        return

    from arbor.views.terminal import rich_text

    console = rich_text.console()
    console.print(rich_text.node_card(tree, node))
    folder = session.node_dir(node.id)
    if folder.is_dir():
        footer = rich_text.text(f"\nIts diff, transcript and logs: {folder}", "dim")
        console.print(footer, soft_wrap=True)
