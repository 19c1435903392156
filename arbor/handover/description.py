"""Says what a change does and why, for someone who reviews it and knows nothing of the study."""

import re

from arbor.text import clip, one_line, plain
from arbor.tree import Node

_MAX_LENGTH = 1500  # characters
_LABEL = r"^[-#*\s]*(?:{names})\**:[*\s]*"
_FLAGS = re.IGNORECASE | re.MULTILINE
# An executor is asked for this paragraph. The rest of its report is about its own work.
_CHANGE = re.compile(_LABEL.format(names="change") + r"(?P<text>(?:.+\n?)+)", _FLAGS)
_REASON = re.compile(_LABEL.format(names="mechanism|hypothesis"), _FLAGS)
# From one of these labels on, a hypothesis is for the search, and a report is Arbor's own note.
_FOR_THE_STUDY = re.compile(
    r"(?:^[-#*\s]*|(?<=[.!?]) +\**)"
    r"(?:claim|observable|conflicts|left out|on merging trunk|the executor did not finish)\**:.*",
    _FLAGS | re.DOTALL,
)
_END_OF_SENTENCE = re.compile(r"(?<=[.!?])\s+")
_WHOLE_SENTENCE = re.compile(r"[A-Z`]\S*( \S+){2,}\.")  # as a line of a log is not
_WORKING_REMARK = re.compile(
    r"\b(let me|let's|i'll|i will|ran|run|runs|tried|try|checked|verified|confirmed|measured"
    r"|dev|scor\w+|evaluat\w+|baseline|hypothesis|predicted|variants?|experiments?|nodes?|trunk"
    r"|toolbox|report|finish\w*|turns|budget|next|could|might|maybe)\b",
    re.IGNORECASE,
)
_SHELL_COMMAND = re.compile(r"[a-z./][\w./-]*(?= ).*(?: --?[a-z]|[;|>]|&&)")
_MAX_TITLE = 72  # characters


def titled(node: Node) -> str:
    """Return the idea's title, or the executor's first sentence if that title is a command."""
    paragraph = _change_paragraph(node)
    if not (paragraph and _SHELL_COMMAND.match(node.title)):
        return node.title
    return one_line(_END_OF_SENTENCE.split(paragraph)[0].rstrip("."), _MAX_TITLE)


def described(node: Node) -> str:
    """Return what the executor says that it changed, or else the idea behind the change."""
    report = _FOR_THE_STUDY.sub("", plain(node.report))
    text = _change_paragraph(node)
    if not text:
        text = _first_statements(report) or _FOR_THE_STUDY.sub("", _REASON.sub("", node.detail))
    text = plain(clip(text, _MAX_LENGTH)).strip()
    return "" if text.rstrip(".") == titled(node) else text


def _change_paragraph(node: Node) -> str:
    change = _CHANGE.search(_FOR_THE_STUDY.sub("", plain(node.report)))
    text = change["text"].strip() if change else ""
    # It followed a label, so it may start in lower case. A name such as `lr_decay` stays as it is.
    return text[0].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text


def _first_statements(report: str) -> str:
    """Return those sentences of a report's first paragraph that aren't about the work itself."""
    paragraph = " ".join(report.strip().partition("\n\n")[0].split())
    sentences = filter(_WHOLE_SENTENCE.fullmatch, _END_OF_SENTENCE.split(paragraph))
    return " ".join(sentence for sentence in sentences if not _WORKING_REMARK.search(sentence))
