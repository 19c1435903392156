"""What a sandbox is asked to enforce, in terms that belong to none of them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

DEVICES = ["nvidia*", "dri", "kfd", "dxg", "infiniband"]  # of /dev, for GPUs
# With mounts, where a command sees `history`, `linked_folders`, `toolbox` and `checkpoints`.
# Only /dev is sure to take a new folder.
SHARED_HISTORY = Path("/dev/arbor/history")
SHARED_REPO = Path("/dev/arbor/repo")
SHARED_TOOLBOX = Path("/dev/arbor/toolbox")
SHARED_CHECKPOINTS = Path("/dev/arbor/checkpoints")


@dataclass(frozen=True)
class Access:
    """What one command may read and write.

    The user's checkout, the home folders and /tmp are closed but for what is named here. The rest
    of the machine is read-only.
    """

    checkout: Path  # writable, and stands in for `repo`
    repo: Path
    folder: str  # of the checkout, where the command starts
    tmp: Path
    history: Path  # git's objects, without those of hidden files
    inputs: list[str]  # paths of `repo` that are shared, read-only
    # Folders of `repo` with too many inputs to mount, to which the checkout has links.
    linked_folders: list[str]
    read_only: list[str]  # paths of the checkout
    homes: list[Path]
    readable: list[Path]  # with links followed
    links: list[Path]  # those on the way to `readable`
    manifests: list[Path]  # files of `repo` that tools look for in every folder above their own
    python_path: list[Path]  # where Python looks for modules, in `repo` too
    writable: list[Path]
    keeps_writes: bool  # if not, what the command adds to `writable` reaches nobody
    cache_variables: dict[str, Path]  # $HOME, and those that have moved a cache
    caches: list[Path]  # they take writes, which only go to `layers`
    environments: list[Path]  # inputs that take such writes too, where the sandbox can do that
    layers: Path  # commands with the same folder here see each other's writes
    warm: Path  # the baseline's `layers`, if they exist
    denied: list[Path]  # with links followed; they may lie inside any of the above
    network: bool
    ports: list[int]  # of this machine's services
    denied_ports: list[int]  # closed like the others, but on purpose
    sockets: list[Path]  # of this machine's services, or folders of them
    closed_hosts: list[str] = field(default_factory=list)  # only `ports` are open on these
    is_baseline: bool = False  # it fails if it looks for something that was withheld by default
    toolbox: Path | None = None  # a folder that it may write
    checkpoints: Path | None = None  # another, which outlasts an interrupted run


class Sandbox(Protocol):
    """A way to confine a command."""

    name: str
    sealed: bool  # it enforces `Access`
    closes_services: bool  # that includes its ports, sockets and hosts
    # Commands see the checkout at the path of `repo`, with the inputs in place. If not, the inputs
    # are links.
    mounts: bool

    def wrap(self, access: Access, command: str) -> str:
        """Return a shell script that runs the command, which is shell text too, in the checkout.

        It must be started from another folder, and ends only when all that the command started has
        ended.
        """

    def limits(self, network: bool) -> list[str]:
        """Return what it can't enforce on this machine, in a sentence each."""
