"""Git plumbing. Nothing here touches the user's HEAD, index, stash or config, or runs their hooks."""

import errno
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from arbor.errors import LabError, UsageError
from arbor.tree import Code

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would rewrite the user's index
    "GIT_DEFAULT_HASH": "sha1",  # DVC reads no other kind of repository, whatever git makes by default
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_AUTHOR_NAME": "Arbor",
    "GIT_AUTHOR_EMAIL": "arbor@localhost",
    "GIT_COMMITTER_NAME": "Arbor",
    "GIT_COMMITTER_EMAIL": "arbor@localhost",
}


def _without_relative_entries() -> dict[str, str]:
    """Git also runs in a node's worktree, where an entry such as "." would find the node's own programs."""
    lists = {
        name: os.environ[name].split(os.pathsep)
        for name in ("PATH", "LD_LIBRARY_PATH")
        if name in os.environ
    }
    return {
        name: os.pathsep.join(filter(os.path.isabs, entries)) for name, entries in lists.items()
    }


class Git:
    def __init__(self, path: Path, **env: str) -> None:
        if not shutil.which("git"):
            raise UsageError("git is not installed. Install it, and try again.")
        self.path, self._env = path, env

    def using(self, **env: str) -> "Git":
        return Git(self.path, **self._env | env)

    def attempt(self, *args: str | Path, stdin: bytes = b"") -> tuple[int, str, str]:
        command = [
            "git",
            *(part for setting in _SETTINGS for part in ("-c", setting)),
            *map(str, args),
        ]
        env = os.environ | _without_relative_entries() | _ENVIRONMENT | self._env
        # In a session of its own, because Ctrl-C must not stop git half-way.
        done = subprocess.run(
            command,
            cwd=self.path,
            input=stdin,
            env=env,
            capture_output=True,
            start_new_session=True,
        )
        status, output, errors = (
            done.returncode,
            done.stdout.removesuffix(b"\n"),
            os.fsdecode(done.stderr).strip(),
        )
        if status and os.strerror(errno.ENOSPC) in errors:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))
        return status, os.fsdecode(output), errors

    def __call__(self, *args: str | Path, stdin: bytes = b"") -> str:
        status, output, errors = self.attempt(*args, stdin=stdin)
        if status:
            raise LabError(f"git {args[0]} failed in {self.path}: {errors or output}")
        return output

    def paths(self, command: str, *args: str) -> list[str]:
        return self(command, "-z", *args).split("\0")[:-1]

    def resolve(self, name: str) -> str | None:
        status, output, _ = self.attempt("rev-parse", "--verify", "--quiet", name)
        return None if status else output

    def read(self, commit: str, path: str) -> str | None:
        status, output, _ = self.attempt("cat-file", "blob", f"{commit}:{path}")
        return None if status else output + "\n"

    def content(self, commit: str, path: str) -> bytes | None:
        return None if (text := self.read(commit, path)) is None else os.fsencode(text)

    def blob(self, name: str) -> bytes:
        """A file's very bytes, by its hash or as COMMIT:PATH."""
        return os.fsencode(self("cat-file", "--batch", stdin=os.fsencode(name)).partition("\n")[2])

    def refs(self, *prefixes: str) -> dict[str, str]:
        listing = self("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split() for line in listing.splitlines())

    def set_refs(self, refs: Mapping[str, str | None]) -> None:
        """None deletes a ref."""
        lines = [
            f"update {ref} {commit}\n" if commit else f"delete {ref}\n"
            for ref, commit in refs.items()
        ]
        self("update-ref", "--stdin", stdin=os.fsencode("".join(lines)))

    def existing(self, commits: Iterable[str]) -> set[str]:
        answers = self(
            "cat-file", "--batch-check=%(objectname)", stdin="\n".join(commits).encode()
        ).splitlines()
        return {answer for answer in answers if " " not in answer}

    def checked_out_at(self, branch: str) -> str:
        return self("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")

    def changed(self, before: str, after: str) -> list[str]:
        return list(self.changes(before, after))

    def changes(self, before: str, after: str) -> dict[str, str]:
        """For each path that differs, git's record of how: the modes, the blobs and a letter."""
        fields = self.paths("diff-tree", "-r", "--no-renames", before, after)
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def stage(self, blobs: Mapping[str, str | None], modes: Mapping[str, str] = {}) -> None:
        """Sets entries of the index, whatever git ignores. None removes one."""
        entries = [
            f"{modes.get(path, '100644')} {blob}\t{path}\0" if blob else f"0 {'0' * 40}\t{path}\0"
            for path, blob in blobs.items()
        ]
        self("update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))

    def store(self, files: Mapping[str, Path]) -> dict[str, str]:
        paths = [
            os.fsencode(json.dumps(str(path), ensure_ascii=False)) for path in files.values()
        ]  # any number of them
        blobs = (
            self(
                "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=b"\n".join(paths)
            ).split()
            if files
            else []
        )
        return dict(zip(files, blobs, strict=True))

    def commit_index(self, parents: Iterable[str], message: str) -> Code:
        tree = self("write-tree")
        flags = [part for parent in dict.fromkeys(parents) for part in ("-p", parent)]
        text = message.replace("\0", "").encode(errors="replace")
        return Code(
            commit=self("commit-tree", "--no-gpg-sign", *flags, tree, stdin=text), tree=tree
        )

    def commit_on(
        self,
        parent: str,
        blobs: Mapping[str, str | None],
        message: str,
        modes: Mapping[str, str] = {},
    ) -> Code:
        """`parent` may be a bare tree."""
        with tempfile.TemporaryDirectory() as scratch:
            git = self.using(GIT_INDEX_FILE=f"{scratch}/index")
            git("read-tree", parent)
            git.stage(blobs, modes)
            return git.commit_index(filter(None, [git.resolve(f"{parent}^{{commit}}")]), message)
