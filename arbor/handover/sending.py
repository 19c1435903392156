"""The one way in which commits leave this machine, and the check that comes before it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from arbor.errors import ArborError, UsageError
from arbor.handover.users_git import run_as_user
from arbor.lab import Git
from arbor.lab.repo.paths import Patterns
from arbor.lab.repo.policy import SECRETS
from arbor.lab.repo.written import Written
from arbor.text import one_line
from arbor.views.data.wording import count
from arbor.views.outgoing import Outgoing

# Shows the user a text, and returns whether they agree to go on.
Consent = Callable[[str], bool]

_LARGEST_READ = 50_000_000  # bytes of a file that is searched for held-out data
_MAX_LISTED = 10  # commits
_SECRET_FILES = Patterns(SECRETS)
_API_KEY = re.compile(rb"api_key:\s*\S")


def talk_to_remote(repo: Path, command: str, *args: str) -> str:
    """Run git with the user's credentials, prompts and hooks, and return its output."""
    finished = run_as_user(repo, command, *args)
    if finished.exit_code:
        raise ArborError(f"git {command} failed:\n{finished.errors.strip()}")
    return finished.output


def remote_refs(repo: Path, remote: str) -> dict[str, str]:
    """Return the commit of each ref that a remote has now."""
    refs = {}
    for line in talk_to_remote(repo, "ls-remote", "--", remote).splitlines():
        commit, ref = line.split()
        refs[ref] = commit
    return refs


@dataclass(frozen=True)
class _File:
    path: str
    blob: str
    size: int


