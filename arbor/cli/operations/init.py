"""`arbor init`: writes a contract with no model, and measures its baselines."""

from arbor.cli.ask import say
from arbor.cli.onboarding import questions
from arbor.cli.onboarding.contract import Contract
from arbor.cli.onboarding.screen import MEASURING, show_contract
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.measure.dry_run import dry_run


def write_contract(invocation: Invocation, yes: bool) -> None:
    """Ask for the contract's terms, or with `yes` guess them. Then save and show the contract."""
    contract = Contract(invocation)
    if contract.settings.config.task.example:
        raise UsageError("A bundled task has its contract already. Start it with `arbor run`.")
    if yes:
        questions.guess(contract)
    else:
        questions.interview(contract)

    # Saved first, so that a failed evaluation loses no answer.
    path = contract.save()
    assert path  # only a bundled task has no file, and init sets up none
    say(f"The settings are saved in {path}.\n{MEASURING}")
    try:
        measured = dry_run(contract.settings)
    except UsageError as error:
        advice = f"Fix that in {path.name}, or in your code and commit it. Then run `arbor check`."
        raise UsageError(f"{error}\n{advice}") from None
    show_contract(contract.settings.config, measured)
    say("Start the study with: arbor run")
