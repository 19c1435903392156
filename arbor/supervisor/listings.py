"""Lets a command list the folders that Landlock can only allow entry by entry.

A right on a folder holds for all below it, and the names in a hidden folder may be labels. So the
right to list is never given on a folder with a hole in it. The supervisor opens that one folder
instead.
"""

import os

from arbor.supervisor.rules import LandlockRules, is_below
from arbor.supervisor.seccomp import Call
from arbor.supervisor.withheld import Withheld


class Listings:
    """The handler of calls that open a folder."""

    def __init__(self, rules: LandlockRules, withheld: Withheld, empty_folder: str) -> None:
        self._allowed = {path for path, right in rules["paths"] if right != "connect"}
        self._listable = set(rules["listable"])
        self._look_empty = set(rules["look_empty"])
        self._checkout = rules["checkout"]
        self._withheld = withheld
        self._empty_folder = empty_folder
        self._listed_above: set[str] = set()

    def answer(self, call: Call, path: str, flags: int) -> None:
        real = _real_folder(path, flags)
        if not real or is_below(real, self._allowed):
            return call.proceed()
        if real in self._listable:
            return call.hand_over(os.open(real, os.O_RDONLY | os.O_DIRECTORY), flags)
        is_above = self._checkout.startswith(f"{real}/")
        if real in self._look_empty or is_above:
            if real not in self._look_empty or real == os.path.dirname(self._checkout):
                self._listed_above.add(real)
            return call.hand_over(os.open(self._empty_folder, os.O_RDONLY | os.O_DIRECTORY), flags)
        self._withheld.note_path(real, is_needed=not _belongs_to_a_tool(real))
        return call.proceed()

    def report_folders_above(self) -> None:
        """Report the listed folders above the checkout as withheld, unless a tool searched upwards.

        Such a tool also lists the checkout's parent. Any other listing wanted data.
        """
        if os.path.dirname(self._checkout) not in self._listed_above:
            for folder in sorted(self._listed_above):
                self._withheld.note_path(folder)


def _real_folder(path: str, flags: int) -> str | None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY | (flags & os.O_NOFOLLOW))
    except OSError:
        return None
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _belongs_to_a_tool(path: str) -> bool:
    """Return whether it is a folder of settings or of scratch files, such as ~/.fonts."""
    is_dotted = "/." in path.replace("/.cache/", "/")
    return is_dotted or path.startswith(("/dev/", "/tmp/hsperfdata_"))
