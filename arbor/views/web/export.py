"""A study to hand to a colleague: the page as one HTML file, and the nodes as CSV."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Mapping
from typing import Any

from arbor.text import cell
from arbor.tree import Session, Tree
from arbor.views.data import node_summary
from arbor.views.data.files import NODE_LIMIT, node_files
from arbor.views.rendering import TEMPLATES, render
from arbor.views.web.replay import Replay

EXPORT_LIMIT = 10_000_000  # characters of diffs, and of transcripts, shared among the nodes
CSV_COLUMNS = (
    "id parent status hypothesis dev dev_gain test final reason insight lesson "
    "attempts seconds tokens cost branch commit experiment"
)


def page(replay: Replay, files: dict[str, Any] | None = None) -> str:
    """With `files` the page stands alone. Without, it asks its server for them, and for news."""
    data = {"first": replay.since(0), "files": files}
    script = (TEMPLATES / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("page.html", tree=replay.tree, data=data, script=script, digest=digest)


def standalone_page(session: Session) -> str:
    replay = Replay(session)
    nodes = replay.catch_up().nodes
    limit = min(NODE_LIMIT, EXPORT_LIMIT // len(nodes))
    return page(replay, {id: node_files(session, id, limit) for id in nodes})


def csv_text(columns: list[str], rows: Iterable[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    for line in lines:
        csv.writer(out).writerow(cell(value) if isinstance(value, str) else value for value in line)
    return out.getvalue()


def nodes_csv(tree: Tree) -> str:
    return csv_text(CSV_COLUMNS.split(), (node_summary(tree, node) for node in tree.walk()))
