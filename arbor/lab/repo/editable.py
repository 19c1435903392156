"""Checks that agents have something to change, once the evaluation's scripts are protected."""

from collections.abc import Iterator, Set
from pathlib import Path

from arbor.errors import UsageError
from arbor.guesses import file_kinds, training
from arbor.lab import untrusted
from arbor.lab.repo.notebook_file import code_in, is_notebook
from arbor.lab.repo.paths import CODE, Patterns, is_within
from arbor.lab.repo.project import Project

_HOUSEKEEPING = Patterns(file_kinds.housekeeping())
_DATA = Patterns(file_kinds.data())
_MAX_FILE_BYTES = 2_000_000
_REGULAR_FILE_MODE = "100"  # as in 100644 and 100755


class NothingToEdit(UsageError):
    """No file is left that a node may change."""

    def __init__(self, scripts: list[str]) -> None:
        """`scripts` are the protected ones that the user might open."""
        problem = "No file is left that a node may change, so every experiment would be void."
        if scripts:
            advice = (
                f"The evaluation runs {' and '.join(scripts)}, and what it runs is protected. "
                f"If that is also the code to improve, set task.editable=[{scripts[0]}]: "
                "a node could then change how it is scored, and only the reviewer would notice. "
                "Or move the scoring into a script of its own."
            )
        else:
            advice = (
                "Commit the code that is to be improved, "
                "or name the files that agents may add in task.editable."
            )
        super().__init__(f"{problem} {advice}")
        self.scripts = scripts


def check_editable(project: Project) -> list[str]:
    """Raise `NothingToEdit`, or return a notice for each protected script that seems to train."""
    task = project.task
    if task.editable or task.artifacts or task.required_outputs or task.eval.manual:
        return []
    trainers = training_scripts(project)
    if not _has_file_to_improve(project, trainers):
        scripts = trainers or project.protection.default_scripts
        raise NothingToEdit([script.removeprefix(f"{task.folder}/") for script in scripts])

    notices = []
    for script in trainers:
        name = script.removeprefix(f"{task.folder}/")
        notices.append(
            f"{script} seems to train as well as score, "
            "and is protected as the evaluation's script. "
            f"To let agents change it, add '!{name}' to task.protected."
        )
    return notices


def training_scripts(project: Project) -> list[str]:
    """Return the scripts that are protected only because dev runs them, and that seem to train."""
    if project.task.editable:
        return []
    scripts = dict.fromkeys(project.protection.default_scripts)
    return [script for script in scripts if training.trains(script, _read(project, script))]


def editable_files(project: Project) -> list[str]:
    """Return the commit's regular files that a node may change, but for the large ones."""
    small_files = set()
    for entry in project.git.paths("ls-tree", "-r", "--long", project.base):
        mode, _, _, size, path = entry.split(maxsplit=4)
        if not mode.startswith(_REGULAR_FILE_MODE):
            continue
        if int(size) <= _MAX_FILE_BYTES or is_notebook(path):  # its outputs don't count
            small_files.add(path)
    return sorted(small_files.intersection(open_files(project)))


def _read(project: Project, script: str) -> str:
    content = project.git.content(project.base, script) or b""
    return code_in(script, content).decode(errors="replace")


def open_files(project: Project) -> Iterator[str]:
    """Yield the committed files in the task's folder that a node may change."""
    task = project.task
    for path in project.policy.tracked:
        if task.folder and not is_within(path, [task.folder]):
            continue
        if not task.editable and path in _HOUSEKEEPING:
            continue
        if not project.protection.objection(path):
            yield path


def _has_file_to_improve(project: Project, trainers: list[str]) -> bool:
    """Return whether any open file has content, and could change the score."""
    task = project.task
    paths = open_files(project)
    if trainers and not task.space:
        # Beside a script that does it all, only other code and the script's settings matter.
        commands = [str(task.eval.dev), task.eval.produce or ""]
        script_texts = [_read(project, script) for script in trainers]
        names = training.names_in([*commands, *script_texts])
        paths = (path for path in paths if _is_code_or_settings(path, names))
    return any(_has_content(project.repo, path) for path in paths)


def _is_code_or_settings(path: str, names: Set[str]) -> bool:
    if path in CODE:
        return True
    return path not in _DATA and training.may_hold_settings(path, names)


def _has_content(repo: Path, path: str) -> bool:
    status = untrusted.status(repo, path)
    return status is not None and status.st_size > 0
