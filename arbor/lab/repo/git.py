"""Runs git's plumbing, without touching the user's HEAD, index, stash or config, or their hooks."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from arbor.errors import LabError, UsageError
from arbor.lab.repo.git_objects import ObjectReader, ReaderUnavailable
from arbor.lab.repo.git_process import start_git
from arbor.tree import Code

NULL_HASH = "0" * 40  # git's name for an object that is absent
_REGULAR_FILE_MODE = "100644"


class Git:
    """Git in one folder, with variables of its own. Several threads may use it at once."""

    def __init__(self, path: Path, **env: str) -> None:
        if not shutil.which("git"):
            raise UsageError("git is not installed. Install it, and try again.")
        self.path = path
        self._env = env
        self._objects = ObjectReader(path, env)

    def using(self, **env: str) -> "Git":
        """Return git in the same folder, with more variables."""
        return Git(self.path, **self._env | env)

    def attempt(self, *args: str | Path, stdin: bytes = b"") -> tuple[int, str, str]:
        """Run git, and return its exit code, its output without the last newline, and its errors.

        A full disk raises `OSError`. `os.fsencode` turns the output back into its exact bytes.
        """
        process = start_git(self.path, args, self._env)
        stdout, stderr = process.communicate(stdin)
        output = os.fsdecode(stdout.removesuffix(b"\n"))
        errors = os.fsdecode(stderr).strip()
        disk_is_full = os.strerror(errno.ENOSPC)
        if process.returncode and disk_is_full in errors:
            raise OSError(errno.ENOSPC, disk_is_full, str(self.path))
        return process.returncode, output, errors

    def __call__(self, *args: str | Path, stdin: bytes = b"") -> str:
        """Run git, and return its output. Raise `LabError` if it fails."""
        status, output, errors = self.attempt(*args, stdin=stdin)
        if status:
            raise LabError(f"git {args[0]} failed in {self.path}: {errors or output}")
        return output

    def paths(self, command: str, *args: str) -> list[str]:
        """Run a command that lists paths, and return its entries unquoted."""
        return self(command, "-z", *args).split("\0")[:-1]

    def resolve(self, name: str) -> str | None:
        """Return the hash that the name stands for, or None."""
        # Other names may resolve with no object behind them, such as a submodule's path.
        if name.endswith(("^{commit}", "^{tree}")):
            with suppress(ReaderUnavailable):
                git_object = self._objects.read(name)
                return git_object.hash if git_object else None
        status, output, _ = self.attempt("rev-parse", "--verify", "--quiet", name)
        return None if status else output

    def read(self, commit: str, path: str) -> str | None:
        """Return a file's text, always with a last newline, or None if the commit lacks it."""
        name = f"{commit}:{path}"
        with suppress(ReaderUnavailable):
            git_object = self._objects.read(name)
            if git_object is None or git_object.kind != "blob":
                return None
            return os.fsdecode(git_object.content).removesuffix("\n") + "\n"
        status, output, _ = self.attempt("cat-file", "blob", name)
        return None if status else output + "\n"

    def content(self, commit: str, path: str) -> bytes | None:
        """Return what `read` does, as bytes."""
        text = self.read(commit, path)
        return None if text is None else os.fsencode(text)

    def blob(self, name: str) -> bytes:
        """Return a file's exact bytes, by its hash or as COMMIT:PATH. A missing file has none."""
        with suppress(ReaderUnavailable):
            git_object = self._objects.read(name)
            return git_object.content if git_object else b""
        _header, _, text = self("cat-file", "--batch", stdin=os.fsencode(name)).partition("\n")
        return os.fsencode(text)

    def refs(self, *prefixes: str) -> dict[str, str]:
        """Return the hash of each ref below the prefixes."""
        listing = self("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split() for line in listing.splitlines())

    def set_refs(self, refs: Mapping[str, str | None]) -> None:
        """Point each ref at its commit, in one transaction. None deletes a ref."""
        lines = []
        for ref, commit in refs.items():
            lines.append(f"update {ref} {commit}\n" if commit else f"delete {ref}\n")
        self("update-ref", "--stdin", stdin=os.fsencode("".join(lines)))

    def existing(self, commits: Iterable[str]) -> set[str]:
        """Return those of the commits that the repository has."""
        names = "\n".join(commits).encode()
        answers = self("cat-file", "--batch-check=%(objectname)", stdin=names).splitlines()
        return {answer for answer in answers if " " not in answer}  # not "NAME missing"

    def checked_out_at(self, branch: str) -> str:
        """Return the folder in which the branch is checked out, or an empty text."""
        return self("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")

    def changed(self, before: str, after: str) -> list[str]:
        """Return the paths that differ between two commits or trees."""
        return list(self.changes(before, after))

    def changes(self, before: str, after: str) -> dict[str, str]:
        """Return git's record of each path that differs: the modes, the blobs and a letter."""
        fields = self.paths("diff-tree", "-r", "--no-renames", before, after)
        records = fields[::2]
        paths = fields[1::2]
        return dict(zip(paths, records, strict=True))

    def stage(self, blobs: Mapping[str, str | None], modes: Mapping[str, str] = {}) -> None:
        """Set entries of the index, whatever git ignores. None removes one."""
        entries = []
        for path, blob in blobs.items():
            if blob:
                entries.append(f"{modes.get(path, _REGULAR_FILE_MODE)} {blob}\t{path}\0")
            else:
                entries.append(f"0 {NULL_HASH}\t{path}\0")
        self("update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))

    def store(self, files: Mapping[str, Path]) -> dict[str, str]:
        """Store the files as blobs, unfiltered, and return their hashes under the same keys."""
        if not files:
            return {}
        # The paths go to git's input, since there may be too many for a command line.
        quoted = [json.dumps(str(path), ensure_ascii=False) for path in files.values()]
        listing = os.fsencode("\n".join(quoted))
        hashes = self("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing)
        return dict(zip(files, hashes.split(), strict=True))

    def commit_tree(self, tree: str, parents: Iterable[str], message: str = "") -> str:
        """Make an unsigned commit of the tree, and return its hash. No ref moves."""
        flags = []
        for parent in dict.fromkeys(parents):
            flags += ["-p", parent]
        text = message.replace("\0", "").encode(errors="replace")
        return self("commit-tree", "--no-gpg-sign", *flags, tree, stdin=text)

    def commit_index(self, parents: Iterable[str], message: str) -> Code:
        """Commit what the index holds. No ref moves."""
        tree = self("write-tree")
        return Code(commit=self.commit_tree(tree, parents, message), tree=tree)

    def commit_on(
        self,
        parent: str,
        blobs: Mapping[str, str | None],
        message: str,
        modes: Mapping[str, str] = {},
    ) -> Code:
        """Commit the parent's files with these blobs staged. `parent` may be a bare tree."""
        parent_commit = self.resolve(f"{parent}^{{commit}}")
        parents = [parent_commit] if parent_commit else []
        with tempfile.TemporaryDirectory() as scratch:
            git = self.using(GIT_INDEX_FILE=f"{scratch}/index")
            git("read-tree", parent)
            git.stage(blobs, modes)
            return git.commit_index(parents, message)
