"""A study to hand to a colleague: the page as one HTML file, and the nodes as CSV."""

import base64
import csv
import hashlib
import io
import json
import time
from collections.abc import Iterable, Mapping
from typing import Any

from arbor.text import cell
from arbor.tree import Session, Tree
from arbor.views.data import node_summary
from arbor.views.data.files import NODE_LIMIT, node_files, node_plots
from arbor.views.rendering import TEMPLATES, render
from arbor.views.web.replay import Replay

EXPORT_LIMIT = (
    10_000_000  # characters of diffs, of transcripts and of plots, shared among the nodes
)
SCRIPTS = ["elements", "chart", "tree", "panel", "main"]
CSV_COLUMNS = (
    "id parent status hypothesis dev dev_gain test final reason insight lesson "
    "attempts seconds tokens cost branch commit experiment"
)


def page(replay: Replay, files: dict[str, Any] | None = None) -> str:
    """With `files` the page stands alone. Without, it asks its server for them, and for news."""
    # As JSON in a <script>, only "<" could end the text early.
    data = json.dumps({"first": replay.since(0), "files": files, "made": time.time()}).replace(
        "<", "\\u003c"
    )
    script = "\n".join(
        (TEMPLATES / "page" / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("page/page.html", tree=replay.tree, data=data, script=script, digest=digest)


def standalone_page(session: Session) -> str:
    replay = Replay(session)
    tree = replay.catch_up()
    limit, files = min(NODE_LIMIT, EXPORT_LIMIT // len(tree.nodes)), {}
    for id, node in tree.nodes.items():
        plots = node_plots(session, node, tree.root)
        files[id] = node_files(session, id, limit) | (
            plots if len(json.dumps(plots)) <= limit else {}
        )
    return page(replay, files)


def csv_text(columns: list[str], rows: Iterable[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    for line in lines:
        csv.writer(out).writerow(cell(value) if isinstance(value, str) else value for value in line)
    return out.getvalue()


def nodes_csv(tree: Tree) -> str:
    return csv_text(CSV_COLUMNS.split(), (node_summary(tree, node) for node in tree.walk()))
