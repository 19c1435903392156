"""Recognises a study's held-out data wherever it turns up: by path, by content and by row."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from arbor.config import Config
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import CODE, Patterns, literal_patterns
from arbor.lab.repo.pipeline import Pipeline
from arbor.lab.repo.policy import Policy
from arbor.tree import Sharing

BLANK = "[held out]"

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_MAX_FILES = 2000  # whose rows are read
_MAX_BYTES = 20_000_000  # of them all
_LONGEST_SEARCHED = 400_000  # characters. In a longer text, only whole lines are recognised
# A shorter line, or a single word, could stand anywhere by chance.
_SHORTEST_ROW = 12
_TWO_WORDS = re.compile(r"\w\W+\w")
_START_OF_A_WORD = re.compile(r"(?:(?<!\w)|(?<=\\n))\S")
_SETTINGS = Patterns(["*.yaml", "*.yml", "*.toml", "*.ini", "*.cfg"])
_WITH_A_HEADER = (".csv", ".tsv")


class HeldOut:
    """The held-out files in the user's checkout, as they are now."""

    def __init__(self, repo: Path, config: Config, sharing: Sharing) -> None:
        task = config.task
        found = literal_patterns([*sharing.hidden, *sharing.labels, *sharing.exposed])
        held_out = {"hidden": [*task.hidden, *found], "answers": []}
        self._config = config.model_copy(update={"task": task.model_copy(update=held_out)})
        self._repo = repo
        self._patterns = [
            Patterns(name.removeprefix(str(repo)) for name in names)
            for names in (task.hidden, task.labels, task.answers, found)
        ]

    def names(self, path: str) -> bool:
        """Return whether a path of the repository is held out, or holds answers."""
        return any(path in patterns for patterns in self._patterns)

    def has_copy(self, content: bytes) -> bool:
        """Return whether a held-out file has just this content."""
        if len(content) < _SHORTEST_ROW:
            return False
        return any(file.read_bytes() == content for file in self._by_size.get(len(content), []))

    def is_in(self, content: bytes) -> bool:
        """Return whether a file is a copy of a held-out one, or quotes a held-out row."""
        return self.has_copy(content) or bool(self.rows_in(content.decode(errors="replace")))

    def rows_in(self, text: str) -> set[str]:
        """Return the held-out rows that the text quotes whole."""
        if not self._rows:
            return set()
        if len(text) > _LONGEST_SEARCHED:
            return self._rows.intersection(map(str.strip, text.splitlines()))
        rows = set()
        for word in _START_OF_A_WORD.finditer(text):
            start = word.start()
            for length in self._lengths.get(text[start : start + _SHORTEST_ROW], ()):
                if text[start : start + length] in self._rows:
                    rows.add(text[start : start + length])
        return rows

    def blank(self, text: str) -> str:
        """Return the text without its held-out rows."""
        for row in sorted(self.rows_in(text), key=len, reverse=True):
            text = text.replace(row, BLANK)
        return text

    @cached_property
    def files(self) -> list[Path]:
        """Return the hidden files and the labels."""
        task = self._config.task
        if not (task.hidden or task.labels) or not (self._repo / ".git").exists():
            return []
        no_pipeline = Pipeline(cache=self._repo)
        policy = Policy(Git(self._repo), _EMPTY_TREE, self._config, no_pipeline, [])
        tops = [*(self._repo / name for name in policy.held_out()), *policy.elsewhere]
        return sorted({file for top in tops for file in _readable_files(top)})

    @cached_property
    def _by_size(self) -> dict[int, list[Path]]:
        files = defaultdict(list)
        for file in self.files:
            files[file.stat().st_size].append(file)
        return files

    @cached_property
    def _rows(self) -> set[str]:
        files = [file for file in self.files if file.name not in CODE]
        files = [file for file in files if file.name not in _SETTINGS][:_MAX_FILES]
        rows: set[str] = set()
        for file in files:
            rows.update(rows_of(file, _MAX_BYTES // len(files)))
        return rows

    @cached_property
    def _lengths(self) -> dict[str, set[int]]:
        """Return the lengths of the rows, by how they begin."""
        lengths = defaultdict(set)
        for row in self._rows:
            lengths[row[:_SHORTEST_ROW]].add(len(row))
        return lengths


def _readable_files(top: Path) -> Iterator[Path]:
    paths = [top]
    for folder, _, names in os.walk(top):
        paths += [Path(folder, name) for name in names]
    return (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def rows_of(file: Path, max_bytes: int) -> Iterator[str]:
    """Yield the lines that tell a file from others. One that repeats is part of its format."""
    with file.open("rb") as stream:
        content = stream.read(max_bytes)
    if b"\0" in content:
        return
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    if file.suffix.lower() in _WITH_A_HEADER:
        lines = lines[1:]
    for line, count in Counter(map(str.strip, lines)).items():
        if count == 1 and len(line) >= _SHORTEST_ROW and _TWO_WORDS.search(line):
            yield line
