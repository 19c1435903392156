"""A node's diff, transcript, curves and picture, from the study's folder alone, and cut to a size to show."""

import base64
import csv
import json
import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor.text import clip, plain
from arbor.tree import MissingEvidence, Node, Session
from arbor.tree.session import PICTURE

NODE_LIMIT = 400_000  # characters of a diff, and of a transcript
MESSAGE_LIMIT = 12_000
EPISODES = 5
MOST_CURVES, MOST_POINTS, LARGEST_FILE = 8, 200, 2_000_000


def _inside(session: Session, file: Path) -> Path | None:
    path = file.resolve()
    return path if path.is_relative_to(session.path.resolve()) and path.is_file() else None


def diff(session: Session, node: str, limit: int = NODE_LIMIT) -> str:
    if not (path := _inside(session, session.node_dir(node) / "diff.patch")):
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return plain(file.read(limit)) + (
            "\n[... the rest is in diff.patch ...]" if file.read(1) else ""
        )


def _call(call: dict[str, Any]) -> str:
    """Arguments by name, so that code reads as code and not as a JSON string."""
    try:
        arguments = [f"{name}: {value}" for name, value in json.loads(call["arguments"]).items()]
    except (ValueError, AttributeError, RecursionError):  # a model wrote them
        arguments = [call["arguments"]]
    return "\n".join([f"→ {call['name']}", *arguments])


def _spoken(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    calls = [call["function"] for call in message.get("tool_calls") or []]
    return "\n".join(filter(None, [*parts, *map(_call, calls)]))


def _messages(session: Session, node: str) -> Iterator[dict[str, Any]]:
    """An executor keeps one file. The strategist keeps one for each episode, named in order."""
    folder = session.node_dir(node)
    for file in [*sorted(folder.glob("episodes/*.jsonl"))[-EPISODES:], folder / "transcript.jsonl"]:
        if path := _inside(session, file):
            with path.open(encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    with suppress(ValueError):  # torn by a crash, or still being written
                        yield json.loads(line)


def transcript(session: Session, node: str, limit: int = NODE_LIMIT) -> list[tuple[str, str]]:
    """The role and the words of each message; of a long transcript, the latest."""
    messages: deque[tuple[str, str]] = deque()
    size = dropped = 0
    for message in _messages(session, node):
        messages.append(
            (plain(message["role"]), plain(clip(_spoken(message), min(MESSAGE_LIMIT, limit // 4))))
        )
        size += len(messages[-1][1])
        while size > limit:
            size -= len(messages.popleft()[1])
            dropped += 1
    note = [("note", f"{dropped} earlier messages are in the study's folder.")] if dropped else []
    return [*note, *messages]


def left_by(session: Session, node: Node, name: str) -> bytes:
    """A file of its dev run. A view shows what there is, so one that has gone is empty."""
    run = node.last_dev_run
    if (
        run
        and (path := _inside(session, session.eval_dir(run.key) / name))
        and path.stat().st_size <= LARGEST_FILE
    ):
        with suppress(MissingEvidence):
            return session.evidence(run, name) or b""
    return b""


def picture_address(session: Session, node: Node) -> str:
    """For an <img>, in which an SVG can run nothing."""
    drawn = left_by(session, node, PICTURE)
    kind = "png" if drawn.startswith(b"\x89PNG") else "svg+xml"
    return f"data:image/{kind};base64,{base64.b64encode(drawn).decode()}" if drawn else ""


def _curve(session: Session, node: Node, name: str) -> list[tuple[float, float]]:
    """As DVC plots a table by default: its last column, against `step` or the row's number."""
    lines = left_by(session, node, name).decode(errors="replace").splitlines()
    try:
        rows = csv.DictReader(lines, delimiter="\t" if name.endswith(".tsv") else ",")
        found = [
            (float(row.get("step", place)), float([*row.values()][-1]))
            for place, row in enumerate(rows)
        ]
    except (ValueError, TypeError, csv.Error):  # a table, but no curve
        return []
    found = [point for point in found if all(map(math.isfinite, point))]
    return [*found[: -1 : len(found) // MOST_POINTS + 1], found[-1]] if len(found) > 1 else []


def curves(session: Session, node: Node, baseline: Node) -> list[dict[str, Any]]:
    run = node.last_dev_run
    names = [name for name in (run and run.files) or {} if name.endswith((".tsv", ".csv"))]
    return [
        {
            "name": plain(name.removeprefix("files/")),
            "node": own,
            "baseline": _curve(session, baseline, name),
        }
        for name in names[:MOST_CURVES]
        if (own := _curve(session, node, name))
    ]


def node_files(session: Session, node: str, limit: int = NODE_LIMIT) -> dict[str, Any]:
    return {"diff": diff(session, node, limit), "transcript": transcript(session, node, limit)}


def node_plots(session: Session, node: Node, baseline: Node) -> dict[str, Any]:
    found = {"curves": curves(session, node, baseline), "picture": picture_address(session, node)}
    return {name: value for name, value in found.items() if value}
