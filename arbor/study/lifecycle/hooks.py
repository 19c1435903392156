"""The user's own scripts that run in their checkout, outside the sandbox."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab import run_logged, tail, trusted_environment
from arbor.lab.sandbox.environment import keeping_library_paths
from arbor.secrets import Secrets
from arbor.tree import Session


def command_for(script: str, repo: Path) -> str:
    """A hook needn't be executable."""
    path = shlex.quote(script if Path(script).is_absolute() else f"./{script}")
    if not (repo / script).is_file():
        raise UsageError(f"The hook {script} is not a file in {repo}.")
    return (
        path
        if (repo / script).stat().st_mode & 0o100
        else f"{'python3' if script.endswith('.py') else 'bash'} {path}"
    )


async def run_trusted(
    name: str,
    command: str,
    config: Config,
    session: Session,
    env: dict[str, str],
    say: Callable[[str], None],
) -> None:
    repo, log = session.repo / config.task.folder, session.path / f"{name}.log"
    log.unlink(missing_ok=True)
    limits = {
        "ARBOR_MAX_CYCLES": str(config.coordinator.max_cycles),
        "ARBOR_MAX_REPEATS": str(config.gate.max_repeats),
    }
    given = {"WORKSPACE_DIR": str(repo), "ARBOR_SANDBOX": config.sandbox.mode}
    env = trusted_environment(config) | limits | given | env
    exit_code = await run_logged(
        [shutil.which("bash") or "/bin/sh", "-c", command],
        cwd=repo,
        env=env | keeping_library_paths(env, session.path),
        log=log,
        redact=Secrets.of(config, session.repo),
    )
    if exit_code:
        failure = f"{name} exited with code {exit_code}."
        raise UsageError(
            f"{failure} Last lines:\n{tail(log)}",
            public=f"{failure} `arbor check` shows the user why.",
        )
    if printed := tail(log):
        say(printed)
