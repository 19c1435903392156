"""Puts a harness that the user has agreed to on their branch, with its data and its settings."""

import os
import subprocess
from functools import partial
from pathlib import Path

from arbor.bench.project_file import ProjectFile
from arbor.errors import ArborError, UsageError
from arbor.lab import Git
from arbor.lab.repo import atomic, in_the_way
from arbor.lab.repo.trial_data import TrialData
from arbor.lab.repo.written import InTheWay


def adopt(
    project: Path, commit: str, title: str, data: TrialData, config: ProjectFile | Path | None
) -> str:
    """Commit the trial's changes as the user, and return what to tell them.

    `config` is the project's config file, which is saved first if it is a `ProjectFile`. It is
    committed too, unless git ignores it.
    """
    return atomic.run_to_the_end(partial(_adopt, project, commit, title, data, config))


def _adopt(
    project: Path, commit: str, title: str, data: TrialData, config: ProjectFile | Path | None
) -> str:
    git = Git(Path(Git(project)("rev-parse", "--show-toplevel")))
    _check_no_work_is_lost(git, commit)
    if isinstance(config, ProjectFile):
        config.check_is_unchanged()

    changed = git.changed("HEAD", commit)
    if changed:
        pathspecs = "\0".join(f":(literal){name}" for name in changed)
        from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"]
        git("restore", "-SW", f"--source={commit}", *from_stdin, stdin=os.fsencode(pathspecs))
    lines = data.keep()
    if isinstance(config, ProjectFile):
        lines += config.save()
        config = config.path
    if config and git.path in config.parents and not _is_ignored(git, config):
        git("add", "--", config)

    if not _has_staged_changes(git):
        return "\n".join([*lines, "These files are committed already."])
    finished = subprocess.run(["git", "commit", "-m", title], cwd=git.path, capture_output=True)
    output = (finished.stdout + finished.stderr).decode(errors="replace").strip()
    if finished.returncode:
        problem = "The files are in place and staged, but git did not commit them:"
        raise ArborError("\n".join([*lines, problem, output]))
    return "\n".join([*lines, output])


def _check_no_work_is_lost(git: Git, commit: str) -> None:
    """Refuse to replace a file whose content is neither in HEAD nor in the commit."""
    in_the_way.check_git_is_idle(git)
    has_head_moved = git("rev-parse", "HEAD") != git("rev-parse", f"{commit}^")
    if has_head_moved or _has_staged_changes(git):
        raise UsageError(
            "Your branch or your staged files changed meanwhile, so nothing was committed. "
            "Try again."
        )
    present = [name for name in git.changed("HEAD", commit) if (git.path / name).is_file()]
    for name in present:
        blob = git("hash-object", "--", name)
        if blob not in (git.resolve(f"HEAD:{name}"), git.resolve(f"{commit}:{name}")):
            raise InTheWay(
                f"Your uncommitted {name} is in the way of the benchmark's own. "
                "Move it, and try again."
            )
    in_the_way.check_checkout(git, "HEAD", commit, allowed=frozenset(present))


def _has_staged_changes(git: Git) -> bool:
    exit_code, _, _ = git.attempt("diff", "--cached", "--quiet")
    return exit_code != 0


def _is_ignored(git: Git, path: Path) -> bool:
    exit_code, _, _ = git.attempt("check-ignore", "-q", path)
    return exit_code == 0
