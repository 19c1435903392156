"""Decides which folders get an overlay under bubblewrap, so that a command can write there and change nothing."""

from pathlib import Path

from arbor.lab.sandbox.home import HomeView
from arbor.lab.sandbox.overlays import Overlay, needs_memory
from arbor.lab.sandbox.protocol import Access


class Layers:
    def __init__(self, access: Access, view: HomeView, trial: tuple[str, ...]) -> None:
        """`trial` is a command that shows whether the sandbox starts."""
        self._access = access
        self._trial = trial
        self.home = access.cache_variables.get("HOME")
        self.overlays: list[Overlay] = []

        # An outline is what a command sees of a closed home folder, before what it was given is mounted in it.
        self.outlines = {
            home: access.layers / f"outline-{number}" for number, home in enumerate(access.homes)
        }
        for home, outline in self.outlines.items():
            view.lay_out(home, outline)

        # One overlay serves all that is given in the home folder, unless another disk is mounted in it.
        self.caches: list[Path] = []
        self._on_caches: list[Overlay] = []
        for folder in sorted({*access.cache_variables.values(), *access.caches} - {Path("/tmp")}):
            if not self.merged(folder) and (overlay := self._add(folder, access.warm)):
                self._on_caches.append(overlay)
                self.caches += [] if view.is_closed(folder) else [folder]

        self.private_home = None
        if self.home in self.outlines:
            self.private_home = self._add_private_home(self.outlines[self.home])

        thrown_away = [] if access.keeps_writes else access.writable
        for folder in dict.fromkeys([*access.environments, *thrown_away]):
            if not folder.is_relative_to("/dev") and all(
                folder != overlay.folder for overlay in self.overlays
            ):
                self._add(folder, warm=None)

    def merged(self, path: Path) -> Path | None:
        """Return where a real folder appears in the overlay that covers it, if one does."""
        for overlay in self._on_caches:
            if path.is_relative_to(overlay.folder) and path.is_dir():
                return overlay.merged / path.relative_to(overlay.folder)
        return None

    def taking_writes(self) -> list[Path]:
        """Return the folders in which a command can write anywhere."""
        folders = [
            overlay.folder for overlay in self.overlays if overlay.folder not in self.outlines
        ]
        if self.home and self.private_home:
            caches_in_home = [
                cache for cache in self._access.caches if cache.is_relative_to(self.home)
            ]
            if all(map(self.merged, caches_in_home)):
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
