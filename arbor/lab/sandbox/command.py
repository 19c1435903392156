"""Runs one command in a sandbox, and tells the sandbox's failure from the command's."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.compute.logs import tail
from arbor.lab.compute.processes import run_logged
from arbor.lab.compute.watchdog import Watchdog
from arbor.lab.sandbox import trackers
from arbor.lab.sandbox.protocol import Access, Sandbox
from arbor.text import one_line

# Once the sandbox stands, this writes to a file that was opened outside it. The command itself
# never gets that file, so it can't pass its own failure off as the sandbox's.
_CONFIRM_AND_RUN = """/bin/sh -c 'echo >&9 && exec "$@" 9>&-' sh "$@\""""


class SandboxFailed(LabError):
    """The sandbox could not start a command. That says nothing about the code under test."""


@dataclass(frozen=True)
class SealedCommand:
    sandbox: Sandbox
    access: Access
    argv: list[str]
    script: Path  # is written here, outside the checkout

    @property
    def confirmation(self) -> Path:
        """Return the file that is written last when the sandbox stands, and the command starts."""
        return self.script.with_suffix(".started")

    async def run(
        self,
        env: dict[str, str],
        log: Path,
        redact: Callable[[str], str],
        stdin: str = "",
        timeout: float | None = None,
    ) -> int | None:
        """Return the exit code, or None at the time limit.

        Raise `Exhausted` if it is stopped for the machine's sake, and `SandboxFailed` if it never
        started. Call this on the machine that runs the command, whose files the sandbox masks.
        """
        confirmation = self.confirmation
        confirmation.write_bytes(b"")
        opening = f"exec 9>> {shlex.quote(str(confirmation))}\n"
        script = opening + self.sandbox.wrap(self.access, _CONFIRM_AND_RUN)
        self.script.write_bytes(os.fsencode(script))

        written = [*self.access.writable, *filter(None, [self.access.checkpoints])]
        exit_code = await run_logged(
            ["/bin/sh", str(self.script), *self.argv],
            cwd=self.script.parent,
            env=trackers.redirect(env, self.access, self.sandbox.mounts),
            log=log,
            redact=redact,
            stdin=stdin,
            timeout=timeout,
            contained=self.sandbox.sealed,
            watchdog=Watchdog(self.script.parent, written),
        )
        if exit_code and not confirmation.read_bytes():
            problem = "A command could not be started"
            cure = "`arbor doctor` checks the sandbox. Once it works, resume."
            cause = one_line(tail(log).rpartition("\n")[2], 500)
            raise SandboxFailed(f"{problem}: {cause}. {cure}", public=f"{problem}. {cure}")
        return exit_code
