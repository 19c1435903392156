"""What a command sees of the home folders: what it was given, and the way there."""

import hashlib
import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.sandbox.protocol import Access
from arbor.supervisor.rules import Tripwire

_MOST_LINKS_IN_A_ROW = 40  # as in the kernel
_MOST_ENTRIES = 2000  # of one folder, that get a link or a tripwire
_NOWHERE = "/dev/arbor/missing/withheld"


def home_folders(repo: Path) -> list[Path]:
    """Return $HOME and the account's own home folder, which differ in some containers."""
    names = {str(Path.home())}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_dir)
    folders = {Path(os.path.realpath(name)) for name in names if name.startswith("/")}
    folders -= {Path("/"), Path("/tmp")}
    return sorted(path for path in filter(os.path.isdir, folders) if not path.is_relative_to(repo))


def links_on_the_way(path: Path) -> list[Path]:
    """Return each link that is followed to reach a path, by its own real place."""
    links: list[Path] = []
    here = Path("/")
    ahead = list(path.parts[1:])
    while ahead and len(links) < _MOST_LINKS_IN_A_ROW:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if os.path.islink(step):  # noqa: PTH114 - it may not be this user's to look at
            links.append(step)
            ahead = [*(here / step.readlink()).parts[1:], *ahead]
            here = Path("/")
        else:
            here = step
    return links


class Entry(Enum):
    """What a command sees of an entry of a home folder."""

    GIVEN = auto()  # with all that is in it
    WAY = auto()  # a folder that holds something given
    LINK = auto()
    WITHHELD = auto()


class HomeView:
    """The home folders as one command sees them."""

    def __init__(self, access: Access, tmp_seen_at: Path, tripwires_seen_at: Path) -> None:
        self._access = access
        self._tmp_seen_at = tmp_seen_at
        self._tripwires_seen_at = tripwires_seen_at
        self._given = {*access.readable, *access.writable, access.repo}
        self._links = set(access.links)
        self._denied = set(access.denied)
        self._ways = {parent for path in self._given | self._links for parent in path.parents}
        self._cache_root = None
        home = access.cache_variables.get("HOME")
        if home:
            usual_root = (home / ".cache").resolve()
            self._cache_root = access.cache_variables.get("XDG_CACHE_HOME", usual_root)
            self._ways |= {self._cache_root, *self._cache_root.parents}
        self._ways |= set(access.homes)

    def is_closed(self, path: Path) -> bool:
        """Return whether a real path lies in a home folder, and in nothing that was given."""
        for folder in (path, *path.parents):
            if folder in self._given:
                return False
            if folder in self._access.homes:
                return True
        return False

    def kind_of(self, path: Path) -> Entry:
        """Return what the command sees of a path, which must lie in a real folder."""
        if not self.is_closed(path):
            return Entry.GIVEN
        if path in self._links:
            return Entry.LINK
        if path in self._ways:
            return Entry.WAY
        is_visible_link = path.is_symlink() and not path.name.startswith(".")
        if is_visible_link and not self.is_closed(Path(os.path.realpath(path))):
            return Entry.LINK  # such as ~/scratch on a cluster, whose target is open anyway
        return Entry.WITHHELD

    def entries(self, folder: Path) -> list[Path]:
        """Return a closed folder's entries: all that lead to something given, and some others."""
        needed = self._given | self._links | self._ways
        entries = {path for path in needed if path.parent == folder and path != folder}
        with suppress(OSError), os.scandir(folder) as listing:
            entries.update(map(Path, islice(listing, _MOST_ENTRIES)))
        return sorted(path for path in entries if os.path.lexists(path))

    def lay_out(self, folder: Path, copy: Path) -> None:
        """Make the folders, links and mount points of a closed folder in `copy`."""
        copy.mkdir(parents=True, exist_ok=True)
        for entry in self.entries(folder):
            place = copy / entry.name
            kind = self.kind_of(entry)
            if kind is Entry.WAY:
                self.lay_out(entry, place)
            elif os.path.lexists(place):
                continue
            elif kind is Entry.LINK:
                place.symlink_to(entry.readlink())
            elif kind is Entry.WITHHELD:
                self.place_tripwire(entry, place)
            elif entry.is_dir():
                place.mkdir()
            else:
                place.touch()

    def place_tripwire(self, withheld: Path, place: Path) -> None:
        """Make a link at `place` that shows when the command looks for the withheld path."""
        if self._is_watched(withheld):
            place.symlink_to(self._tripwires_seen_at / _name_for(withheld))

    def tripwires(self) -> list[Tripwire]:
        """Return a tripwire for each withheld path that may be data.

        Without one, a script would take a missing folder for an empty one.
        """
        return [self._tripwire(path) for path in self._withheld() if self._is_watched(path)]

    def _withheld(self) -> Iterator[Path]:
        if not self._access.is_baseline:
            return
        for folder in sorted(self._ways):
            if not self.is_closed(folder):
                continue
            for entry in self.entries(folder):
                if self.kind_of(entry) is Entry.WITHHELD:
                    yield entry

    def _is_watched(self, path: Path) -> bool:
        """Return whether a withheld path gets a tripwire.

        Tools look into folders such as ~/.ssh by habit, and do without them, so those get none.
        """
        if not self._access.is_baseline:
            return False
        if not self._denied.isdisjoint([path, *path.parents, path.resolve()]):
            return False
        tops = (self._cache_root, *self._access.homes)
        top = next(top for top in tops if top and top in path.parents)
        return not any(part.startswith(".") for part in path.relative_to(top).parts)

    def _tripwire(self, path: Path) -> Tripwire:
        name = _name_for(path)
        if path.parent != self._cache_root or not path.is_dir():
            return Tripwire(name=name, path=str(path), leads_to=_NOWHERE, cache=None)
        cache = untrusted.make_folder(self._access.tmp, f".arbor-unknown-caches/{name}")
        seen_at = self._tmp_seen_at / cache.relative_to(self._access.tmp)
        return Tripwire(name=name, path=str(path), leads_to=str(seen_at), cache=str(cache))


def _name_for(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
