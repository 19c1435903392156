"""Copies what one folder lacks from another. Either may be on the host."""

from collections.abc import Callable, Iterator

from arbor.hosts.folder import Entry, Folder, Piece

Progress = Callable[[int, int], None]  # gets the bytes done so far, and those of all

_BATCH_BYTES = 8 << 20
_BATCH_FILES = 1000


def no_progress(done: int, total: int) -> None:
    """Show nothing."""


def copy(
    source: Folder,
    target: Folder,
    entries: dict[str, Entry],
    progress: Progress = no_progress,
    keeps_changes: bool = False,
) -> list[str]:
    """Copy the entries, going on from where an earlier transfer was cut.

    Return the names of those that have changed at the source, and so were left out.
    """
    if not entries:
        return []
    lacking = target.lacks(entries, keeps_changes)
    failed = _copy_from(source, target, entries, lacking, progress)
    # What had come earlier may have been the start of another version.
    again = {name: 0 for name in failed if lacking[name]}
    changed = [name for name in failed if name not in again]
    return changed + _copy_from(source, target, entries, again, progress)


def _copy_from(
    source: Folder,
    target: Folder,
    entries: dict[str, Entry],
    starts: dict[str, int],
    progress: Progress,
) -> list[str]:
    total = sum(entries[name].size - start for name, start in starts.items())
    done = 0
    failed = []
    for batch in _batches(entries, starts):
        content = source.read(batch)
        failed += target.write(batch, content)
        done += len(content)
        progress(done, total)
    return failed


def _batches(entries: dict[str, Entry], starts: dict[str, int]) -> Iterator[list[Piece]]:
    """Yield pieces in groups, so that neither a large file nor many small ones are slow."""
    batch: list[Piece] = []
    room = _BATCH_BYTES
    for name, start in starts.items():
        entry = entries[name]
        while True:
            length = min(entry.size - start, room)
            batch.append(Piece(name, entry, start, length))
            start += length
            room -= length
            if not room or len(batch) == _BATCH_FILES:
                yield batch
                batch = []
                room = _BATCH_BYTES
            if start == entry.size:
                break
    if batch:
        yield batch
