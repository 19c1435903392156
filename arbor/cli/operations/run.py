"""`arbor run`: launches a new study, a stopped one, or a sweep."""

from arbor.cli.launch import launch, resume_study, run_sweep
from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.errors import UsageError


def run_study(
    invocation: Invocation, run_name: str | None, *, resume: bool, multirun: bool, yes: bool
) -> None:
    """Launch what the flags ask for, and exit with its code."""
    if multirun and resume:
        raise UsageError(
            "A sweep is resumed one study at a time: arbor run --resume --run-name NAME."
        )
    if multirun:
        run_sweep(invocation, run_name)
    elif resume:
        resume_study(invocation, run_name, yes)
    else:
        launch(compose(invocation), run_name, yes)
