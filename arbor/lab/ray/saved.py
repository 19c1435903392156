"""The study's copy of a run's checkpoints, which outlives the worker that wrote them."""

import json
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.ray.errand import Running
from arbor.lab.ray.files import Entry, Outbox, Store, sizes_in
from arbor.lab.ray.messages import Saved
from arbor.lab.repo import atomic


class SavedCopy:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = folder / "files"
        self._record = folder / "saved.json"  # written last, so it names only whole files

    def read(self) -> Saved | None:
        if not self._record.exists():
            return None
        seconds, entries = json.loads(self._record.read_bytes())
        return Saved(seconds, {name: Entry(*entry) for name, entry in entries.items()})

    def offer(self, outbox: Outbox) -> Saved | None:
        """Return the copy, with its files ready to be sent."""
        saved = self.read()
        for digest in sizes_in(saved.listing if saved else {}):
            outbox.add(self._files, digest)
        return saved

    async def update(self, running: Running, saved: Saved) -> None:
        await running.fetch(Store(self._files, self._folder / "drafts"), saved.listing)
        atomic.write(self._record, json.dumps([saved.seconds, saved.listing]).encode())
        needed = sizes_in(saved.listing)
        for file in self._files.iterdir():
            if file.name not in needed:
                file.unlink()

    def remove(self) -> None:
        self._record.unlink(missing_ok=True)
        untrusted.remove_tree(self._folder)
