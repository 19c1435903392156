"""A node's diff, transcript and picture, from the study's folder, cut to a size to show."""

import base64
import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor.text import clip, plain
from arbor.tree import PICTURE, MissingEvidence, Node, Session

MAX_CHARACTERS = 400_000  # of a diff, and of a transcript
_MAX_MESSAGE_LENGTH = 12_000
_MIN_MESSAGES = 4  # that fit in a transcript's limit, however long they are
_MAX_EPISODES = 5
_MAX_FILE_BYTES = 2_000_000


def node_files(session: Session, node: str, limit: int = MAX_CHARACTERS) -> dict[str, Any]:
    """Return a node's diff and transcript, for the page."""
    return {"diff": diff(session, node, limit), "transcript": transcript(session, node, limit)}


def _is_study_file(session: Session, path: Path) -> bool:
    """Return whether the path is a file, and no link leads it out of the study's folder."""
    target = path.resolve()
    return target.is_relative_to(session.path.resolve()) and target.is_file()


def diff(session: Session, node: str, limit: int = MAX_CHARACTERS) -> str:
    """Return the first `limit` characters of a node's diff."""
    path = session.node_dir(node) / "diff.patch"
    if not _is_study_file(session, path):
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        text = plain(file.read(limit))
        if file.read(1):
            text += "\n[... the rest is in diff.patch ...]"
    return text


def transcript(session: Session, node: str, limit: int = MAX_CHARACTERS) -> list[tuple[str, str]]:
    """Return the role and the text of the latest messages that fit in `limit` characters."""
    message_limit = min(_MAX_MESSAGE_LENGTH, limit // _MIN_MESSAGES)
    messages: deque[tuple[str, str]] = deque()
    size = 0
    dropped = 0
    for message in _read_messages(session, node):
        text = plain(clip(_message_text(message), message_limit))
        messages.append((plain(message["role"]), text))
        size += len(text)
        while size > limit:
            _, oldest = messages.popleft()
            size -= len(oldest)
            dropped += 1
    if dropped:
        messages.appendleft(("note", f"{dropped} earlier messages are in the study's folder."))
    return list(messages)


def _read_messages(session: Session, node: str) -> Iterator[dict[str, Any]]:
    # An executor keeps one file. The strategist keeps one for each episode, named in order.
    folder = session.node_dir(node)
    episodes = sorted(folder.glob("episodes/*.jsonl"))[-_MAX_EPISODES:]
    for path in [*episodes, folder / "transcript.jsonl"]:
        if not _is_study_file(session, path):
            continue
        with path.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                with suppress(ValueError):  # torn by a crash, or still being written
                    yield json.loads(line)


def _message_text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    for call in message.get("tool_calls") or []:
        parts.append(_tool_call_text(call["function"]))
    return "\n".join(part for part in parts if part)


def _tool_call_text(call: dict[str, Any]) -> str:
    """List the arguments by name, so that code reads as code and not as a JSON string."""
    try:
        arguments = [f"{name}: {value}" for name, value in json.loads(call["arguments"]).items()]
    except (ValueError, AttributeError, RecursionError):  # a model wrote them
        arguments = [call["arguments"]]
    return "\n".join([f"→ {call['name']}", *arguments])


def dev_run_file(session: Session, node: Node, name: str) -> bytes:
    """Return a file of a node's dev run. A view shows what there is, so a lost one is empty."""
    run = node.last_dev_run
    if run is None:
        return b""
    path = session.run_files.folder(run.key) / name
    if not _is_study_file(session, path) or path.stat().st_size > _MAX_FILE_BYTES:
        return b""
    try:
        return session.run_files.read(run, name) or b""
    except MissingEvidence:
        return b""


def is_png(picture: bytes) -> bool:
    """Return whether a scorer's picture is a PNG. Any other is an SVG."""
    return picture.startswith(b"\x89PNG")


def picture_url(session: Session, node: Node) -> str:
    """Return the scorer's picture as a data URL for an <img>, in which an SVG can run nothing."""
    picture = dev_run_file(session, node, PICTURE)
    if not picture:
        return ""
    media_type = "image/png" if is_png(picture) else "image/svg+xml"
    return f"data:{media_type};base64,{base64.b64encode(picture).decode()}"
