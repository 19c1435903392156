"""The one way in which commits leave this machine, and the check that comes before it."""

import re
from collections.abc import Callable, Collection, Iterator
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
_MAX_LISTED = 10  # commits, or files
_BRANCHES = "refs/heads/"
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
        """Refuse to send what is held out, secret or dropped, and ask before the user's commits go.

        `bases` are the user's commits that Arbor built on. A commit that the remote `upstream` has
        is pushed already.
        """
        if self._git("rev-list", "-1", "--stdin", stdin=self._beyond_remote(bases)):
            # The remote may have them all the same, below commits that were never fetched.
            self.fetch([ref for ref in self.refs if ref.startswith(_BRANCHES)])

        on_upstream = self._git.refs(f"refs/remotes/{upstream}/") if upstream else {}
        pushed = tuple(on_upstream.values())
        self._check_none_was_dropped(bases, pushed)

        for file in self._new_files(commits):
            if objection := self._objection(file):
                commit = self._commit_with(file, commits)
                raise UsageError(
                    f"In commit {self._line(commit)}, {file.path} {objection}. {self._remote} "
                    "lacks that commit, so it would go too, whatever later ones have removed. "
                    "Nothing was pushed. If it may go, push the branch that has it yourself: "
                    f"git push {self._remote} {self._branch_with(commit)}"
                )

        messages = self._git(
            "rev-list", "--format=%B", "--stdin", stdin=self._beyond_remote(commits)
        )
        if self._held_out.rows_in(messages):
            raise UsageError(
                "A commit's message quotes a row that is held out, so nothing was pushed. "
                f"If it may go, push its branch to {self._remote} yourself."
            )

        unpushed = self._lacking(bases, pushed)
        if unpushed and not consent(self._question(unpushed)):
            raise UsageError(
                f"Nothing was pushed, since {count(len(unpushed), 'commit')} of yours would go "
                f"too. Push your branch {self._branch_with(unpushed[0])} first, or add --yes."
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

    def _new_files(self, commits: list[str], also_known: tuple[str, ...] = ()) -> Iterator[_File]:
        stdin = self._beyond_remote(commits, also_known)
        objects = self._git("rev-list", "--objects", "--stdin", stdin=stdin)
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

    def _check_none_was_dropped(self, bases: list[str], pushed: tuple[str, ...]) -> None:
        """Refuse commits that the user has amended, rebased or reset away from every branch."""
        kept = list(self._users_branches().values())
        head = self._git.resolve("HEAD")
        if head and head in bases:  # they work on no branch
            kept.append(head)
        dropped = self._lacking(bases, (*pushed, *kept))
        if not dropped:
            return

        lines = [
            "Nothing was pushed. The study is built on commits that you have since dropped from "
            f"all your branches, and {self._remote} would get them too:",
            *self._listing(dropped),
        ]
        in_kept_files = tuple(f"{commit}^{{tree}}" for commit in kept)
        paths = {file.path for file in self._new_files(dropped, (*pushed, *kept, *in_kept_files))}
        present = set(self._git.paths("ls-tree", "-r", "--name-only", "HEAD"))
        if paths - present:
            lines.append(f"Only they have {_names(paths - present)}")
        if paths & present:
            lines.append(f"They have another version of {_names(paths & present)}")
        if self._tree.started.base in dropped:
            lines.append("To share the result without them: `arbor ship --pr`, or `arbor export`.")
        else:
            lines.append("Only its shipment has them. To make that anew: arbor ship")
        tips = self._git("merge-base", "--independent", *set(bases) & set(dropped)).split()
        branches = " && ".join(f"git branch dropped-{tip[:10]} {tip[:10]}" for tip in tips)
        lines.append(f"If they may go, put them on a branch, and try again: {branches}")
        raise UsageError("\n".join(lines))

    def _users_branches(self) -> dict[str, str]:
        """Return the commit of each branch that is no study's."""
        of_a_study = re.compile(rf"{re.escape(self._tree.config.git.branch_prefix)}/[^/]+/[^/]+")
        branches = {}
        for ref, commit in self._git.refs(_BRANCHES).items():
            if not of_a_study.fullmatch(ref.removeprefix(_BRANCHES)):
                branches[ref.removeprefix(_BRANCHES)] = commit
        return branches

    def _commit_with(self, file: _File, commits: list[str]) -> str:
        """Return the first of the commits that would go which has the file."""
        options = ["--format=%H", "--no-patch", "--no-show-signature", "-m", "--root", "--stdin"]
        stdin = self._beyond_remote(commits)
        found = self._git("log", *options, f"--find-object={file.blob}", stdin=stdin).split()
        return found[-1] if found else commits[0]

    def _branch_with(self, commit: str) -> str:
        """Return a branch that has the commit: the current one, or else one of the user's."""
        listing = self._git("for-each-ref", "--format=%(refname)", "--contains", commit, _BRANCHES)
        names = [ref.removeprefix(_BRANCHES) for ref in listing.splitlines()]
        users = self._users_branches()
        current = self._git("branch", "--show-current")
        return min(names, key=lambda name: (name not in users, name != current), default="BRANCH")

    def _lacking(self, commits: list[str], also_known: tuple[str, ...]) -> list[str]:
        """Return what the remote lacks of the commits and their history, the latest first."""
        stdin = self._beyond_remote(commits, also_known)
        return self._git("rev-list", "--topo-order", "--stdin", stdin=stdin).split()

    def _line(self, commit: str) -> str:
        subject = self._git("log", "-1", "--no-show-signature", "--format=%s", commit)
        return f"{commit[:10]} ({one_line(subject)})"

    def _listing(self, commits: list[str]) -> list[str]:
        """Return a line for each of the first commits, with the files that it writes."""
        options = ["-r", "-c", "--root", "--no-commit-id", "--name-only", "--diff-filter=d"]
        lines = []
        for commit in commits[:_MAX_LISTED]:
            names = _names(self._git.paths("diff-tree", *options, commit))
            lines.append(f"  {self._line(commit)}: {names or 'no new content'}")
        if len(commits) > _MAX_LISTED:
            lines.append(f"  and {len(commits) - _MAX_LISTED} more")
        return lines

    def _question(self, unpushed: list[str]) -> str:
        amount = count(len(unpushed), "commit")
        heading = f"What is pushed rests on {amount} of yours, which {self._remote} would also get:"
        return "\n".join([heading, *self._listing(unpushed)])


def _names(paths: Collection[str]) -> str:
    names = ", ".join(one_line(path) for path in sorted(paths)[:_MAX_LISTED])
    if len(paths) > _MAX_LISTED:
        return f"{names} and {len(paths) - _MAX_LISTED} more"
    return names
