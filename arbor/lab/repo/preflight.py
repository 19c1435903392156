"""Checks and readies the repository, before anything is spent."""

import importlib.util
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from arbor import bundled
from arbor.config import Config, Task
from arbor.errors import UsageError
from arbor.lab.repo.git import NULL_HASH, Git
from arbor.lab.repo.paths import is_within
from arbor.tree import Measurement

_SHA1_LENGTH = 40
_MAX_NAMES_SHOWN = 5
_MAX_PERCENTAGE = 100
# Git allows no `..` in a branch's name, and no `.` or `.lock` at its end.
_RUN_NAME = re.compile(r"[A-Za-z0-9]([\w-]|\.(?!\.|$|lock$)){,99}", re.ASCII)


def check_repository(repo: Path, config: Config) -> str:
    """Check that a study can start here, and return the commit that it would start from."""
    head = check_usable(repo, config.task.folder)
    git = Git(repo)
    check_committed(git)
    if not config.git.allow_non_base_branch:
        _check_on_base_branch(git, config.git.base_branch)
    return head


def check_usable(repo: Path, project: str = "") -> str:
    """Check that git and DVC can work here, and return HEAD's commit.

    `project` is a folder of the repository.
    """
    git = Git(repo)
    top = _top_folder(git)
    head = git.resolve("HEAD")
    if not head:
        raise UsageError("The repository has no commit. Add your files and commit them.")
    folder = (repo / project).resolve()
    if folder != Path(top).resolve() and not _has_tracked_files(folder):
        raise UsageError(
            f"{folder} has no committed file in the repository {top}. "
            "Commit its files, or run `git init` there."
        )
    _check_dvc_can_read(git, head)
    git_dir = repo / git("rev-parse", "--git-common-dir")
    if not os.access(git_dir, os.W_OK):
        raise UsageError(
            f"{git_dir} is read-only, and a study keeps its branches there. In Codex's sandbox, "
            "use the tools of `arbor mcp` (`arbor install` says how), or ask for this command to "
            "run outside the sandbox."
        )
    return head


def _top_folder(git: Git) -> str:
    status, top, errors = git.attempt("rev-parse", "--show-toplevel")
    if not status:
        return top
    # Git has one exit code for every fatal error. Its words choose only between two messages.
    if "not a git repository" in errors:
        raise UsageError(
            f"{git.path} is not a git repository. Run `git init`, add your files and commit them."
        )
    raise UsageError(f"git can't use {git.path}: {errors}")


def _has_tracked_files(folder: Path) -> bool:
    return folder.is_dir() and bool(Git(folder).paths("ls-files"))


def _check_dvc_can_read(git: Git, head: str) -> None:
    if len(head) != _SHA1_LENGTH:
        raise UsageError(
            "DVC can't read SHA-256 repositories. Use a repository with git's default SHA-1 format."
        )
    shared_index = git("-c", "core.splitIndex=true", "rev-parse", "--shared-index-path")
    if not shared_index.endswith(NULL_HASH):
        raise UsageError(
            "`dvc exp show` hangs on a split index. Run `git config core.splitIndex false` "
            "and `git update-index --no-split-index`."
        )


def repository_notices(git: Git) -> list[str]:
    """Return what the user should know about the repository, though it stops nothing."""
    _, ref_storage, _ = git.attempt("config", "extensions.refStorage")
    if ref_storage != "reftable":
        return []
    return [
        "This repository keeps its refs in a reftable, which DVC can't read, so `dvc exp show` "
        "won't list the nodes. The study itself works. To mend it, once the study has ended: "
        "git refs migrate --ref-format=files"
    ]


def check_committed(git: Git) -> None:
    """Refuse a checkout whose tracked files have uncommitted changes."""
    entries = git.paths("status", "--porcelain", "--untracked-files=no", "--no-renames")
    if entries:
        names = ", ".join(entry[len("XY ") :] for entry in entries[:_MAX_NAMES_SHOWN])
        raise UsageError(f"Tracked files have uncommitted changes: {names}. Commit or stash them.")


