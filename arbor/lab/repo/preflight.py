"""Checks on the repository, made before anything is spent."""

import importlib.util
import os
import re
import shutil
from pathlib import Path

from filelock import FileLock

from arbor import bundled
from arbor.config import Config, Task
from arbor.errors import UsageError
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import is_within
from arbor.tree import Measurement


def check_repository(repo: Path, config: Config) -> str:
    """Returns the commit that a study would start from."""
    head = check_usable(repo, config.task.folder)
    check_committed(git := Git(repo))
    if not config.git.allow_non_base_branch:
        _check_branch(git, config.git.base_branch)
    return head


def check_usable(repo: Path, project: str = "") -> str:
    """Returns HEAD's commit. `project` is a folder of the repository."""
    git = Git(repo)
    status, top, errors = git.attempt("rev-parse", "--show-toplevel")
    if status and "not a git repository" in errors:
        raise UsageError(
            f"{repo} is not a git repository. Run `git init`, add your files and commit them."
        )
    if status:
        raise UsageError(f"git can't use {repo}: {errors}")
    if (
        (folder := (repo / project).resolve()) != Path(top).resolve()
        and git.resolve("HEAD")
        and not (folder.is_dir() and Git(folder).paths("ls-files"))
    ):
        raise UsageError(
            f"{folder} has no committed file in the repository {top}. Commit its files, or run `git init` there."
        )
    if not (head := git.resolve("HEAD")):
        raise UsageError("The repository has no commit. Add your files and commit them.")
    if len(head) != 40:
        raise UsageError(
            "DVC can't read SHA-256 repositories. Use a repository with git's default SHA-1 format."
        )
    if not git("-c", "core.splitIndex=true", "rev-parse", "--shared-index-path").endswith("0" * 40):
        raise UsageError(
            "`dvc exp show` hangs on a split index. Run `git config core.splitIndex false` "
            "and `git update-index --no-split-index`."
        )
    if not os.access(own := repo / git("rev-parse", "--git-common-dir"), os.W_OK):
        raise UsageError(
            f"{own} is read-only, and a study keeps its branches there. In Codex's sandbox, use the tools of "
            "`arbor mcp` (`arbor install` says how), or ask for this command to run outside the sandbox."
        )
    return head


def repository_notices(git: Git) -> list[str]:
    if git.attempt("config", "extensions.refStorage")[1] != "reftable":
        return []
    return [
        "This repository keeps its refs in a reftable, which DVC can't read, so `dvc exp show` won't list the nodes. "
        "The study itself works. To mend it, once the study has ended: git refs migrate --ref-format=files"
    ]


def check_committed(git: Git) -> None:
    if changed := git.paths("status", "--porcelain", "--untracked-files=no", "--no-renames"):
        names = ", ".join(entry[3:] for entry in changed[:5])
        raise UsageError(f"Tracked files have uncommitted changes: {names}. Commit or stash them.")


def _check_branch(git: Git, base_branch: str | None) -> None:
    current = git("branch", "--show-current")
    _, remote_default, _ = git.attempt(
        "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"
    )
    usual = [name for name in (remote_default.removeprefix("origin/"), "main", "master") if name]
    bases = (
        [base_branch]
        if base_branch
        else [name for name in usual if git.resolve(f"refs/heads/{name}")]
    )
    if not current or (bases and current not in bases):
        place = f"on branch {current}" if current else "on no branch"
        raise UsageError(
            f"You are {place}, not on the base branch{' ' + bases[0] if bases else ''}. "
            "Switch to it, or pass --allow-non-base-branch."
        )


def check_run_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9]([\w-]|\.(?!\.|$|lock$)){,99}", name, re.ASCII):
        raise UsageError(
            f"{name!r} can't name a git branch. Use letters, digits, '-', '_' and single dots."
        )


def check_branches_are_free(git: Git, trunk: str, folder: str) -> None:
    """A study makes its trunk, and a branch for each node in `folder`."""
    for name in (trunk, f"{folder}/n1"):
        if git.attempt("check-ref-format", f"refs/heads/{name}")[0]:
            raise UsageError(
                f"{name!r} can't name a git branch. Change git.branch_prefix or git.trunk_branch."
            )
    for branch in (ref.removeprefix("refs/heads/") for ref in git.refs("refs/heads")):
        if (
            is_within(branch, [trunk, folder])
            or is_within(trunk, [branch])
            or is_within(folder, [branch])
        ):
            raise UsageError(
                f"The branch {branch} is in the way of this study's own. "
                "Choose another --run-name, git.branch_prefix or git.trunk_branch."
            )


def check_guards(task: Task, baseline: list[Measurement]) -> None:
    for run in (run for run in baseline if run.score is not None):
        for key, names in (("guards", [*task.guards]), ("objectives", [*task.objectives])):
            if unreported := [name for name in names if name not in run.metrics]:
                raise UsageError(
                    f"task.{key} names {unreported[0]}, but on {run.split} the evaluation reports only "
                    f"{', '.join(run.metrics)}. Nothing could merge."
                )
        if task.eval.examples and not 0 <= (run.score or 0) <= 100:
            raise UsageError(
                f"task.eval.examples is for a share or a percentage, and the score is {run.score:g}."
            )


def install_example(task: Task, repo: Path) -> None:
    """Makes a bundled task's repository, on first use."""
    if missing := [module for module in task.requires if not importlib.util.find_spec(module)]:
        raise UsageError(
            f"This task needs {' and '.join(missing)}. Install Arbor's `examples` extra: in its checkout, "
            'pip install ".[examples]"; or pip install "arbor-dvc[examples] @ git+<its URL>".'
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
    """Makes a folder that `git status` never shows."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
