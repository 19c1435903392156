"""Decides which folders get an overlay under bubblewrap, so that writes there change nothing."""

from pathlib import Path

from arbor.lab.sandbox.home import HomeView
from arbor.lab.sandbox.overlays import Overlay, needs_memory
from arbor.lab.sandbox.protocol import Access


class Layers:
    """The overlays of one command."""

    def __init__(self, access: Access, view: HomeView, trial: tuple[str, ...]) -> None:
        """`trial` is a command that shows whether the sandbox starts."""
        self._access = access
        self._trial = trial
        self.home = access.cache_variables.get("HOME")
        self.overlays: list[Overlay] = []

        # An outline is what a command sees of a closed home folder, before what it was given is
        # mounted there.
        self.outlines: dict[Path, Path] = {}
        for number, home in enumerate(access.homes):
            self.outlines[home] = access.layers / f"outline-{number}"
            view.lay_out(home, self.outlines[home])

        self.caches: list[Path] = []
        self._on_caches: list[Overlay] = []
        self._cover_caches(view)

        self.private_home = None
        if self.home in self.outlines:
            self.private_home = self._add_private_home(self.outlines[self.home])
        self._cover_shared_folders()

    def _cover_caches(self, view: HomeView) -> None:
        """Cover the caches. One overlay serves a whole home, unless a disk is mounted in it."""
        access = self._access
        for folder in sorted({*access.cache_variables.values(), *access.caches} - {Path("/tmp")}):
            if self.merged(folder):
                continue
            overlay = self._add(folder, access.warm)
            if not overlay:
                continue
            self._on_caches.append(overlay)
            if not view.is_closed(folder):
                self.caches.append(folder)

    def _cover_shared_folders(self) -> None:
        """Cover the environments, and the writable folders whose writes must reach nobody."""
        folders = list(self._access.environments)
        if not self._access.keeps_writes:
            folders += self._access.writable
        for folder in dict.fromkeys(folders):
            is_covered = any(overlay.folder == folder for overlay in self.overlays)
            if not is_covered and not folder.is_relative_to("/dev"):
                self._add(folder, warm=None)

    def merged(self, path: Path) -> Path | None:
        """Return where a real folder appears in the overlay that covers it, if one does."""
        for overlay in self._on_caches:
            if path.is_relative_to(overlay.folder) and path.is_dir():
                return overlay.merged / path.relative_to(overlay.folder)
        return None

    def taking_writes(self) -> list[Path]:
        """Return the folders in which a command can write anywhere."""
        covered = [overlay.folder for overlay in self.overlays]
        folders = [folder for folder in covered if folder not in self.outlines]
        if self.home and self.private_home:
            in_home = [cache for cache in self._access.caches if cache.is_relative_to(self.home)]
            if all(self.merged(cache) for cache in in_home):
                folders.append(self.home)
        return folders

    def _add(self, folder: Path, warm: Path | None) -> Overlay | None:
        in_memory = needs_memory(folder, self._access.history.parent, self._trial)
        if in_memory is None:
            return None
        self.overlays.append(Overlay(folder, self._access.layers, warm, in_memory))
        return self.overlays[-1]

    def _add_private_home(self, outline: Path) -> Overlay | None:
        access = self._access
        if self.overlays:  # which saves a trial
            in_memory: bool | None = self.overlays[0].in_memory
        else:
            in_memory = needs_memory(access.history, access.history.parent, self._trial)
        if in_memory is None:
            return None
        self.overlays.append(Overlay(outline, access.layers, access.warm, in_memory, name="home"))
        return self.overlays[-1]
