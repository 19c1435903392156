"""Renders the templates in `prompts/`."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from arbor.text import clip, number, one_line, plain


def render(name: str, /, **values: Any) -> str:
    """Fill in a template. Text from users and models goes in as values, never as a template."""
    template = _environment().get_template(f"{name}.jinja")
    return template.render(**values).strip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(number=number, line=one_line, clip=_clip_filter)
    return environment


def _clip_filter(text: str, limit: int) -> str:
    return clip(plain(text), limit).strip()
