"""Replays edits onto files that either side has renamed, and says what can't be combined."""

from collections import defaultdict
from dataclasses import dataclass
from posixpath import basename, dirname, join

from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import folders_of
from arbor.lab.repo.replay import Overlap, Replayed, overlap
from arbor.lab.repo.three_way import merge_files

Moves = dict[str, str]  # the new path of each old one
Files = dict[str, tuple[str, str]]  # the mode and the blob of each path


@dataclass(frozen=True)
class _Aligned:
    """Three trees in which each file has one name."""

    before: str
    after: str
    onto: str
    clashes: list[str]  # files for which there is no such name
    shared: set[str]  # the new names that both sides have given


def replay_with_renames(git: Git, before: str, after: str, onto: str) -> Replayed:
    """Make the edits from `before` to `after` in `onto`, wherever their files are by now.

    The tree is of use only if nothing clashes.
    """
    trees = _aligned(git, before, after, onto)
    merged = merge_files(git, trees.before, trees.after, trees.onto)
    # A file that takes a folder's place, or the reverse, removes paths that no edit names.
    edited = git.changed(trees.before, trees.after)
    overwritten = set(git.changed(trees.onto, merged.tree)) - set(edited)
    return Replayed(merged.tree, sorted({*trees.clashes, *merged.clashes, *overwritten}))


def overlap_with_renames(git: Git, before: str, after: str, onto: str) -> Overlap:
    """Find which of the edits and renames from `before` to `after` have been made in `onto` too."""
    trees = _aligned(git, before, after, onto)
    edits = overlap(git, trees.before, trees.after, trees.onto)
    not_renamed = {*git.changed(onto, trees.onto), *trees.clashes}
    # A file that clashes is gone from its old place on both sides, for different reasons.
    present = edits.present - set(trees.clashes)
    return Overlap(present | trees.shared, edits.missing | not_renamed)


def _aligned(git: Git, before: str, after: str, onto: str) -> _Aligned:
    ours = _renames(git, before, after)
    theirs = _renames(git, before, onto)
    if not (ours or theirs):
        return _Aligned(before, after, onto, [], set())
    sides = [_files(git, tree) for tree in (before, after, onto)]
    moves, clashes = _agreed_moves(ours, theirs, *sides)
    return _Aligned(
        before=_moved(git, before, sides[0], moves),
        after=_moved(git, after, sides[1], moves),
        onto=_moved(git, onto, sides[2], moves),
        clashes=clashes,
        shared={new for _, new in ours.items() & theirs.items()},
    )


def _renames(git: Git, before: str, after: str) -> Moves:
    options = ["-r", "--find-renames", "--no-rename-empty", "--diff-filter=R", "--name-status"]
    fields = git.paths("diff-tree", *options, before, after)
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _files(git: Git, tree: str) -> Files:
    files = {}
    for entry in git.paths("ls-tree", "-r", "--full-tree", tree):
        record, _, path = entry.partition("\t")
        mode, _kind, blob = record.split()
        files[path] = (mode, blob)
    return files


def _agreed_moves(
    ours: Moves, theirs: Moves, before: Files, after: Files, onto: Files
) -> tuple[Moves, list[str]]:
    """Return the moves that give each file one name in all three trees, and the clashes."""
    moves = _following_their_folders(theirs, before, after, onto) | ours | theirs
    clashes = []
    for old, new in list(moves.items()):
        is_renamed_twice = ours.get(old, new) != new
        # One side has removed the file, and the other has kept it under a new name.
        is_removed = any(
            old not in renames and old not in side and old in before
            for renames, side in ((ours, after), (theirs, onto))
        )
        is_taken = any(old in side and not _is_free(new, side) for side in (after, onto))
        if is_renamed_twice or is_removed or is_taken:
            clashes.append(old)
            del moves[old]
    return moves, clashes


def _is_free(path: str, files: Files) -> bool:
    """Return whether a file can be put there, with no file or folder in its way."""
    if path in files or any(folder in files for folder in folders_of([path])):
        return False
    return not any(other.startswith(f"{path}/") for other in files)


def _following_their_folders(theirs: Moves, before: Files, after: Files, onto: Files) -> Moves:
    """Return where our new files belong, if the other side has moved their whole folder."""
    targets = defaultdict(set)
    for old, new in theirs.items():
        while old and basename(old) == basename(new):
            old = dirname(old)
            new = dirname(new)
            targets[old].add(new)

    gone = set(folders_of(before)) - set(folders_of(onto))
    moves = {}
    for path in after.keys() - before.keys():
        for folder in sorted(gone.intersection(folders_of([path])), key=len):
            if len(targets[folder]) == 1:
                (target,) = targets[folder]
                moves[path] = join(target, path.removeprefix(f"{folder}/"))
    return moves


def _moved(git: Git, tree: str, files: Files, moves: Moves) -> str:
    blobs: dict[str, str | None] = {old: None for old in moves if old in files}
    modes = {}
    for old in list(blobs):
        modes[moves[old]], blobs[moves[old]] = files[old]
    return git.commit_on(tree, blobs, "", modes).tree if blobs else tree
