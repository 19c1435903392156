"""Carries what runs have shown of the user's stages between a study and its workers."""

import json

from arbor.lab.dvc.dev_outputs import StageFiles, record_of
from arbor.lab.repo import atomic
from arbor.lab.work_folder import WorkFolder

Notes = dict[str, bytes]  # by their paths in the work folder's `stages`
_KINDS = ("seeded", "unseeded", "varying")


def read(work: WorkFolder, with_outputs_of: str | None = None) -> Notes:
    """Return the notes on the stages, and perhaps the list of a tree's outputs."""
    files = [file for kind in _KINDS for file in work.stages.glob(f"{kind}/[!.]*")]
    if with_outputs_of and record_of(work, with_outputs_of).exists():
        files.append(record_of(work, with_outputs_of))
    return {str(file.relative_to(work.stages)): file.read_bytes() for file in files}


def write(work: WorkFolder, notes: Notes) -> None:
    for name, content in notes.items():
        file = work.stages / name
        # A note that another job has only begun to write is empty.
        if content and not (file.exists() and file.read_bytes() == content):
            atomic.write(file, content)


def listed_outputs(work: WorkFolder, tree: str) -> list[str]:
    """Return the hashes of the outputs that executors get with some code."""
    record = record_of(work, tree)
    if not record.exists():
        return []
    stages = [StageFiles(**files) for files in json.loads(record.read_bytes())]
    return [name for stage in stages for name in stage.hashes.values()]
