"""A study to hand to a colleague: the page as one HTML file, and the nodes as CSV."""

import base64
import csv
import hashlib
import io
import json
import time
from collections.abc import Iterable, Mapping
from typing import Any

from arbor.text import cell, each_text
from arbor.tree import Session, Tree
from arbor.views.data import node_summary
from arbor.views.data.files import MAX_CHARACTERS, node_files
from arbor.views.data.plots import node_plots
from arbor.views.outgoing import Outgoing
from arbor.views.rendering import TEMPLATES, render
from arbor.views.web.glossary import glossary
from arbor.views.web.replay import Replay

# Characters of diffs, of transcripts and of plots, shared among the nodes.
_EXPORT_LIMIT = 10_000_000
_SCRIPTS = [
    "elements.js",
    "study.js",
    "header.js",
    "axes.js",
    "chart.js",
    "legend.js",
    "curves.js",
    "search.js",
    "rows.js",
    "scrolling.js",
    "tree.js",
    "panel.js",
    "main.js",
]
_CSV_COLUMNS = [
    "id",
    "parent",
    "status",
    "state",
    "hypothesis",
    "dev",
    "dev_gain",
    "test",
    "final",
    "reason",
    "insight",
    "lesson",
    "attempts",
    "seconds",
    "tokens",
    "cost",
    "branch",
    "commit",
    "experiment",
]


def page(replay: Replay, files: dict[str, Any] | None = None) -> str:
    """Return the page's HTML.

    With `files` the page stands alone. Without, it asks its server for them, and for updates.
    """
    first = replay.since(0)
    terms = glossary(replay.tree)
    data = json.dumps({"first": first, "files": files, "glossary": terms, "made": time.time()})
    # As JSON in a <script>, only "<" could end the text early.
    data = data.replace("<", "\\u003c")
    sources = [(TEMPLATES / "page" / name).read_text(encoding="utf-8") for name in _SCRIPTS]
    script = "\n".join(sources)
    # The page's content security policy lets only the script with this digest run.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("page/page.html", tree=replay.tree, data=data, script=script, digest=digest)


def standalone_page(session: Session) -> str:
    """Return the page with every node's files in it, so that it needs no server."""
    session = Outgoing.of(session)
    replay = Replay(session)
    tree = replay.catch_up()
    share = _EXPORT_LIMIT // len(tree.nodes)
    files = {}
    for id, node in tree.nodes.items():
        shown = node_files(session, id, min(MAX_CHARACTERS, share))
        shown |= node_plots(session, node, tree.root, share)
        files[id] = each_text(shown, session.held_out.blank)
    return page(replay, files)


def nodes_csv(tree: Tree) -> str:
    """Return CSV with a row for each node."""
    return csv_text(_CSV_COLUMNS, (node_summary(tree, node) for node in tree.walk()))


def csv_text(columns: list[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Return these columns of the rows as CSV, with no text that a spreadsheet would run."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(cell(name) for name in columns)
    for row in rows:
        values = [row.get(name) for name in columns]
        writer.writerow(cell(value) if isinstance(value, str) else value for value in values)
    return output.getvalue()
