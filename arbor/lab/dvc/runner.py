"""Runs short DVC operations on this machine."""

import tempfile
from pathlib import Path
from typing import Any

from arbor.errors import LabError
from arbor.lab.compute import jobs
from arbor.lab.compute.machines import Machines
from arbor.lab.work_folder import WorkFolder

_TIMEOUT = 3600  # seconds; DVC may copy large artifacts


class DvcRunner:
    def __init__(self, machines: Machines, work: WorkFolder, env: dict[str, str]) -> None:
        self._machines = machines
        self._work = work
        self._env = env
        self._site_cache: tempfile.TemporaryDirectory[str] | None = None

    async def run(
        self, operation: str, cwd: Path, keeps_site_cache: bool = False, **arguments: Any
    ) -> Any:
        """Call a function of `operations.py` in a process of its own, and return its result.

        With `keeps_site_cache`, DVC's databases serve the next such call too.
        """
        env = dict(self._env)
        if keeps_site_cache:
            self._site_cache = self._site_cache or tempfile.TemporaryDirectory(prefix="arbor-dvc-")
            env[jobs.SITE_CACHE] = self._site_cache.name
        function = f"arbor.lab.dvc.operations:{operation}"
        local = self._machines.local
        with self._work.scratch() as folder:
            job = jobs.Job(function, arguments, str(cwd), str(folder), env, _TIMEOUT)
            outcome = await jobs.wait(local, local.submit(job), job)
        if outcome.ending != "ok":
            self._work.check_disk()
            raise LabError(f"DVC could not {operation}: {outcome.error}")
        return outcome.value

    def close(self) -> None:
        if self._site_cache:
            self._site_cache.cleanup()
