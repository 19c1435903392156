"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Cwd = Annotated[
    Path,
    typer.Option(
        "--cwd",
        help="The repository.",
        exists=True,
        file_okay=False,
        resolve_path=True,
        show_default=False,
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", help="The project file, instead of arbor.yaml.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Settings, such as task=flights or profile=lite."
    ),
]
Run = Annotated[
    str | None,
    typer.Argument(help="A study's name or folder. Default: the latest.", show_default=False),
]
RunName = Annotated[str | None, typer.Option("--run-name", "--run", help="The study's name.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Never ask.")]
Goal = Annotated[str | None, typer.Option(help="The goal, as free text.")]
Mode = Annotated[
    str | None,
    typer.Option("--mode", "--interaction-mode", help="When the study asks you: ui.mode."),
]
HERE = Path()
