"""Decides whether this machine may have a study's data, and run its candidates."""

import shutil
from pathlib import Path

from arbor.config import Config
from arbor.lab.ray.messages import Fitness
from arbor.lab.repo.python import Python
from arbor.lab.sandbox.choice import choose_sandbox, why_unconfined
from arbor.lab.sandbox.environment import trusted_environment


def examine(config: Config, store: Path, asks_for_token: bool) -> Fitness:
    """`store` is where the worker keeps the data. `asks_for_token` is said of the cluster."""
    if problem := _find_problem(config, store, asks_for_token):
        return Fitness(problem)
    python = Python.find(store, "", trusted_environment(config), environments=[])
    packages = {
        package.stem for folder in python.libraries for package in folder.glob("*.dist-info")
    }
    sandbox = choose_sandbox(config)
    return Fitness(
        sandbox=sandbox.name if sandbox.sealed else "no sandbox", packages=sorted(packages)
    )


def _find_problem(config: Config, store: Path, asks_for_token: bool) -> str:
    settings = config.sandbox
    if not shutil.which("git"):
        return "it has no git. Install it there"
    if settings.mode == "off":
        return ""
    if problem := why_unconfined(config):
        return f"it has no sandbox: {problem}"
    if settings.network and not choose_sandbox(config).closes_services:
        return (
            "its sandbox can't close Ray's ports, which needs seccomp's notifications. "
            "Use Linux 5.6 or later, or set sandbox.network=false"
        )
    if not asks_for_token:  # it guards the machines that join while a command runs
        return "Ray asks for no token there, so a command could use it. Set RAY_AUTH_MODE=token"
    for name in [*settings.readable, *settings.writable]:
        path = Path(name).expanduser()
        if path.is_absolute() and store.is_relative_to(path.resolve()):
            return (
                f"the sandbox's settings open {name}, and with it the held-out data in {store}. "
                "Open a smaller folder"
            )
    return ""
