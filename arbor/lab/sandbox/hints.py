"""Says what Arbor has withheld from a baseline that failed, and which setting opens it."""

import os
import re
from pathlib import Path

from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.sandbox.toolchains import files_with_credentials

_PATH = re.compile(r"""(?<![\w.~])~?/[^\s'"`:,;()<>\[\]]+""")
_STAND_IN_HOME = re.compile(r".*/\.arbor-caches/HOME|~")
_COMMAND_FAILED = re.compile("the evaluation command (exited|was killed)")
_ABOUT_SECRETS = re.compile(r"(?i)key|token\b|auth|credential|secret|password|\b40[13]\b")
_TRACKERS_ERROR = re.compile(r"MlflowException|wandb\.errors|mlruns/|mlartifacts/")
_MOST_PATHS = 3
_MOST_VARIABLES = 8


def hints(project: Project, seal: Seal, error: str) -> list[str]:
    """Return advice for an error, which ends in the last lines that the evaluation printed."""
    advice = _on_pytest(project, seal)
    advice += _on_committed_programs(project, error)
    advice += _on_trackers(error)
    if "sandbox.deny." in error:  # the supervisor has named the cause
        return advice
    for path in _withheld_paths(seal, error)[:_MOST_PATHS]:
        advice.append(f"The sandbox withholds {path}. If it is needed, add it to sandbox.readable.")
    if advice:
        return advice
    advice = _on_files(seal, error)
    # A command that ended well, and whose score was refused, has seldom missed a secret.
    if not is_refused_score(error) or _ABOUT_SECRETS.search(error):
        advice += _on_secrets(project, seal, error)
    return advice


def is_refused_score(error: str) -> bool:
    """Return whether the evaluation's command ended well, and its output was refused."""
    return "(in the score step)" in error and not _COMMAND_FAILED.search(error)


def _on_pytest(project: Project, seal: Seal) -> list[str]:
    """Advise on a `pytest.ini` above the repository, from which pytest lists all beside it."""
    has_its_own = Path(project.task.folder, "pytest.ini").as_posix() in project.policy.tracked
    if has_its_own or not seal.sandbox.sealed:
        return []
    for folder in project.repo.parents:
        if (folder / "pytest.ini").is_file():
            return [
                f"If the evaluation runs pytest, that starts from {folder / 'pytest.ini'} and "
                "looks at all beside your repository. Commit a copy of that file in the repository."
            ]
    return []


def _on_trackers(error: str) -> list[str]:
    if not _TRACKERS_ERROR.search(error):
        return []
    return [
        "Each run has an MLflow and a W&B of its own, which start empty, since yours may hold "
        "held-out scores. If the evaluation loads a model or data from a tracker, download that "
        "in task.prepare, or name its files in task.data."
    ]


def _withheld_paths(seal: Seal, error: str) -> list[Path]:
    if not seal.sandbox.sealed:
        return []
    paths = []
    for text in _PATH.findall(error):
        path = Path(_STAND_IN_HOME.sub(lambda _: str(Path.home()), text.rstrip("."), count=1))
        exists = os.path.exists(path)  # noqa: PTH110 - it may be too long for pathlib
        if exists and path not in paths and seal.boundaries.is_closed_by_default(path.resolve()):
            paths.append(path)
    return paths


def _on_files(seal: Seal, error: str) -> list[str]:
    is_sealed = seal.sandbox.sealed
    is_landlock = is_sealed and not seal.sandbox.mounts
    was_denied = "Permission denied" in error
    if "Read-only file system" in error or (was_denied and not is_sealed):
        return [
            "Evaluations can't write to protected files, large inputs, or outside the repository "
            "and your home. Delete a large output that your own run left, or list the real inputs "
            "in task.data. A folder elsewhere goes in sandbox.writable, unless it is a build's: "
            "have that inside the repository."
        ]
    if is_landlock and (was_denied or "EACCES" in error):
        return [
            "Under Landlock, commands write only to their checkout, $TMPDIR and sandbox.writable, "
            "and held-out runs not even to the last. So use $TMPDIR and not /tmp. Your own "
            "checkout can't be read, so use relative paths, and give an editable install that "
            "isn't found its folder in task.vars.PYTHONPATH. bubblewrap has none of these limits."
        ]
    if was_denied or "No such file" in error or "not found" in error:
        advice = (
            "Evaluations see committed files and task.data. "
            "Only test and final runs see task.hidden."
        )
        if is_sealed:
            advice += (
                " In your home folder and /tmp, they see toolchains, caches and sandbox.readable."
            )
        return [advice]
    return []


def _on_committed_programs(project: Project, error: str) -> list[str]:
    advice = []
    for script in project.protection.default_scripts:
        name = script.removeprefix(f"{project.task.folder}/")
        if name in error and b"\0" in (project.git.content(project.base, script) or b""):
            advice.append(
                f"{name} is protected, since the evaluation runs it. "
                f"If the evaluation also builds it, add '!{name}' to task.protected."
            )
    return advice


def _on_secrets(project: Project, seal: Seal, error: str) -> list[str]:
    advice = []
    # A library seldom names the variable that it missed, so all are listed, the likeliest first.
    names = sorted(seal.withheld_variables)
    names.sort(key=lambda name: name.partition("_")[0].lower() not in error.lower())
    if names:
        listed = ", ".join(names[:_MOST_VARIABLES])
        if len(names) > _MOST_VARIABLES:
            listed += ", and others"
        advice.append(
            f"Arbor withheld these variables, which look like secrets: {listed}. "
            "If the evaluation needs one, add its name to task.env."
        )
    if (project.repo / project.task.folder / ".env").exists():
        advice.append(
            "Commands don't get your .env file. "
            "If they need a variable of it, export that and name it in task.env."
        )
    if seal.sandbox.sealed:
        for path in files_with_credentials(seal.env, Path.home()):
            if seal.boundaries.is_closed_by_default(path.resolve()):
                advice.append(
                    f"The sandbox withholds {path}, which seems to hold a password. "
                    "To open it: sandbox.readable."
                )
    return advice
