"""Keeps commands away from the user's experiment trackers, and gives each a private one.

A held-out run that logged to a shared tracker would show its scores to whoever can read there.
"""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

from arbor.config import Config
from arbor.lab import untrusted
from arbor.lab.compute.processes import STUDY_MARK
from arbor.lab.sandbox import tracker_redirect
from arbor.lab.sandbox.protocol import Access
from arbor.secrets import looks_secret

# MLflow's lies in the checkout, so that a reused stage brings along the models that it logged.
MLFLOW_STORE = ".arbor-mlruns"
# W&B's lies in the command's $TMPDIR, since a stage that writes links is never reused.
WANDB_STORE = ".arbor-wandb"
_REDIRECT = ".arbor-python"  # of the command's $TMPDIR

_MLFLOW_ADDRESS = "MLFLOW_TRACKING_URI"
_WANDB_KEY = "WANDB_API_KEY"
# For each tracker, the variable that opens it to dev runs and agents if the task names it.
_OPENERS = {"MLFLOW": _MLFLOW_ADDRESS, "WANDB": _WANDB_KEY}
_NO_KEY = "0" * 40  # for scripts that insist on a key, which nothing checks offline
_LEADS_TO_A_TRACKER = re.compile(r"(MLFLOW|WANDB)_(\w+_)?(URI|URL|DIR|FILE|ID|SERVICE|USERNAME)")
_ADDRESS_IN_A_COMMAND = re.compile(r"(?i)(?:mlflow|wandb|tracking)[\w.-]*[= ]['\"]?(http\S+)")
_LOCAL_STORE = re.compile(r"(?:file:(?://)?|sqlite:///)?(/[^?]*).*")


def opened_by(config: Config) -> list[str]:
    """Return the variables through which the task hands a tracker to dev runs and agents."""
    named = {*config.task.env, *config.task.vars}
    present = {*os.environ, *config.task.vars}
    return [name for name in _OPENERS.values() if name in named and name in present]


def notices(config: Config) -> list[str]:
    """Return a warning for each tracker that the task opens."""
    return [
        f"The task names {name}, so agents can read all that is in that tracker, such as the "
        "held-out scores of your own runs. An evaluation that only logs does not need it."
        for name in opened_by(config)
    ]


def withheld(config: Config) -> dict[str, str]:
    """Return the user's variables that lead to a tracker, and that no command gets."""
    opened = {name.partition("_")[0] for name in opened_by(config)}
    named = {*config.task.env, *config.task.vars}
    variables = {}
    for name, value in os.environ.items():
        match = _LEADS_TO_A_TRACKER.fullmatch(name)
        if match and match[1] not in opened and name not in named:
            variables[name] = value
    return variables


def without_trackers(config: Config, env: dict[str, str]) -> dict[str, str]:
    """Return commands' variables without the ways to a tracker. `env` has lost its secrets."""
    closed = withheld(config)
    kept = {name: value for name, value in env.items() if name not in closed}
    if os.environ.get(_WANDB_KEY):
        kept.setdefault(_WANDB_KEY, _NO_KEY)
    return kept


def addresses(config: Config, commands: list[str]) -> list[str]:
    """Return the trackers' addresses, whose ports stay closed even if a command names them."""
    found = list(withheld(config).values())
    if not opened_by(config):
        found += [url for command in commands for url in _ADDRESS_IN_A_COMMAND.findall(command)]
    return found


def stores_elsewhere(config: Config, repo: Path) -> list[Path]:
    """Return the trackers' files and folders to which the user's variables lead."""
    variables = withheld(config)
    paths = []
    if match := _LOCAL_STORE.fullmatch(variables.get(_MLFLOW_ADDRESS, "")):
        paths.append(Path(unquote(match[1])))
    if variables.get("WANDB_DIR", "").startswith("/"):
        paths.append(Path(variables["WANDB_DIR"], "wandb"))
    return [path for path in paths if not repo.is_relative_to(path.resolve())]


def redirect(env: dict[str, str], access: Access, mounts: bool) -> dict[str, str]:
    """Make a command's private trackers, and return its variables with the way to them."""
    checkout = access.repo if mounts else access.checkout
    tmp = Path("/tmp") if mounts else access.tmp
    is_held_out = not access.keeps_writes
    env = _without_access(env) if is_held_out else dict(env)

    if _MLFLOW_ADDRESS in env:
        tags = {"arbor.study_id": env.get(STUDY_MARK), "arbor.node": env.get("ARBOR_NODE")}
        env.setdefault("MLFLOW_RUN_CONTEXT", json.dumps(tags))
    else:
        env |= _private_mlflow(checkout / MLFLOW_STORE)

    mode = env.get("WANDB_MODE")
    if env.get(_WANDB_KEY, _NO_KEY) != _NO_KEY and mode != "offline":
        env.setdefault("WANDB_TAGS", f"arbor-node-{env.get('ARBOR_NODE')}")
    else:
        untrusted.make_folder(access.tmp, WANDB_STORE)
        env |= _private_wandb(tmp / WANDB_STORE, mode)

    # The folder is made anew, since the last command may have planted a module in it.
    untrusted.make_way(access.tmp, _REDIRECT)
    script = Path(tracker_redirect.__file__).read_bytes()
    untrusted.write(access.tmp, f"{_REDIRECT}/sitecustomize.py", script)
    env["ARBOR_PYTHON_HOOKS"] = str(tmp / _REDIRECT)  # for a command that sets PYTHONPATH itself
    search_path = [env["ARBOR_PYTHON_HOOKS"], env.get("PYTHONPATH")]
    env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    return env


def _without_access(env: dict[str, str]) -> dict[str, str]:
    """Return the variables without any tracker's address or key, even one that the task names."""
    kept = {}
    for name, value in env.items():
        is_key = name.partition("_")[0] in _OPENERS and looks_secret(name)
        if name == _WANDB_KEY:
            kept[name] = _NO_KEY
        elif not is_key and not _LEADS_TO_A_TRACKER.fullmatch(name):
            kept[name] = value
    return kept


def _private_mlflow(store: Path) -> dict[str, str]:
    return {
        tracker_redirect.MLFLOW_STORE: store.as_uri(),
        _MLFLOW_ADDRESS: store.as_uri(),
        # Plain files need no database driver, and no migration at each start.
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def _private_wandb(store: Path, users_mode: str | None) -> dict[str, str]:
    return {
        tracker_redirect.WANDB_STORE: str(store),
        "WANDB_MODE": "disabled" if users_mode == "disabled" else "offline",
        "WANDB_DIR": str(store),
        "WANDB_DATA_DIR": str(store / "data"),
        "WANDB_CACHE_DIR": str(store / "cache"),
        "WANDB_ERROR_REPORTING": "false",
    }
