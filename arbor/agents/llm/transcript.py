"""A conversation as chat messages, one JSON object a line, from which it can go on after a crash."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from arbor.errors import ArborError
from arbor.text import each_text
from arbor.tree.journal import append_line

# Beside the chat format's keys: `model` and `breaks` on a reply; `name` on a tool's result, and `final` if it ended the
# work; on a user turn, `opens` if it sets a new task, or `compacts` if it stands for all that came after the first one.
Message = dict[str, Any]


class Transcript:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, the conversation is kept in memory only."""
        self.messages: list[Message] = []
        self._path, self._length = path, 0
        if path and path.exists():
            whole_lines = path.read_bytes().split(b"\n")[:-1]  # a crash may have torn the last one
            self._length = sum(len(line) + 1 for line in whole_lines)
            try:
                self.messages = [json.loads(line) for line in whole_lines]
            except ValueError:
                raise ArborError(
                    f"{path} is damaged. Remove it, and the agent starts again from its edits."
                ) from None

    def append(self, message: Message, redact: Callable[[str], str]) -> None:
        """The model, too, sees only what is stored: it can't repeat a secret, and a resume changes no signed turn."""
        line = json.dumps(each_text(message, redact), ensure_ascii=False).encode(errors="replace")
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._length = append_line(self._path, self._length, line)
        self.messages.append(json.loads(line))

    def since(self, mark: str) -> list[Message]:
        """The last message that has this key, and all after it."""
        marked = [index for index, message in enumerate(self.messages) if mark in message]
        return self.messages[marked[-1] :] if marked else []

    def context(self) -> list[Message]:
        """What the model is sent."""
        compacted = self.since("compacts")
        return self.messages[:2] + compacted if compacted else self.messages

    def unanswered(self) -> list[Message]:
        """The tool calls of the last reply that have no result. Providers refuse a conversation with any."""
        reply, *after = self.since("model") or [{}]
        return list(reply.get("tool_calls", []))[
            sum(message["role"] == "tool" for message in after) :
        ]
