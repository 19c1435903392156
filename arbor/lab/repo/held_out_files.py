"""Finds what to hide: the files that only held-out commands name or read, and copies of such."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from posixpath import dirname
from typing import get_args

from arbor.config import Task
from arbor.guesses import file_kinds, held_out as guesses
from arbor.guesses.commands import named_paths
from arbor.lab.repo import scaffold
from arbor.lab.repo.builds import COMPILED
from arbor.lab.repo.copies import files_below, find_copies
from arbor.lab.repo.paths import CODE, PROSE, Patterns, folders_of, is_within, without_slashes
from arbor.lab.repo.policy import NEVER_DATA, as_setting
from arbor.lab.repo.project import Project
from arbor.lab.repo.protection import commands_by_split, in_project
from arbor.lab.repo.reads import Reads
from arbor.tree import Sharing, Split

_NEVER_HELD_OUT = Patterns([*guesses.project_files(), *scaffold.PROTECTED])
_DATA = Patterns(file_kinds.data())
_LARGEST_SETTINGS = 20_000  # bytes. A larger file that isn't code is taken for data
_MOST_EXPOSED = 20  # of the files that both splits read
_SYSTEM_FOLDERS = ["/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr"]
_FEW = 5  # so many files of a folder are hidden one by one
_MOST_HIDDEN = 300  # each is a pattern that every path is matched with, and may be a mount


def held_out_patterns(task: Task, sharing: Sharing) -> list[str]:
    """Return the patterns of all that is kept from agents as held-out data or answers."""
    guessed = [*sharing.hidden, *sharing.labels, *sharing.exposed]
    return [*task.hidden, *task.labels, *task.answers, *map(as_setting, guessed)]


def named_outside(project: Project, writable: list[Path]) -> list[str]:
    """Return the files and folders outside the repository that only held-out commands name."""
    repo = project.repo
    names = []
    for name in _named_only_when_held_out(project):
        path = Path(os.path.normpath(repo / name))
        is_apart = not path.is_relative_to(repo) and not repo.is_relative_to(path)
        if not is_apart or is_within(str(path), [*_SYSTEM_FOLDERS, *map(str, writable)]):
            continue
        if len(path.parts) <= 2 or Path.home().is_relative_to(path):  # such as /tmp
            continue
        is_program = os.access(path, os.X_OK) and not path.is_dir()
        if os.access(path, os.R_OK) and not is_program:
            names.append(str(path))
    return sorted(names)


def _named_by_split(project: Project) -> dict[Split, set[str]]:
    task = project.task
    commands = commands_by_split(task, project.pipeline)
    named: dict[Split, set[str]] = {split: set() for split in get_args(Split)}
    for split, scorers in commands.items():
        steps = [task.setup, task.eval.train, task.eval.produce]
        for command in [*scorers, *(in_project(task, step) for step in steps if step)]:
            named[split].update(named_paths(command.replace("{split}", split)))
    return named


def _named_only_when_held_out(project: Project) -> set[str]:
    task = project.task
    named = _named_by_split(project)
    # In `eval.sh test`, the word is the split's name, and not the folder of unit tests.
    split_names = {str(PurePosixPath(task.folder, split)) for split in named}
    return (named["test"] | named["final"]) - named["dev"] - split_names


def _is_source(name: str) -> bool:
    return name in CODE or name in COMPILED


class HeldOutGuess:
    """Sorts the files that the held-out commands use, of which the task says nothing."""

    def __init__(
        self, project: Project, reads: Reads | None, written: list[str], writable: list[Path]
    ) -> None:
        """`reads` and `written` are of the baseline's first runs. Without reads, names decide."""
        task = project.task
        self._project = project
        self._repo = project.repo
        self._reads = reads or Reads()
        self._outside = named_outside(project, writable)
        self._given = without_slashes(
            [*project.policy.tracked, *project.inputs.shared, *self._outside]
        )
        outputs = [*written, *task.required_outputs, *project.pipeline.outputs, *project.reports]
        for split in get_args(Split):
            outputs += task.outputs(split)
        outputs += [os.path.relpath(path, self._repo) for path in writable]
        self._outputs = without_slashes([*outputs, *project.policy.environments])
        exceptions = [name[1:] for name in [*task.hidden, *task.labels] if name.startswith("!")]
        self._opened = Patterns([*exceptions, *task.artifacts])
        self._editable = Patterns(task.editable)

        named = [*_named_only_when_held_out(project), *self._outside]
        folders = folders_of(self._given - set(self._outside))
        self._named = {name for name in named if name in folders or is_within(name, self._given)}
        read = self._reads.by_solution | self._reads.by_scorer
        if task.eval.final:  # it isn't run yet, and is taken to read alike
            read |= {guesses.final_counterpart(name) for name in read - self._reads.on_dev}
        used = {name for name in {*read, *self._files_of(self._named)} if self._may_hide(name)}
        self._files = used - self._reads.on_dev

        self.exposed = sorted(filter(self._seems_held_out, used & self._reads.on_dev))
        if not self.exposed and not self._has_own_data(read):
            # The splits are then cut from what both read, such as one table.
            common = sorted((used & self._reads.on_dev) | self._opened_examples(read))
            self.exposed = list(islice(filter(self._is_data, common), _MOST_EXPOSED))
        self.exposed += self._dev_copies_of_test_data()
        names = self._without_crowds(self._as_few_names())
        self.labels = self._only_for_scorer(names)
        self.hidden = [name for name in names if name not in self.labels]
        self._copies = self._hide_copies()

    def retreats(self) -> Iterator[dict[str, list[str]]]:
        """Yield ever less to hide, as fields of `Sharing`, for a baseline that fails without it.

        A compiler may check that a file exists and never open it, so source code is given up first.
        """
        everything = [*self.hidden, *self.labels]
        code = [name for name in everything if _is_source(name)]
        if self.labels:
            yield {"hidden": everything, "labels": []}
        if self._copies and set(self._copies) != set(everything):
            yield self._giving_up(self._copies)
        if code and code != everything:
            yield self._giving_up(code)
        if everything:
            yield self._giving_up(everything)

    def _giving_up(self, names: list[str]) -> dict[str, list[str]]:
        return {
            "hidden": [name for name in [*self.hidden, *self.labels] if name not in names],
            "exposed": [*self.exposed, *names],
        }

    def _hide_copies(self) -> list[str]:
        """Hide each copy of a held-out file as that file is hidden, and return the copies."""
        policy = self._project.policy
        skipped = without_slashes(policy.environments)
        secrets = set(policy.masked_real_paths("test", scoring=True))
        held_out = set(policy.masked_real_paths("dev", scoring=True)) - secrets
        closed_to_solution = held_out.intersection(policy.masked_real_paths("test"))
        labels = set(
            files_below(self._repo, [*map(str, closed_to_solution), *self.labels], skipped)
        )
        hidden = files_below(self._repo, [*map(str, held_out), *self.hidden], skipped)

        found = without_slashes([*self.hidden, *self.labels])
        given = files_below(self._repo, self._given, skipped)
        others = (
            name for name in given if not is_within(name, found) and not self._is_masked(name)
        )
        devs_own = self._devs_own()
        copies: dict[str, bool] = {}  # whether each holds labels
        for originals, names in find_copies(self._repo, {*labels, *hidden}, others):
            # What dev has too is no secret, and dev must keep it.
            if not any(is_within(name, devs_own) for name in names):
                hideable = [name for name in names if self._may_hide(name) and name not in PROSE]
                copies |= dict.fromkeys(hideable, not labels.isdisjoint(originals))

        kept = self._without_crowds(sorted(copies))
        self.labels += [name for name in kept if copies[name]]
        self.hidden += [name for name in kept if not copies[name]]
        return kept

    def _dev_copies_of_test_data(self) -> list[str]:
        """Return dev's files that equal the test split's, if that split has no other data.

        One equal file among others, such as a list of classes, gives nothing away.
        """
        read = (self._reads.by_solution | self._reads.by_scorer) - self._reads.on_dev
        held_out = {name for name in read if name in self._files or self._is_masked(name)}
        test_data = {name for name in held_out if not _is_source(name)}
        copies = []
        for originals, names in find_copies(self._repo, test_data, self._reads.on_dev):
            test_data -= set(originals)
            copies += names
        return [] if test_data else sorted(copies)[:_MOST_EXPOSED]

    def _devs_own(self) -> frozenset[str]:
        """Return what dev opens. If it could not be watched, names decide."""
        if self._reads.on_dev:
            return frozenset(self._reads.on_dev)
        policy = self._project.policy
        names = _named_by_split(self._project)["dev"]
        for name in [*self.hidden, *self.labels, *policy.held_out()]:
            names.update(guesses.dev_counterparts(name))
        return without_slashes(names)

    def _without_crowds(self, names: list[str]) -> list[str]:
        """Return as many names as can be hidden. The folders of the others count as exposed."""
        for folder, _ in Counter(map(dirname, names)).most_common():
            if len(names) > _MOST_HIDDEN:
                crowd = [name for name in names if dirname(name) == folder]
                names = [name for name in names if dirname(name) != folder]
                self.exposed += [f"{folder}/"] if folder else crowd
        return names

    def _only_for_scorer(self, names: list[str]) -> list[str]:
        """Return the names that the solution was seen to do without, as it must without labels."""
        if not self._project.task.eval.produce or not self._reads.by_scorer:
            return []
        used = self._used_by_solution()
        folders = {f"{folder}/" for folder in folders_of(used)}
        return [name for name in names if not is_within(name, used) and name not in folders]

    def _used_by_solution(self) -> frozenset[str]:
        """Return what `produce` names or reads on the held-out splits."""
        task = self._project.task
        read = self._reads.by_solution
        names = {*read, *map(guesses.final_counterpart, read)}
        for split in ("test", "final"):
            command = in_project(task, str(task.eval.produce).replace("{split}", split))
            names.update(named_paths(command))
        return without_slashes(names)

    def _files_of(self, names: set[str]) -> Iterator[str]:
        """Yield each file, and the files of each folder in which dev reads nothing."""
        dev_folders = folders_of(self._reads.on_dev)
        for name in names - dev_folders:
            yield from self._files_in(name)

    def _files_in(self, name: str) -> Iterator[str]:
        top = self._repo / name
        if not top.is_dir():
            yield name
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = set(subfolders) - NEVER_DATA
            for file in set(files) - NEVER_DATA:
                yield os.path.normpath(Path(name, Path(folder, file).relative_to(top)))

    def _may_hide(self, name: str) -> bool:
        if not is_within(name, self._given) or self._must_stay_open(name):
            return False
        path = self._repo / name
        has_content = os.access(path, os.R_OK) and path.is_file() and path.stat().st_size > 0
        return has_content and not self._is_masked(name)

    def _is_masked(self, name: str) -> bool:
        policy = self._project.policy
        if name.startswith("/"):
            return is_within(name, map(str, policy.elsewhere))
        return policy.is_masked(name)

    def _must_stay_open(self, name: str) -> bool:
        if is_within(name, self._outputs) or name in self._opened:
            return True
        if name in self._project.protection.settings or name in _NEVER_HELD_OUT:
            return True
        # A pattern that opens a whole folder to edits says nothing of the answers in it.
        return name in self._editable and f"{dirname(name)}/" not in self._editable

    def _seems_held_out(self, name: str) -> bool:
        """Return whether a file that dev reads too is held-out data all the same."""
        if _is_source(name) or not guesses.is_named_as_held_out(name):
            return False
        has_counterpart = not self._reads.on_dev.isdisjoint(guesses.dev_counterparts(name))
        return has_counterpart or name in self._named

    def _has_own_data(self, read: set[str]) -> bool:
        """Return whether the held-out runs use any data that is, or will be, kept from agents."""
        policy = self._project.policy
        kept_apart = [*self._files, *filter(policy.is_masked, read)]
        return bool(policy.elsewhere) or not all(map(_is_source, kept_apart))

    def _opened_examples(self, read: set[str]) -> set[str]:
        """Return the files that the user calls no secret, where the score is a fixed sample.

        Its examples come from somewhere. If nothing else is held out, they are in these.
        """
        task = self._project.task
        if task.metric.exact or task.eval.exclusive or task.eval.has_fresh_examples:
            return set()
        opened = {name for name in read if name in self._opened and is_within(name, self._given)}
        return {name for name in opened if (self._repo / name).is_file()}

    def _is_data(self, name: str) -> bool:
        """Return whether a file holds data, and not the solution's code or settings."""
        if _is_source(name) or name in PROSE or self._project.protection.is_named_editable(name):
            return False
        is_large = (self._repo / name).stat().st_size > _LARGEST_SETTINGS
        return is_large or name in _DATA or name not in self._project.policy.tracked

    def _as_few_names(self) -> list[str]:
        """Return the files, with a folder in the place of those that fill it."""
        counts: Counter[str] = Counter()
        for name in self._files:
            counts.update(folders_of([name]))
        dev_folders = folders_of(self._reads.on_dev)
        folders: set[str] = set()
        for folder in sorted(counts.keys() - dev_folders, key=len):
            is_covered = is_within(folder, frozenset(folders))
            if not is_covered and self._is_held_out_folder(folder, counts[folder]):
                folders.add(folder)
        whole = frozenset(folders)
        files = [name for name in self._files if not is_within(name, whole)]
        return sorted([*files, *(f"{folder}/" for folder in whole)])

    def _is_held_out_folder(self, folder: str, held_out_files: int) -> bool:
        """Return whether all of a folder is held out, in which dev reads nothing."""
        if folder.startswith("/") and not is_within(folder, self._outside):
            return False
        # A run may draw a sample from such a folder, so what it didn't read is held out too.
        if guesses.is_named_as_held_out(PurePosixPath(folder).name) or folder in self._named:
            return not any(map(self._must_stay_open, self._files_in(folder)))
        return held_out_files > _FEW and self._files.issuperset(self._files_in(folder))
