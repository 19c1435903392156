"""A node's diff and transcript, from the study's folder and nowhere else, cut to a size that can be shown."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor.text import clip, plain
from arbor.tree import Session

NODE_LIMIT = 400_000  # characters of a diff, and of a transcript
MESSAGE_LIMIT = 12_000
EPISODES = 5


def _inside(session: Session, file: Path) -> Path | None:
    path = file.resolve()
    return path if path.is_relative_to(session.path.resolve()) and path.is_file() else None


def diff(session: Session, node: str, limit: int = NODE_LIMIT) -> str:
    if not (path := _inside(session, session.node_dir(node) / "diff.patch")):
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return plain(file.read(limit)) + ("\n[... the rest is in diff.patch ...]" if file.read(1) else "")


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
        messages.append((plain(message["role"]), plain(clip(_spoken(message), min(MESSAGE_LIMIT, limit // 4)))))
        size += len(messages[-1][1])
        while size > limit:
            size -= len(messages.popleft()[1])
            dropped += 1
    note = [("note", f"{dropped} earlier messages are in the study's folder.")] if dropped else []
    return [*note, *messages]


def node_files(session: Session, node: str, limit: int = NODE_LIMIT) -> dict[str, Any]:
    return {"diff": diff(session, node, limit), "transcript": transcript(session, node, limit)}
