"""Finds the committed data that dev is scored against, so that no node gains by rewriting it."""

import re
from collections import Counter
from posixpath import basename, dirname, splitext

from arbor.guesses import file_kinds, held_out as guesses
from arbor.lab.repo.builds import COMPILED
from arbor.lab.repo.editable import open_files
from arbor.lab.repo.notebook_file import code_in
from arbor.lab.repo.paths import CODE, Patterns, folders_of, is_within, without_slashes
from arbor.lab.repo.project import Project
from arbor.lab.repo.protection import commands_by_split
from arbor.lab.repo.reads import Reads

_DATA = Patterns(file_kinds.data())
_FEW = 5  # so many files of a folder are listed one by one


def find_dev_data(
    project: Project, reads: Reads | None, found: list[str], written: list[str]
) -> list[str]:
    """Return the files and folders to protect. `found` is what Arbor has found to be held out."""
    task = project.task
    if task.editable:  # then the user has said which files are the solution's
        return []
    reads = reads or Reads()
    exceptions = [name[1:] for name in task.protected if name.startswith("!")]
    opened = Patterns([*exceptions, *task.artifacts])
    left_alone = without_slashes([*found, *written, *task.required_outputs, *project.reports])
    editable = {
        name
        for name in open_files(project)
        if name not in opened and not is_within(name, left_alone)
    }
    editable -= project.protection.settings
    editable = {name for name in editable if not _is_source(name)}

    held_out = [*found, *project.policy.held_out(), *project.policy.tracked_but_masked()]
    names = _counterparts(editable, held_out, reads)
    names |= _for_scorer_only(project, editable & reads.on_dev, reads)
    return _as_few_names(names, project.policy.tracked)


def _counterparts(editable: set[str], held_out: list[str], reads: Reads) -> set[str]:
    """Return the files that dev has in the place of held-out ones."""
    by_name = without_slashes(path for name in held_out for path in guesses.dev_counterparts(name))
    names = {name for name in editable if is_within(name, by_name)}
    on_test = reads.by_solution | reads.by_scorer
    places = without_slashes(held_out)
    kinds = {_kind(name) for name in on_test if is_within(name, places)}
    only_on_dev = (editable & reads.on_dev) - on_test
    return names | {name for name in only_on_dev if _kind(name) in kinds}


def _kind(name: str) -> tuple[str, str]:
    return dirname(name), splitext(name)[1]


def _for_scorer_only(project: Project, opened: set[str], reads: Reads) -> set[str]:
    """Return the data that the scorer's text points to, and the solution's doesn't.

    The two often run in one process, so the opens themselves don't tell whose a file is.
    """
    data = set(filter(_seems_scorers_data, opened))
    solution = {name for name in reads.on_dev - data if name in project.policy.tracked}
    solution = {name for name in solution if not project.protection.objection(name)}
    if not data or not solution:  # the data is then all that there is to improve
        return set()
    task = project.task
    scorers_text = _text_of(project, project.protection.scripts)
    scorers_text += " ".join(commands_by_split(task, project.pipeline).get("dev", []))
    scorers_words = set(re.findall(r"[\w-]+", scorers_text))
    solutions_text = _text_of(project, sorted(filter(_is_source, solution)))
    solutions_text += f" {task.eval.train or ''} {task.eval.produce or ''}"
    solutions_words = set(re.findall(r"[\w.-]+", solutions_text))

    names = set()
    for name in data:
        parts = splitext(name.removeprefix(f"{task.folder}/"))[0].split("/")
        if not scorers_words.isdisjoint(parts) and basename(name) not in solutions_words:
            names.add(name)
    return names


def _seems_scorers_data(name: str) -> bool:
    if guesses.is_named_as_answers(name):
        return True
    return name in _DATA and not guesses.is_named_as_solution(name)


def _is_source(name: str) -> bool:
    return name in CODE or name in COMPILED


def _text_of(project: Project, names: list[str]) -> str:
    contents = [code_in(name, project.git.content(project.base, name) or b"") for name in names]
    return b"\n".join([*contents, b""]).decode(errors="replace")


def _as_few_names(names: set[str], tracked: set[str]) -> list[str]:
    """Return the files, with a folder in the place of many that fill it."""
    counts = Counter(folder for name in names for folder in folders_of([name]))
    mixed = folders_of(tracked - names)
    whole = frozenset(folder for folder in counts.keys() - mixed if counts[folder] > _FEW)
    folders = [f"{folder}/" for folder in whole if not is_within(dirname(folder), whole)]
    return sorted([*folders, *(name for name in names if not is_within(name, whole))])
