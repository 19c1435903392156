"""`arbor check`: measures the baselines, and audits the evaluation if asked."""

import asyncio

import typer

from arbor.audit.audit import MINUTES, audit
from arbor.cli.ask import say, warn
from arbor.cli.onboarding.screen import MEASURING, audit_screen, check_screen
from arbor.config import Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.errors import UsageError
from arbor.measure.dry_run import dry_run


def check_evaluation(
    invocation: Invocation, repeats: int, *, with_audit: bool, minutes: float | None
) -> None:
    """Print what the evaluations measure. Exit with 2 if the audit gets a false gain."""
    settings = compose(invocation)
    warn(*settings.notices_for("arbor"))
    say(MEASURING)

    if with_audit:
        _run_audit(settings, repeats, MINUTES if minutes is None else minutes)
        return
    if minutes is not None:
        raise UsageError("--minutes is for --audit.")
    measured = dry_run(settings, repeats)
    say(check_screen(settings.config, measured))


def _run_audit(settings: Settings, repeats: int, minutes: float) -> None:
    result = asyncio.run(audit(settings, _announce_and_agree, repeats, minutes, progress=say))
    say(check_screen(settings.config, result.measured))
    say(f"\n{audit_screen(result)}")
    if result.findings and result.findings.holes:
        say('\nTo have a model fix the evaluation, run `arbor`, and type "fix it".')
        raise typer.Exit(UsageError.exit_code)


def _announce_and_agree(cost: str, seconds: float) -> bool:
    say(cost)
    return True
