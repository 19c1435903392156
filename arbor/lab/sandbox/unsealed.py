"""Runs commands where there is no sandbox."""

import shlex

from arbor.lab.sandbox.protocol import Access


class Unsealed:
    name, sealed, mounts = "none", False, False

    def wrap(self, access: Access, command: str) -> str:
        no_sync = (
            "export UV_NO_SYNC=1\n" if access.environments else ""
        )  # the environment is read-only
        return (
            f"{no_sync}cd {shlex.quote(str(access.checkout / access.folder))} && exec {command}\n"
        )

    def limits(self, network: bool) -> list[str]:
        return []  # every view of such a study says that it is not sealed
