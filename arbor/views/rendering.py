"""Renders the templates. Every value is escaped for the file that it lands in."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from arbor.digits import ScoreFormat
from arbor.text import duration, number, one_line, plain, start_and_end
from arbor.views.data import gain_text, state, wording
from arbor.views.data.gain_text import signed

TEMPLATES = Path(__file__).parent / "templates"

_MARKDOWN_SYNTAX = re.compile(
    r"""
      [\\`*\[\]<>|&~$]                      # syntax wherever it stands
    | (?<![^\W_])_ | _(?![^\W_])            # an underscore, unless it is inside a word
    | ^[-+#=]                               # the start of a list or a heading
    | (?:(?<=^\d)|(?<=^\d\d))[.)](?=[ ])    # the start of a numbered list
    | [#]$                                  # the end of a heading
    """,
    re.VERBOSE,
)
_HTML_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MENTION = re.compile(r"(?<!\\)[@#](?=\w)")
_INLINE_CODE = re.compile(r"(`[\w .=-]+`)")
_SHORTEST_FENCE = 3


def render(template: str, **values: Any) -> str:
    """Fill in a template. A name that it uses and `values` lacks is an error."""
    return _environment().get_template(template).render(values)


def markdown_text(text: str, width: int = 2000) -> str:
    """Return the text as one line that a Markdown renderer shows just as it is."""
    return _MARKDOWN_SYNTAX.sub(_escape, one_line(text, width))


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    return _HTML_ENTITIES.get(character, f"\\{character}")


def pull_request_text(text: str, width: int = 2000) -> str:
    """Escape text for a pull request, where @name calls a person and "fixes #1" closes an issue."""
    return _MENTION.sub(r"\g<0><!-- -->", markdown_text(text, width))


def text_with_code(text: str) -> str:
    """Escape a sentence of Arbor's, which may quote a model. Plain words in backticks stay code."""
    pieces = []
    for index, piece in enumerate(_INLINE_CODE.split(text)):
        is_code = index % 2 == 1
        if is_code:
            pieces.append(piece)
        else:
            # A letter at each end keeps the outer spaces, and stops the piece from being escaped
            # as the start or the end of a line.
            pieces.append(pull_request_text(f"a{piece}a")[1:-1])
    return "".join(pieces)


def score_cells(scores: Sequence[float]) -> str:
    """Return scores as neighbouring cells of a Markdown table, with the digits that part them."""
    return " | ".join(map(ScoreFormat.of(scores).score, scores))


def shell_block(command: str, language: str = "sh") -> str:
    """Return a fenced block whose fence is longer than any run of backticks in the command."""
    longest_run = max((len(run) for run in re.findall("`+", command)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    return f"{fence}{language}\n{plain(command)}\n{fence}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(["html", "svg"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        md=markdown_text,
        quiet=pull_request_text,
        quotable=text_with_code,
        shell=shell_block,
        line=one_line,
        start_and_end=start_and_end,
        number=number,
        cells=score_cells,
        signed=signed,
    )
    environment.globals.update(wording=wording, gain_text=gain_text, state=state, duration=duration)
    return environment
