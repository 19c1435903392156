"""`arbor judge`: prints whether one commit beats another, and exits with the verdict."""

import asyncio
import sys
from pathlib import Path

import typer

from arbor.cli.ask import say
from arbor.config import Invocation
from arbor.errors import UsageError, explained
from arbor.handover.judge import judge
from arbor.text import plain

_PROVEN_GAIN = 0
_NO_PROVEN_GAIN = 1


def judge_commits(
    invocation: Invocation,
    base: str,
    head: str,
    output: Path | None,
    *,
    as_json: bool,
    markdown: bool,
    direct: bool,
) -> None:
    """Print the verdict, and save it in the folder `output` if there is one."""
    try:
        judgement = asyncio.run(judge(invocation, base, head, _print_progress, direct))
        json_text = judgement.model_dump_json(indent=2) + "\n"
        markdown_text = judgement.as_markdown()
        if output:
            output.mkdir(parents=True, exist_ok=True)
            (output / "verdict.json").write_text(json_text, encoding="utf-8")
            (output / "verdict.md").write_text(markdown_text, encoding="utf-8")
    except Exception as error:  # noqa: BLE001
        # Exit code 1 is a verdict, which no error may pass for.
        raise UsageError(explained(error).public) from None

    if as_json:
        say(json_text)
    elif markdown:
        say(markdown_text)
    else:
        say(judgement.in_words())
    raise typer.Exit(_PROVEN_GAIN if judgement.verdict == "better" else _NO_PROVEN_GAIN)


def _print_progress(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)
