"""Arguments that several commands share."""

import filecmp
import os
from pathlib import Path
from typing import Annotated

import typer

HELP_FLAGS = ["-h", "--help"]
HERE = Path()

Cwd = Annotated[
    Path,
    typer.Option(
        "--cwd",
        help="The project's folder. Default: the current one.",
        exists=True,
        file_okay=False,
        resolve_path=True,
        show_default=False,
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="A settings file to read instead of arbor.yaml."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings to change, such as budget.time=8h."),
]
Run = Annotated[
    str | None,
    typer.Argument(help="A study's name or folder. Default: the latest.", show_default=False),
]
RunName = Annotated[
    str | None, typer.Option("--run-name", "--run", help="The study's name. Default: the latest.")
]
NewRunName = Annotated[
    str | None,
    typer.Option("--run-name", "--run", help="The study's name. Default for a new one: the time."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with a stopped study, by default the latest.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[
    bool, typer.Option("--yes", "-y", help="Ask no questions, and agree to everything.")
]
Goal = Annotated[str | None, typer.Option(help="What should get better, in your own words.")]

# These flags are other spellings of settings.
MaxCycles = Annotated[int | None, typer.Option(help="How many experiments to run.")]
Mode = Annotated[
    str | None,
    typer.Option(
        "--mode",
        "--interaction-mode",
        help=(
            "When the study asks you: auto (never), direction (before new ideas), "
            "review (before each experiment) or collaborative (both)."
        ),
    ),
]
AllowNonBaseBranch = Annotated[
    bool,
    typer.Option("--allow-non-base-branch", help="Start even if you are not on the base branch."),
]
WebuiPort = Annotated[int | None, typer.Option(help="Show the study in a browser, on this port.")]
NoWebui = Annotated[
    bool, typer.Option("--no-webui", help="Serve no web page, even if ui.web_port is set.")
]


def find_config_file(typed: Path | None, cwd: Path) -> Path | None:
    """Return the full path of the file that `--config` names.

    A relative path may start at `--cwd` or at the shell's folder. It is refused if it names a file
    from each, and the two differ.
    """
    from arbor.errors import UsageError

    if typed is None:
        return None
    # Unlike pathlib, os.path leaves the name of an unknown user as it is.
    path = os.path.expanduser(typed)  # noqa: PTH111
    in_repository = Path(os.path.realpath(cwd / path))
    in_shell = Path(os.path.realpath(path))
    if not in_shell.is_file():
        return in_repository
    if not in_repository.is_file():
        return in_shell
    if not filecmp.cmp(in_repository, in_shell, shallow=False):
        raise UsageError(
            f"--config {typed} could be {in_repository} or {in_shell}, which differ. "
            "Give the full path."
        )
    return in_repository


def flag_overrides(
    max_cycles: int | None,
    mode: str | None,
    allow_non_base_branch: bool,
    webui_port: int | None,
    no_webui: bool,
) -> list[str]:
    """Return the settings that the flags stand for, as KEY=VALUE."""
    overrides = []
    if max_cycles is not None:
        overrides.append(f"coordinator.max_cycles={max_cycles}")
    if mode is not None:
        overrides.append(f"ui.mode={mode}")
    if allow_non_base_branch:
        overrides.append("git.allow_non_base_branch=true")
    if no_webui:
        overrides.append("ui.web_port=null")
    elif webui_port is not None:
        overrides.append(f"ui.web_port={webui_port}")
    return overrides
