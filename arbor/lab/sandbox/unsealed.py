"""Runs commands where there is no sandbox."""

import shlex

from arbor.lab.sandbox.protocol import Access


class Unsealed:
    """The `Sandbox` that enforces nothing."""

    name = "none"
    sealed = False
    closes_services = False
    mounts = False

    def wrap(self, access: Access, command: str) -> str:
        script = f"cd {shlex.quote(str(access.checkout / access.folder))} && exec {command}\n"
        if access.environments:  # they are read-only
            script = f"export UV_NO_SYNC=1\n{script}"
        return script

    def limits(self, network: bool) -> list[str]:
        return []  # every view of such a study says that it is not sealed