def _check_on_base_branch(git: Git, base_branch: str | None) -> None:
    current = git("branch", "--show-current")
    bases = [base_branch] if base_branch else _usual_base_branches(git)
    if current and (current in bases or not bases):
        return
    place = f"on branch {current}" if current else "on no branch"
    base = f"the base branch {bases[0]}" if bases else "the base branch"
    raise UsageError(
        f"You are {place}, not on {base}. Switch to it, or pass --allow-non-base-branch."
    )


def _usual_base_branches(git: Git) -> list[str]:
    """Return those that exist of origin's default branch, `main` and `master`."""
    _, default, _ = git.attempt("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
    names = [default.removeprefix("origin/"), "main", "master"]
    return [name for name in names if name and git.resolve(f"refs/heads/{name}")]


def check_run_name(name: str) -> None:
    """Refuse a study's name that can't be part of a branch's."""
    if not _RUN_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} can't name a git branch. Use letters, digits, '-', '_' and single dots."
        )


def check_branches_are_free(git: Git, trunk: str, folder: str) -> None:
    """Check that a study can make its trunk, and a branch for each node in `folder`."""
    for name in (trunk, f"{folder}/n1"):
        status, _, _ = git.attempt("check-ref-format", f"refs/heads/{name}")
        if status:
            raise UsageError(
                f"{name!r} can't name a git branch. Change git.branch_prefix or git.trunk_branch."
            )
    for ref in git.refs("refs/heads"):
        branch = ref.removeprefix("refs/heads/")
        # Git can't have both `a` and `a/b`.
        if any(is_within(branch, [name]) or is_within(name, [branch]) for name in (trunk, folder)):
            raise UsageError(
                f"The branch {branch} is in the way of this study's own. "
                "Choose another --run-name, git.branch_prefix or git.trunk_branch."
            )


def check_guards(task: Task, baseline: list[Measurement]) -> None:
    """Check that the baseline's runs report what the task's guards and settings rely on."""
    for run in baseline:
        if run.score is None:
            continue
        _check_reported(run, "guards", task.guards)
        _check_reported(run, "objectives", task.objectives)
        if task.eval.sample_size and not 0 <= run.score <= _MAX_PERCENTAGE:
            raise UsageError(
                "task.eval.examples is for a share or a percentage, "
                f"and the score is {run.score:g}."
            )


def _check_reported(run: Measurement, key: str, metrics: Iterable[str]) -> None:
    for metric in metrics:
        if metric not in run.metrics:
            raise UsageError(
                f"task.{key} names {metric}, but on {run.split} the evaluation reports only "
                f"{', '.join(run.metrics)}. Nothing could merge."
            )


def install_example(task: Task, repo: Path) -> None:
    """Check that the task's packages are there, and make a bundled one's repository if need be."""
    missing = [module for module in task.requires if not importlib.util.find_spec(module)]
    if missing:
        raise UsageError(
            f"This task needs {' and '.join(missing)}. Install Arbor's `examples` extra: in its "
            'checkout, pip install ".[examples]"; or pip install '
            '"arbor-dvc[examples] @ git+<its URL>".'
        )
    if not task.example:
        return
    ignore_contents(repo.parent)
    with FileLock(repo.with_name(f".{repo.name}.lock")):  # the jobs of a sweep arrive together
        if not (repo / ".git").exists():
            _copy_example(task.example, repo)


def _copy_example(example: str, repo: Path) -> None:
    draft = repo.with_name(f".{repo.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(bundled.EXAMPLES / example, draft, ignore=shutil.ignore_patterns("__pycache__"))
    git = Git(draft)
    git("init", "--quiet", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--quiet", "--no-gpg-sign", "--message", f"Start the {example} task")
    draft.rename(repo)


def ignore_contents(folder: Path) -> None:
    """Make a folder that `git status` never shows."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