class Sending:
    """One push of a study's commits. Each has all of the user's history below it."""

    def __init__(self, study: Outgoing, remote: str) -> None:
        self._held_out = study.held_out
        self._tree = study.load()
        self._git = Git(study.repo)
        self._remote = remote
        # A remote may be pushed to at another address than it is fetched from.
        _, push_url, _ = self._git.attempt("remote", "get-url", "--push", "--", remote)
        self._url = push_url or remote
        self.refs = remote_refs(study.repo, self._url)

    def fetch(self, refs: list[str]) -> None:
        """Get those of the remote's refs that this clone lacks. None of its own refs moves."""
        present = self._git.existing(self.refs[ref] for ref in refs)
        missing = [ref for ref in refs if self.refs[ref] not in present]
        if missing:
            options = ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
            talk_to_remote(self._git.path, "fetch", *options, "--", self._url, *missing)

    def check(
        self, commits: list[str], bases: list[str], consent: Consent, upstream: str | None = None
    ) -> None:
        """Refuse to send what is held out or secret, and ask before the user's own commits go.

        `bases` are the user's commits that Arbor built on. A commit that the remote `upstream` has
        is pushed already.
        """
        if self._git("rev-list", "-1", "--stdin", stdin=self._beyond_remote(bases)):
            # The remote may have them all the same, below commits that were never fetched.
            self.fetch([ref for ref in self.refs if ref.startswith("refs/heads/")])

        for file in self._new_files(commits):
            if objection := self._objection(file):
                raise UsageError(
                    f"{file.path} {objection}. It is committed, and {self._remote} doesn't have "
                    "it, so it would go too. Nothing was pushed. If it may go, push the branch "
                    f"that has it yourself: git push {self._remote} {self._branch_with(file)}"
                )

        messages = self._git(
            "rev-list", "--format=%B", "--stdin", stdin=self._beyond_remote(commits)
        )
        if self._held_out.rows_in(messages):
            raise UsageError(
                "A commit's message quotes a row that is held out, so nothing was pushed. "
                f"If it may go, push its branch to {self._remote} yourself."
            )

        unpushed = self._unpushed(bases, upstream)
        if unpushed and not consent(self._question(unpushed)):
            raise UsageError(
                f"Nothing was pushed, since {count(len(unpushed), 'commit')} of yours would go "
                "too. Push your own branch first, or add --yes."
            )

    def push(self, commit: str, ref: str, known: str | None = None) -> None:
        """Push checked commits. Raise `InTheWay` unless the ref is new, Arbor's or at `known`."""
        written = Written(self._git.path)
        with written.pushing(self._remote, ref, self.refs.get(ref), commit, known) as lease:
            # The user's settings could have git send their tags and submodules along.
            options = [lease, "--no-follow-tags", "--no-recurse-submodules"]
            talk_to_remote(self._git.path, "push", *options, "--", self._remote, f"{commit}:{ref}")

    def _beyond_remote(self, commits: list[str], also_known: tuple[str, ...] = ()) -> bytes:
        """Return the input with which `git rev-list` lists what the remote lacks of the commits."""
        known = [*self._git.existing(self.refs.values()), *also_known]
        revisions = [*commits, *(f"^{commit}" for commit in known)]
        return "".join(f"{revision}\n" for revision in revisions).encode()

    def _new_files(self, commits: list[str]) -> Iterator[_File]:
        objects = self._git("rev-list", "--objects", "--stdin", stdin=self._beyond_remote(commits))
        format = "--batch-check=%(objecttype) %(objectname) %(objectsize) %(rest)"
        listing = self._git("cat-file", format, stdin=objects.encode(errors="surrogateescape"))
        for line in listing.split("\n"):
            if line.startswith("blob "):
                _, blob, size, path = line.split(" ", 3)
                yield _File(path, blob, int(size))

    def _objection(self, file: _File) -> str:
        """Return why a file may not go, or an empty text."""
        if self._held_out.names(file.path):
            return "is held out"
        if file.path in _SECRET_FILES:
            return "is secret"
        if file.size > _LARGEST_READ:
            return ""

        content = self._git.blob(file.blob)
        if file.path in self._tree.started.private_files and _API_KEY.search(content):
            return "holds a secret key"
        if self._held_out.has_copy(content):
            return "is a copy of a file that is held out"
        if b"\0" not in content and self._adds_rows(file, content):
            return "has rows that are held out"
        return ""

    def _adds_rows(self, file: _File, content: bytes) -> bool:
        rows = self._held_out.rows_in(content.decode(errors="replace"))
        if not rows:
            return False
        # The user's own version is on the remote already, or is checked by itself.
        original = self._git.blob(f"{self._tree.started.base}:{file.path}")
        if original == content:
            return True
        return bool(rows - self._held_out.rows_in(original.decode(errors="replace")))

    def _branch_with(self, file: _File) -> str:
        """Return a branch whose history has the file, and one of the user's if there is any."""
        commits = self._git(
            "log", "--branches", "--format=%H", f"--find-object={file.blob}"
        ).split()
        if not commits:
            return "BRANCH"
        listing = self._git("branch", "--format=%(refname:lstrip=2)", "--contains", commits[-1])
        prefix = f"{self._tree.config.git.branch_prefix}/"
        return min(listing.split("\n"), key=lambda name: name.startswith(prefix))

    def _unpushed(self, bases: list[str], upstream: str | None) -> list[str]:
        """Return a line for each of the user's commits that would go."""
        on_upstream = self._git.refs(f"refs/remotes/{upstream}/") if upstream else {}
        stdin = self._beyond_remote(bases, tuple(on_upstream.values()))
        # An amend or a rebase may have been meant to take something out.
        dropped = set(self._git("rev-list", *bases, "^HEAD").split())
        lines = []
        for line in self._git("rev-list", "--pretty=oneline", "--stdin", stdin=stdin).splitlines():
            commit, _, subject = line.partition(" ")
            note = " (your branch doesn't have it any more)" if commit in dropped else ""
            lines.append(f"{commit[:10]} {one_line(subject)}{note}")
        return lines

    def _question(self, unpushed: list[str]) -> str:
        amount = count(len(unpushed), "commit")
        lines = [f"{self._remote} would also get {amount} of yours that it doesn't have:"]
        lines += [f"  {line}" for line in unpushed[:_MAX_LISTED]]
        if len(unpushed) > _MAX_LISTED:
            lines.append(f"  and {len(unpushed) - _MAX_LISTED} more")
        return "\n".join(lines)
