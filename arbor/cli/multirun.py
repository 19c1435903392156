"""`arbor run -m`: one study for each combination of settings, and a comparison of them."""

import hashlib
import re
from dataclasses import replace
from datetime import datetime
from functools import partial

import typer

from arbor.cli.launch import Terminal, exit_code
from arbor.config.loading.sweep import sweep
from arbor.config.settings import Invocation, Settings
from arbor.errors import ArborError
from arbor.lab.repo.preflight import ignore_contents
from arbor.text import plain
from arbor.tree.session import Session
from arbor.views.report.comparison import compare


def run_sweep(invocation: Invocation, run_name: str | None) -> None:
    name = run_name or f"sweep-{datetime.now():%Y%m%d-%H%M%S}"
    jobs = sweep(invocation, partial(_sweep_job, name))
    ignore_contents(sweeps := invocation.cwd / ".arbor" / "sweeps")
    (sweeps / name).mkdir(exist_ok=True)
    print("\n" + compare(jobs, sweeps / name))
    raise typer.Exit(int(any(not session or exit_code(session.load()) for _, session in jobs)))


def _sweep_job(sweep_name: str, settings: Settings, varying: list[str]) -> tuple[list[str], Session | None]:
    """An independent study: it learns nothing from the others."""
    config = settings.config
    config = config.model_copy(update={"coordinator": config.coordinator.model_copy(update={"lessons": False})})
    label = " ".join(varying)
    words = "-".join(re.findall(r"[A-Za-z0-9]+", " ".join(override.partition("=")[2] for override in varying)))
    name = "-".join(filter(None, [sweep_name, words[:30], hashlib.sha256(label.encode()).hexdigest()[:4]]))
    terminal = Terminal(replace(settings, config=config), prefix=plain(f"{label} | "))
    try:
        if terminal.run(name):
            raise KeyboardInterrupt
    except ArborError as error:
        terminal.say(plain(f"arbor: {error}"))
        return varying, None
    return varying, terminal.session
