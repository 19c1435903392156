"""Notices a command that is about to exhaust the memory or the disk, before the study suffers."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# The bytes of each that are kept free, or a tenth of what was free if that is less.
_RESERVE = 1_000_000_000
_SHARE = 0.25  # of what was free, that a command must have taken to be held responsible
_GROWTH = 1.001  # between two checks, of a command whose memory is still growing
_BLOCK_BYTES = 512
_CGROUPS = Path("/sys/fs/cgroup")
# For each version of cgroups: the files with the limit and the use, and the entries for what can
# be reclaimed.
_CGROUP_FILES = [
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
]


class Exhausted(Exception):
    """A command was stopped. The message says what it would have used up."""


class Watchdog:
    """Watches the memory and the disks while one command runs."""

    def __init__(self, scratch: Path, shared: list[Path]) -> None:
        """`scratch` holds Arbor's folders for the command. It may write the user's `shared` too."""
        self.scratch = scratch
        self._started = time.time_ns()
        self._memory_at_start = free_memory()
        self._held = 0
        self._disk_at_start = {
            folder: free_disk(folder) for folder in [scratch, *shared] if folder.is_dir()
        }
        self._disk_when_counted = dict(self._disk_at_start)

    def check(self, pid: int) -> None:
        """Raise `Exhausted` if the command must be stopped."""
        self._check_memory(pid)
        self._check_disk()

    def free_the_disk(self) -> None:
        """Delete the command's largest files in its scratch folder, until there is room again."""
        wanted = 2 * _reserve(self._disk_at_start[self.scratch])
        for _, path in sorted(self._new_files(self.scratch), reverse=True):
            if free_disk(self.scratch) >= wanted:
                return
            with suppress(OSError):
                path.unlink()

    def _check_memory(self, pid: int) -> None:
        if free_memory() >= _reserve(self._memory_at_start):
            return
        held_before = self._held
        self._held = _memory_of(pid)
        # A training that fills the memory and stays there is left alone.
        is_growing = held_before > 0 and self._held > held_before * _GROWTH
        if is_growing and self._held > _SHARE * self._memory_at_start:
            raise Exhausted(
                f"it would have exhausted the memory, of which it held {self._held / 1e9:.1f} GB"
            )

    def _check_disk(self) -> None:
        for folder, at_start in self._disk_at_start.items():
            free = free_disk(folder)
            if free >= _reserve(at_start) or free >= self._disk_when_counted[folder]:
                continue
            self._disk_when_counted[folder] = free
            written = sum(size for size, _ in self._new_files(folder))
            if written > _SHARE * at_start:
                raise Exhausted(
                    f"it would have filled the disk, to which it wrote {written / 1e6:,.0f} MB"
                )

    def _new_files(self, folder: Path) -> Iterator[tuple[int, Path]]:
        """Yield the size and path of each file that has changed since the start, past no link."""
        for parent, _, names in os.walk(folder):
            for name in names:
                path = Path(parent, name)
                with suppress(OSError):
                    status = path.lstat()
                    if stat.S_ISREG(status.st_mode) and status.st_ctime_ns >= self._started:
                        yield status.st_blocks * _BLOCK_BYTES, path


def prefer_for_oom_kill(pid: int) -> None:
    """Have the kernel end the command and not the study, should memory run out between checks."""
    with suppress(OSError):  # only Linux has this
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def free_memory() -> int:
    """Return the bytes that are left, on the machine or in its container."""
    on_machine = psutil.virtual_memory().available + psutil.swap_memory().free
    return int(min([on_machine, *_free_in_cgroups()]))


def _reserve(free_at_start: int) -> int:
    return min(_RESERVE, free_at_start // 10)


def _memory_of(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def _free_in_cgroups() -> Iterator[int]:
    for folder in _own_cgroups():
        for limit, used, caches in _CGROUP_FILES:
            with suppress(OSError, ValueError):  # it is of the other version, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                lines = (folder / "memory.stat").read_text().splitlines()
                details = dict(line.split() for line in lines)
                yield left + sum(int(details.get(name, 0)) for name in caches)


def _own_cgroups() -> Iterator[Path]:
    """Yield this process's groups, and those above them."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                group = Path(name.lstrip("/"))
                yield from (_CGROUPS / controller / folder for folder in [group, *group.parents])
