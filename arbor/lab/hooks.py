"""Runs the user's own scripts in their checkout, outside the sandbox."""

import shlex
import shutil
import stat
from pathlib import Path

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.compute.logs import tail
from arbor.lab.compute.processes import run_logged
from arbor.lab.sandbox.environment import keeping_library_paths, trusted_environment
from arbor.secrets import Secrets


def command_for(script: str, folder: Path) -> str:
    """Return the shell command that runs a hook, which needn't be executable."""
    file = folder / script
    if not file.is_file():
        raise UsageError(f"The hook {script} is not a file in {folder}.")
    path = shlex.quote(script if Path(script).is_absolute() else f"./{script}")
    if file.stat().st_mode & stat.S_IXUSR:
        return path
    interpreter = "python3" if script.endswith(".py") else "bash"
    return f"{interpreter} {path}"


async def run_trusted(
    name: str, command: str, config: Config, repo: Path, home: Path, env: dict[str, str]
) -> str:
    """Run a command, and return the last lines that it printed. Its log goes into `home`."""
    folder = repo / config.task.folder
    log = home / f"{name}.log"
    log.unlink(missing_ok=True)
    given = {
        "ARBOR_MAX_CYCLES": str(config.coordinator.max_cycles),
        "ARBOR_MAX_REPEATS": str(config.gate.max_repeats),
        "ARBOR_SANDBOX": config.sandbox.mode,
        "WORKSPACE_DIR": str(folder),
    }
    env = trusted_environment(config) | given | env
    exit_code = await run_logged(
        [shutil.which("bash") or "/bin/sh", "-c", command],
        cwd=folder,
        env=env | keeping_library_paths(env, home),
        log=log,
        redact=Secrets.of(config, repo),
    )
    if exit_code:
        failure = f"{name} exited with code {exit_code}."
        raise UsageError(
            f"{failure} Last lines:\n{tail(log)}",
            public=f"{failure} `arbor check` shows the user why.",
        )
    return tail(log)
