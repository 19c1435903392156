"""`arbor judge`: prints whether one commit beats another, and exits with the verdict."""

import asyncio
import sys
from pathlib import Path

import typer

from arbor.cli.ask import say
from arbor.config import Invocation
from arbor.errors import UsageError, explained
from arbor.handover.judge import judge
from arbor.lab import Git, preflight
from arbor.lab.repo import outputs
from arbor.lab.repo.written import Written
from arbor.text import plain

_PROVEN_GAIN = 0
_NO_PROVEN_GAIN = 1
_JSON = "verdict.json"
_MARKDOWN = "verdict.md"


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
        if output:  # before anything is measured
            outputs.check_free(_record(invocation.cwd), [output / _JSON, output / _MARKDOWN])
        judgement = asyncio.run(judge(invocation, base, head, _print_progress, direct))
        json_text = judgement.model_dump_json(indent=2) + "\n"
        markdown_text = judgement.as_markdown()
        if output:
            files = {output / _JSON: json_text.encode(), output / _MARKDOWN: markdown_text.encode()}
            outputs.save(_record(invocation.cwd), files)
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


def _record(cwd: Path) -> Written:
    preflight.check_usable(cwd)
    return Written(Path(Git(cwd)("rev-parse", "--show-toplevel")))


def _print_progress(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)
