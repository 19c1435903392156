"""Picks the sandbox."""

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.lab.sandbox.protocol import Sandbox
from arbor.lab.sandbox.unsealed import Unsealed

_Backend = type[Bubblewrap | Landlock]
_BEST_FIRST: dict[str, _Backend] = {"bubblewrap": Bubblewrap, "landlock": Landlock}


def _allowed_backends(config: Config) -> list[_Backend]:
    if config.sandbox.backend == "auto":
        return list(_BEST_FIRST.values())
    return [_BEST_FIRST[config.sandbox.backend]]


def why_unconfined(config: Config) -> str:
    """Return why commands would run unconfined, with the cure, or else an empty text."""
    if config.sandbox.mode == "off":
        return "it is turned off"
    problems = []
    for backend in _allowed_backends(config):
        problem = backend.probe()
        if not problem:
            return ""
        problems.append(problem)
    return "; and ".join(problems)


def choose_sandbox(config: Config) -> Sandbox:
    """Return the best sandbox that works here. Refuse if none does, and the settings need one."""
    settings = config.sandbox
    problem = why_unconfined(config)
    if not problem:
        return next(backend() for backend in _allowed_backends(config) if not backend.probe())
    if settings.mode == "required":
        raise UsageError(f"sandbox=required, but {problem}.")
    if settings.mode == "auto" and settings.backend != "auto":
        raise UsageError(f"sandbox.backend is set, but {problem}.")
    if not settings.network:
        raise UsageError(f"sandbox.network=false needs the sandbox, but {problem}.")
    return Unsealed()


def check_model_may_write_code(config: Config) -> None:
    """Refuse to run a model's code unconfined, unless the user has turned the sandbox off."""
    if config.sandbox.mode == "off":
        return
    problem = why_unconfined(config)
    if problem:
        raise UsageError(
            f"A model would write code, and this machine has no sandbox: {problem}. "
            "That code could read and change all that you can. To allow that, add sandbox=off."
        )
