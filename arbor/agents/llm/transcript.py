"""Stores a conversation as chat messages, one JSON object a line, so that it survives a crash."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor.agents.llm.pictures import format_of, without_pictures
from arbor.errors import ArborError
from arbor.text import each_text
from arbor.tree import digest
from arbor.tree.journal import append_line

# A message in the chat format, with these keys of Arbor's own:
#   on a reply          `model`: the model that gave it
#                       `breaks`: where its thinking, text and calls were interleaved
#   on a tool's result  `name`: the tool's name
#                       `final`: the call ended the work
#                       `pictures`: the names of their files, or in a context their bytes
#   on a user's turn    `opens`: it sets a new task
#                       `compacts`: it stands for all that came after the first user's turn
Message = dict[str, Any]

_OPENING_MESSAGES = 2  # the system prompt and the brief, which outlast every compaction
_PICTURES = "pictures"  # a folder


class Transcript:
    """The messages of one conversation. Without a path, they are kept in memory only."""

    def __init__(self, path: Path | None = None) -> None:
        self.messages: list[Message] = []
        self._path = path
        self._stored_bytes = 0
        self._pictures: dict[str, bytes] = {}  # by name
        if path and path.exists():
            self._load(path)

    def _load(self, path: Path) -> None:
        # What follows the last line break is a line that a crash has torn.
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        self._stored_bytes = sum(len(line) + 1 for line in whole_lines)
        try:
            self.messages = [json.loads(line) for line in whole_lines]
        except ValueError:
            advice = "Remove it, and the agent starts again from its edits."
            raise ArborError(f"{path} is damaged. {advice}") from None

    def append(self, message: Message, redact: Callable[[str], str]) -> None:
        """Store a message without its secrets.

        The model, too, sees only what is stored. So it can't repeat a secret, and a resume changes
        no signed turn.
        """
        redacted = each_text(message, redact)
        line = json.dumps(redacted, ensure_ascii=False).encode(errors="replace")
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._stored_bytes = append_line(self._path, self._stored_bytes, line)
        self.messages.append(json.loads(line))

    def keep_picture(self, picture: bytes) -> str:
        """Store a picture beside the transcript, once. Return its name, for a message to hold."""
        name = _name_of(picture)
        self._pictures[name] = picture
        if self._path:
            folder = self._path.with_name(_PICTURES)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(picture)
        return name

    def _picture(self, name: str) -> bytes | None:
        """Return a stored picture, or None if its file is gone or damaged."""
        if self._path and name not in self._pictures:
            with suppress(OSError):
                picture = (self._path.with_name(_PICTURES) / name).read_bytes()
                self._pictures[_name_of(picture)] = picture
        return self._pictures.get(name)

    def since(self, mark: str) -> list[Message]:
        """Return the last message that has this key and all after it, or none if no message has."""
        for index in reversed(range(len(self.messages))):
            if mark in self.messages[index]:
                return self.messages[index:]
        return []

    def context(self) -> list[Message]:
        """Return the messages that the model is sent."""
        messages = self.messages
        since_compaction = self.since("compacts")
        if since_compaction:
            messages = self.messages[:_OPENING_MESSAGES] + since_compaction
        return [self._with_pictures(message) for message in messages]

    def _with_pictures(self, message: Message) -> Message:
        if "pictures" not in message:
            return message
        pictures = [self._picture(name) for name in message["pictures"]]
        if not all(pictures):
            return without_pictures([message])[0]
        return message | {"pictures": pictures}

    def steps(self) -> list[Message]:
        """Return the messages since the brief or the last summary, which a compaction removes."""
        since_compaction = self.since("compacts")
        if since_compaction:
            return since_compaction[1:]
        return self.messages[_OPENING_MESSAGES:]

    def unanswered(self) -> list[Message]:
        """Return the last reply's tool calls that have no result, which providers would refuse."""
        since_reply = self.since("model")
        if not since_reply:
            return []
        calls: list[Message] = since_reply[0].get("tool_calls", [])
        answered = sum(message["role"] == "tool" for message in since_reply)
        return calls[answered:]


def _name_of(picture: bytes) -> str:
    return f"{digest(picture)}.{format_of(picture)}"
