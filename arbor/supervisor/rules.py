"""What the supervisor is told, as JSON on descriptor 3."""

from typing import Literal, TypedDict

Right = Literal["read", "shared", "own", "device", "write files", "connect"]


class Tripwire(TypedDict):
    """A link that stands for a withheld path. Its access time shows whether it was followed."""

    name: str
    path: str
    leads_to: str  # as the command sees it
    cache: str | None  # the folder that it leads to. A tool that fills it has missed nothing


class LandlockRules(TypedDict):
    """What a command may reach where Landlock is its sandbox."""

    paths: list[tuple[str, Right]]
    network: bool
    start: str  # the folder in which the command starts
    checkout: str
    tmp: str
    listable: list[str]  # folders that are allowed entry by entry
    look_empty: list[str]  # closed folders that tools list without needing them


class Rules(TypedDict):
    """All that the supervisor is told about one command."""

    intercepts: bool  # false where the kernel can't hand system calls over
    ports: list[int]  # the services of this machine that are open
    sockets: list[str]  # likewise: sockets, or folders of them
    closed_hosts: list[str]  # the addresses of other machines, on which only `ports` are open
    denied: list[str]  # paths and `localhost:PORT` that are closed on purpose, and not reported
    strict: bool  # the command fails if it has asked for something that was withheld
    tripwires: list[Tripwire]
    tripwire_folder: str  # becomes a link to the folder that holds them
    landlock: LandlockRules | None


def is_below(path: str, folders: set[str]) -> bool:
    """Return whether the path is one of the folders, or lies in one."""
    while path not in folders:
        if not path:
            return "/" in folders
        path = path.rpartition("/")[0]
    return True
