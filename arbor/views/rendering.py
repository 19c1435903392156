"""Renders the templates. Every value is escaped for the file that it lands in."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from arbor.text import duration, number, one_line, plain
from arbor.views.data import wording

TEMPLATES = Path(__file__).parent / "templates"
# An underscore inside a word means nothing in Markdown, and nor does punctuation that starts a block, further in.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )|#$"
)


def markdown_text(text: str, width: int = 2000) -> str:
    """One line that a Markdown renderer shows just as it is."""
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return _MARKDOWN.sub(
        lambda found: entities.get(found[0], f"\\{found[0]}"), one_line(text, width)
    )


def quiet_markdown(text: str, width: int = 2000) -> str:
    """The same, for a pull request, where @name would call a person, and "fixes #1" would close an issue."""
    return re.sub(r"(?<!\\)[@#](?=\w)", r"\g<0><!-- -->", markdown_text(text, width))


def with_code(text: str) -> str:
    """Arbor's own sentence, which may quote a model. Only what stands in backticks as plain words stays code."""
    parts = re.split(r"(`[\w .=-]+`)", text)
    return "".join(
        part if place % 2 else quiet_markdown(f"a{part}a")[1:-1] for place, part in enumerate(parts)
    )


def markdown_block(command: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return f"{fence}sh\n{plain(command)}\n{fence}"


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
        md=markdown_text, shell=markdown_block, number=number, signed=wording.signed
    )
    environment.filters.update(line=one_line, quiet=quiet_markdown, quotable=with_code)
    environment.globals.update(wording=wording, duration=duration)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
