"""Sends one worker whatever it lacks for a job."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass

from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import Actor, answer
from arbor.lab.ray import project_copy
from arbor.lab.ray.files import Outbox, batches, sizes_in
from arbor.lab.ray.messages import Base, Data, Job
from arbor.lab.repo.project import Project
from arbor.lab.work_folder import WorkFolder

_WORTH_TELLING = 100_000_000  # bytes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delivery:
    project: Project
    work: WorkFolder
    worker: Actor
    machine_name: str
    outbox: Outbox

    async def send_project(self, base: Base, data: Data, version: str) -> str:
        """Bring the worker's copy up to date. Return why it can't serve, or an empty text."""
        present = await answer(self.worker.version_of_data.remote())
        if present == version:
            return ""
        if present is None:
            objects = await in_thread(project_copy.objects_of_base, self.project, base)
            await self._send_objects(objects)
        await self._send_files(sizes_in(data.listing), is_data=True)
        outside = await in_thread(project_copy.outside_digests, self.project)
        return str(await answer(self.worker.furnish.remote(base, data, outside, version)))

    async def send_job(self, job: Job) -> None:
        objects = await in_thread(project_copy.objects_beyond_base, self.project, job.commit)
        await self._send_objects(objects)
        await self._send_files(sizes_in(job.artifacts, *job.work.listings()), is_data=False)

    async def _send_objects(self, objects: list[str]) -> None:
        missing = await answer(self.worker.missing_objects.remote(objects))
        if not missing:
            return
        with self.work.scratch() as scratch:
            name = await in_thread(self._pack, missing, str(scratch))
            pack = await in_thread(self.outbox.add, scratch, name)
            await self._send_files({pack.content: pack.size}, is_data=False)
        await answer(self.worker.add_pack.remote(pack.content))

    def _pack(self, objects: list[str], folder: str) -> str:
        """Pack git's objects in a folder, and return the name of the file."""
        # Git drafts a pack in its folder of objects, and can't move it from there to another disk.
        source = json.dumps(str(self.project.git_dir / "objects"), ensure_ascii=False)
        git = self.project.git.using(
            GIT_OBJECT_DIRECTORY=folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=source
        )
        listing = "".join(f"{name}\n" for name in objects).encode()
        options = ["--quiet", "--window=0"]
        whole = ["-c", "pack.packSizeLimit=0"]
        return f"pack-{git(*whole, 'pack-objects', *options, f'{folder}/pack', stdin=listing)}.pack"

    async def _send_files(self, sizes: Mapping[str, int], is_data: bool) -> None:
        if not sizes:
            return
        wanted = await answer(self.worker.missing_files.remote(list(sizes), is_data))
        missing = {digest: sizes[digest] for digest in wanted}
        total = sum(missing.values())
        if total > _WORTH_TELLING:
            log.warning("Sending %.1f GB to the Ray worker %s.", total / 1e9, self.machine_name)
        for pieces in batches(missing):
            contents = await in_thread(self.outbox.read, pieces)
            await answer(self.worker.write.remote(pieces, contents, is_data))
