"""`arbor ship` and `arbor verify`: measure a study's result again, once the user agrees."""

import asyncio
import sys
from pathlib import Path

import typer

from arbor.cli.ask import confirm, say
from arbor.cli.consent import consent_to_send
from arbor.cli.finding import find_study
from arbor.config import Settings
from arbor.errors import UsageError
from arbor.handover import github, pull_request
from arbor.handover.recorded import unsandboxed_settings
from arbor.handover.ship import Shipping
from arbor.handover.shipment import TEXT, Shipment
from arbor.handover.verify import Refuted, Verifying
from arbor.lab import choose_sandbox
from arbor.tree import SESSIONS, Session, Tree
from arbor.tree.whereabouts import Whereabouts
from arbor.views.data.wording import count

_NOT_KEPT = {"idle": "dropped", "replaced": "folded"}
_REFUTED = 1
_INTERRUPTED = 130  # as a shell reports Ctrl-C


def find_session_and_overrides(cwd: Path, words: list[str]) -> tuple[Session, list[str]]:
    """Return the study that the words name, by default the latest, and the settings among them."""
    names = [word for word in words if "=" not in word]
    overrides = [word for word in words if "=" in word]
    if len(names) > 1:
        raise UsageError(f"Name one study, and not {' and '.join(names)}.")
    name = names[0] if names else None
    return find_study(cwd, name), overrides


def ship_result(
    session: Session,
    overrides: list[str],
    *,
    ablation: bool,
    pr: bool,
    remote: str,
    yes: bool,
    anyway: bool = False,
    rest: bool = False,
) -> None:
    """Make the branch and the pull request's text. With `pr`, also open the request."""
    if pr:
        github.check_gh()
    shipping = Shipping(session, overrides, ablation, anyway, rest)
    say(shipping.cost)
    if not _ask_consent(shipping.settings, shipping.tree, yes, is_costly=not shipping.was_measured):
        return

    try:
        shipment = asyncio.run(shipping.run(say))
    except KeyboardInterrupt:
        say("\nStopped. The runs so far are kept, and the same command goes on from there.")
        raise typer.Exit(_INTERRUPTED) from None
    text_file = session.path / TEXT
    _print_shipment(shipping.tree, shipment)
    say(f"\nThe branch: {shipping.branch}\nThe request's text: {text_file}")
    if shipping.unpushed and not pr:
        commits = count(shipping.unpushed, "commit")
        say(
            f"Your own branch has {commits} that no remote has. "
            "Push it first, or the request will include that."
        )

    if not pr:
        say("To open it: arbor ship --pr")
        return
    if not shipment.outcome.is_proven and not _agrees_to_unproven(shipment, yes, anyway):
        say("No request was opened.")
        return
    say(github.open_request(session, shipment, remote, consent_to_send(yes)))


def _agrees_to_unproven(shipment: Shipment, yes: bool, anyway: bool) -> bool:
    """Return whether to open a request for a result that isn't proven."""
    if shipment.outcome.gain <= 0 and not anyway:
        raise UsageError(
            "The branch is no better than its base, so no request was opened. "
            "To open one all the same, add --anyway."
        )
    if yes:
        return True
    if sys.stdin.isatty():
        return confirm("The gain is not proven, and the request will say so. Open it?")
    raise UsageError(
        "The gain is not proven, so no request was opened. To open one that says so, add --yes."
    )


def _print_shipment(tree: Tree, shipment: Shipment) -> None:
    say("\nThe result, from new runs. Where runs vary, it differs a little from the study's:")
    say(f"{pull_request.headline(shipment.outcome)} {pull_request.proof(shipment.outcome)}")
    for id, title in shipment.inherited.items():
        say(f"  {'earlier':<8}{title} ({id})")
    for share in shipment.shares:
        status = _NOT_KEPT.get(share.fate, "kept")
        words = pull_request.share_in_words(tree, shipment.outcome, share)
        say(f"  {status:<8}{share.title}. {words}".rstrip())


def verify_claim(session: Session, overrides: list[str], *, shipped: bool, yes: bool) -> None:
    """Print whether the study's claim holds, and exit with 1 if it doesn't."""
    verifying = Verifying(session, overrides, shipped)
    say("\n".join(verifying.plan))
    if not _ask_consent(verifying.settings, verifying.tree, yes):
        raise UsageError("Nothing was run.")
    try:
        evidence = asyncio.run(verifying.run(say))
    except Refuted as refuted:
        say(f"The recorded result does not hold: {refuted}")
        raise typer.Exit(_REFUTED) from None
    say(f"The recorded result holds. {evidence}")


def _ask_consent(settings: Settings, tree: Tree, yes: bool, is_costly: bool = True) -> bool:
    """Return whether to go on.

    A user at a terminal is asked about a cost or a risk, unless they gave --yes. Without a terminal
    it goes on, except that a study from `arbor pull` or from a host needs --yes if it would act
    outside the sandbox.
    """
    risks = unsandboxed_settings(settings, tree)
    if tree.started.pulled_from and not choose_sandbox(settings.config).sealed:
        risks.append("There is no sandbox here.")
    if risks:
        say("This study is someone else's, and it would act with your own rights:")
        for risk in risks:
            say(f"  {risk}")
    elif _leaves_its_sandbox(settings, tree):
        risks.append("Its code has run only in the host's sandbox, and there is none here.")
        say(f"{risks[0]} It would run with your own rights.")

    if yes or not (risks or is_costly):
        return True
    if sys.stdin.isatty():
        return confirm("Go on?")
    if risks:
        raise UsageError("Nothing was run. If you trust it, add --yes.")
    return True


def _leaves_its_sandbox(settings: Settings, tree: Tree) -> bool:
    is_from_a_host = Whereabouts.of(Path(tree.repo, SESSIONS, tree.run)).current is not None
    if not (is_from_a_host and tree.sealed) or settings.config.sandbox.mode == "off":
        return False
    return not choose_sandbox(settings.config).sealed
