"""Tells whether an earlier study held out the same data as a new one, or left it open."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

from arbor.config import Config
from arbor.lab import Git
from arbor.lab.repo.digests import digests
from arbor.lab.repo.held_out import HeldOut, rows_of
from arbor.lab.repo.paths import CODE, Patterns, literal_patterns
from arbor.lab.repo.reads import Reads
from arbor.study.memory.open_rows import OpenRows
from arbor.tree import Session, Sharing, Split, Tree
from arbor.tree.memory import DataMark, short_hash
from arbor.tree.yardstick import command_digest

_SKETCH_SIZE = 64
_LEAST_SHARED = 0.1  # of the smaller sketch, for two splits to count as the same data
_MOST_FILES = 500
_MOST_BYTES = 4_000_000  # of a split's files together


class HeldOutData:
    """The files that a new study keeps from agents, once its baseline has shown them."""

    def __init__(self, session: Session, tree: Tree, inputs: Sequence[str] = ()) -> None:
        """`inputs` are the files and folders outside git that its commands are given."""
        self._session = session
        self._repo = session.repo
        self._tree = tree
        # What agents of this study can read anyway is no secret that an earlier one could leak.
        sharing = tree.sharing.model_copy(update={"exposed": []})
        self.held_out = HeldOut(self._repo, tree.config, sharing)
        self._names = [self._name(file) for file in self.held_out.files]
        answers = HeldOut(self._repo, _with_only_answers_hidden(tree.config), Sharing())
        self._answers = [self._name(file) for file in answers.files]
        self._all_names = list(dict.fromkeys([*self._names, *self._answers]))
        reads = Reads.of(tree.root.runs("dev")[:1], session.run_files)
        opened_elsewhere = sorted(name for name in reads.on_dev if name[:1] == "/") if reads else []
        self.open_rows = OpenRows(
            self._repo,
            tree.started.base,
            self._all_names,
            [*opened_elsewhere, *inputs],
            _closed_to_agents(tree),
        )

    def _name(self, file: Path) -> str:
        if file.is_relative_to(self._repo):
            return file.relative_to(self._repo).as_posix()
        return str(file)

    @cached_property
    def marks(self) -> dict[str, DataMark]:
        """Return the mark of the gate's split, and that of the final split if there is one."""
        task = self._tree.config.task
        data = [name for name in self._names if name not in CODE] if task.eval.test else []
        of_test = data
        reads = Reads.of(self._tree.root.runs("test")[:1], self._session.run_files)
        if reads:
            opened = {(self._repo / name).resolve() for name in reads.by_scorer | reads.by_solution}
            of_test = [name for name in data if (self._repo / name).resolve() in opened] or data
        marks = {"gate": self._mark(task.gate_split, of_test)}
        if task.eval.final:  # it is not run before the end, so it is taken to read the rest
            marks["final"] = self._mark("final", sorted(set(data) - set(of_test)))
        return marks

    def _mark(self, split: Split, names: list[str]) -> DataMark:
        """Sketch the files by their rows, so that adding or shuffling rows makes no new data."""
        names = names[:_MOST_FILES]
        pieces: set[str] = set()
        for name in names:
            rows = set(rows_of(self._repo / name, _MOST_BYTES // len(names)))
            pieces.update(rows or digests(self._repo, [name]).values())
        sketch = heapq.nsmallest(_SKETCH_SIZE, map(short_hash, pieces))
        return DataMark(command=command_digest(self._tree, split), sketch=sketch)

    def left_open_by(self, earlier: Tree) -> list[str]:
        """Return those of the files that an earlier study's agents could read, or rows of them."""
        if not self._tree.sealed:
            return []
        by_rows = self.open_rows.open_before(
            Path(earlier.repo),
            earlier.started.base,
            _closed_to_agents(earlier) if earlier.sealed else (),
            earlier.recalled.open_inputs if earlier.recalled else [],
        )
        return sorted({*self._open_by_path(earlier), *by_rows, *self._passed_on_by(earlier)})

    def _open_by_path(self, earlier: Tree) -> list[str]:
        if not earlier.sealed:
            return self._existing_at(earlier, self._all_names)
        task = earlier.config.task
        guessed = [*earlier.sharing.hidden, *earlier.sharing.labels]
        is_hidden = _Masks(earlier.repo, [task.hidden, task.labels], guessed)
        is_answer = _Masks(earlier.repo, [task.answers], [])
        names = [name for name in self._names if name not in is_hidden]
        names += [name for name in self._answers if name not in is_hidden and name not in is_answer]
        return self._existing_at(earlier, names)

    def _passed_on_by(self, earlier: Tree) -> list[str]:
        """Return what was open to the studies before that one, unless the data is new since."""
        if not (earlier.recalled and earlier.recalled.left_open):
            return []
        names = earlier.recalled.left_open
        pairs = product(self.marks.values(), earlier.recalled.marks.values())
        if any(is_same_data(ours, theirs, same_repository=True) for ours, theirs in pairs):
            return [name for name in names if name in self._all_names] or self._names
        return [name for name in names if name in self._answers]  # no mark covers these

    def _existing_at(self, earlier: Tree, names: list[str]) -> list[str]:
        """Return the files that were there during an earlier study. Newer data is still unseen."""
        prepare = earlier.config.task.prepare
        is_made_anew = bool(prepare) and prepare == self._tree.config.task.prepare
        # Nobody knows what another machine had, and a copy of a file has a new date.
        if not names or earlier.started.pulled_from or earlier.started.repo != earlier.repo:
            return names
        repo = Path(earlier.repo)
        _, listing, _ = Git(repo).attempt("ls-tree", "-rz", "--name-only", earlier.started.base)
        committed = set(listing.split("\0"))
        existing = []
        for name in names:
            file = repo / name
            is_old = file.exists() and (is_made_anew or file.stat().st_mtime <= earlier.at)
            if is_old or name in committed:
                existing.append(name)
        return existing


class _Masks:
    """The paths that a study's patterns hide, inside its repository and outside it."""

    def __init__(self, repo: str, settings: list[list[str]], guessed: list[str]) -> None:
        self._patterns = [Patterns(literal_patterns(name.lstrip("/") for name in guessed))]
        for names in settings:
            expanded = [str(Path(name).expanduser()) if name[:1] == "~" else name for name in names]
            self._patterns.append(Patterns(name.removeprefix(repo) for name in expanded))

    def __contains__(self, name: object) -> bool:
        return any(str(name).lstrip("/") in patterns for patterns in self._patterns)


def _closed_to_agents(tree: Tree) -> _Masks:
    task = tree.config.task
    guessed = [*tree.sharing.hidden, *tree.sharing.labels]
    return _Masks(tree.repo, [task.hidden, task.labels, task.answers], guessed)


def _with_only_answers_hidden(config: Config) -> Config:
    task = config.task.model_copy(update={"hidden": config.task.answers, "labels": []})
    return config.model_copy(update={"task": task})


def marks_of(tree: Tree) -> dict[str, DataMark]:
    """Return a stored study's marks. Those of earlier releases are known by their commands."""
    if tree.recalled:
        return tree.recalled.marks
    marks = {"gate": DataMark(command=command_digest(tree, tree.config.task.gate_split))}
    if tree.config.task.eval.final:
        marks["final"] = DataMark(command=command_digest(tree, "final"))
    return marks


def is_same_data(one: DataMark | None, other: DataMark | None, same_repository: bool) -> bool:
    """Return whether two splits share their data. Without held-out files, commands decide."""
    if not (one and other):
        return False
    if one.sketch and other.sketch:
        shared = len(set(one.sketch).intersection(other.sketch))
        return shared >= _LEAST_SHARED * min(len(one.sketch), len(other.sketch))
    return same_repository and one.command == other.command
