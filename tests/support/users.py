"""A person at a clone, who does ordinary things with git and marks all that they write."""

import subprocess
from itertools import count

from tests.support.finished import SECRET

SHIP = "research/x/ship"
MARK = "WORK-"  # starts each piece of text that a person writes

_NAME = "person"
_numbers = count()


class User:
    """Each of `ACTIONS` may fail as git commands do, and then leaves nothing unfinished."""

    def __init__(self, project, rng):
        self.project = project
        self.rng = rng
        self.removed = set()  # the paths that they took out of their branch

    def git(self, *args):
        """Return git's output, or None if it fails."""
        identity = ["env", f"GIT_AUTHOR_NAME={_NAME}", "git"]
        done = subprocess.run([*identity, *args], cwd=self.project.path, capture_output=True)
        return None if done.returncode else done.stdout.decode(errors="replace")

    def own_commits(self, *revisions):
        """Return the commits of any person that the revisions lead to."""
        return set((self.git("rev-list", f"--author={_NAME}", *revisions, "--") or "").split())

    def work(self):
        """Return the commits on main, and those that people added to other branches.

        A shipped branch also has an earlier main, which its owner may have rewritten since.
        """
        return self.own_commits("main") | self.own_commits("--grep=Review", "--branches")

    def files(self, branch):
        return set((self.git("ls-tree", "-r", "--name-only", branch) or "").split())

    def _append(self, name):
        path = self.project.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{MARK}{next(_numbers)}.\n")

    def _code(self):
        return next(name for name in sorted(self.files("HEAD")) if name.endswith(".py"))

    def commit(self):
        name = self.rng.choice(["NOTES", f"own{next(_numbers)}.md", self._code()])
        self._append(name)
        self.git("add", name)
        self.git("commit", "-qam", "Work")

    def remove(self):
        names = sorted(self.files("HEAD") & {SECRET, "helper.txt"})
        if names:
            name = self.rng.choice(names)
            self.git("rm", "-qf", name)
            self.git("commit", "-q", *self.rng.choice([["-m", "Remove"], ["--amend", "--no-edit"]]))
            self.removed.add(name)

    def amend(self):
        self._append("NOTES")
        self.git("commit", "-qa", "--amend", "--no-edit")

    def squash(self):
        if self.git("reset", "-q", "--soft", "HEAD^") is not None:
            self.git("commit", "-q", "--allow-empty", "-m", "Squashed")

    def rebase(self):
        self.git("fetch", "-q")
        if self.git("rebase", "-q", "--force-rebase", "origin/main") is None:
            self.git("rebase", "--abort")

    def rename(self):
        old = self._code()
        if self.rng.random() < 0.5:
            old = old.partition("/")[0]
            self.git("mv", old, f"folder{next(_numbers)}")
        else:
            self.git("mv", old, old.replace(".py", "_x.py"))
        self.git("commit", "-qm", "Rename")

    def edit(self):
        """Write to a file outside git, in one of the places where Arbor writes too."""
        study = ".arbor/sessions/x"
        names = ["arbor-bench/data/more.csv", "arbor-bench/data/train.csv", "helper.txt"]
        names += [f"{study}/PULL_REQUEST.md", f"{study}/notes.md"]
        names = [name for name in names if (self.project.path / name).parent.is_dir()]
        name = self.rng.choice(names)
        if name not in self.files("HEAD"):
            self._append(name)
            with (self.project.path / ".git/info/exclude").open("a") as file:
                file.write(f"/{name}\n")

    def commit_on_a_branch_of_the_study(self):
        branch = self.rng.choice([SHIP, "research/x/trunk", "research/x/n1"])
        if self.git("switch", "-q", "--no-guess", "--no-overwrite-ignore", branch) is not None:
            self._commit_a_new_file()
            self.git("switch", "-q", "main")

    def push_main(self):
        self.git("push", "-q", "origin", "main")

    def push_to_the_request(self):
        self.git("fetch", "-q")
        if self.git("switch", "-q", "--no-overwrite-ignore", "-d", f"origin/{SHIP}") is not None:
            self._commit_a_new_file()
            self.git("push", "-q", "origin", f"HEAD:{SHIP}")
            self.git("switch", "-q", "main")

    def _commit_a_new_file(self):
        name = f"review{next(_numbers)}.md"
        self._append(name)
        self.git("add", name)
        self.git("commit", "-qm", "Review")


ACTIONS = [
    User.commit,
    User.remove,
    User.amend,
    User.squash,
    User.rebase,
    User.rename,
    User.edit,
    User.commit_on_a_branch_of_the_study,
    User.push_main,
    User.push_to_the_request,
]
