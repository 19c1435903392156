"""Renders the templates in `prompts/`. Text from users and models goes in as values, never as a template."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from arbor.text import clip, number, one_line, plain


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        number=number, line=one_line, clip=lambda text, limit: clip(plain(text), limit).strip()
    )
    return environment


def render(name: str, /, **values: Any) -> str:
    return _environment().get_template(f"{name}.jinja").render(**values).strip()
