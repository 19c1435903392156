"""Picks the sandbox."""

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.lab.sandbox.protocol import Sandbox
from arbor.lab.sandbox.unsealed import Unsealed

_BACKENDS: dict[str, type[Bubblewrap | Landlock]] = {
    "bubblewrap": Bubblewrap,
    "landlock": Landlock,
}  # best first


def _allowed_backends(config: Config) -> list[type[Bubblewrap | Landlock]]:
    return [
        backend for name, backend in _BACKENDS.items() if config.sandbox.backend in ("auto", name)
    ]


def unavailable(config: Config) -> str:
    """Return why commands would run unconfined, with the cure, or an empty text if they wouldn't."""
    if config.sandbox.mode == "off":
        return "it is turned off"
    problems = []
    for backend in _allowed_backends(config):
        problems.append(backend.probe())
        if not problems[-1]:
            return ""
    return "; and ".join(problems)


def choose_sandbox(config: Config) -> Sandbox:
    settings = config.sandbox
    problem = unavailable(config)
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
    if config.sandbox.mode != "off" and (problem := unavailable(config)):
        raise UsageError(
            f"A model would write code, and this machine has no sandbox: {problem}. "
            "That code could read and change all that you can. To allow that, add sandbox=off."
        )
