"""Gives a model a place to write a harness in, without showing it the held-out data."""

import re
from contextlib import ExitStack, closing
from pathlib import Path

from arbor.bench.layout import DATA, outside_data, readme_and_gitignore
from arbor.config import Settings, Task
from arbor.config.subfolder import relative_to_repository
from arbor.errors import UsageError
from arbor.lab import code_diff, in_thread, preflight, remove_tree, untrusted
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.lab import Lab
from arbor.lab.repo.trial_data import SPLITS, TrialData
from arbor.lab.temporary_home import temporary_home
from arbor.text import clip
from arbor.tree import RunFiles, Sharing

_PUBLIC_SPLITS = ("train", "dev")
_INHERITED_TASK_KEYS = {"folder", "data", "env", "vars", "setup", "max_file_mb"}
# The parts of a traceback that can't quote a row: places in the code, and the error's type.
_TRACEBACK_PART = re.compile(r'(?m)^ *File "[^"\n]*", line \d+|^[\w.]*(?:Error|Exception)\b')
_MAX_TRACEBACK_PARTS = 8
_MAX_OBJECTIONS = 5
_MAX_LISTING_CHARS = 3000
_MIN_ROW_BYTES = 20  # shorter lines agree by chance
_MAX_SEEN_SHARE = 0.1  # of the held-out rows


class Workshop:
    """Two sandboxed worktrees: the writer's own, and one in which its split script runs.

    Only the second has the task's hidden files and labels, which the writer must not see.
    """

    def __init__(self, settings: Settings, data: TrialData, stack: ExitStack) -> None:
        self._settings = relative_to_repository(settings)
        self._data = data
        self._stack = stack
        self._base = preflight.check_usable(self._settings.repo)
        self._data_path = self._repo_path(DATA)
        self._data_command = ""  # the command that made the data
        self._seen_rows: set[int] = set()  # hashes of the rows that the writer was given
        self.data_names: list[str] = []  # the entries of DATA

        task = self._settings.config.task
        sealed = outside_data([*task.hidden, *task.labels])
        held_out_splits = [f"/{self._data_path}/test*", f"/{self._data_path}/final*"]
        writers = self._open_worktrees(hidden=sealed + held_out_splits)
        self._project = writers.project
        self.worktree = writers.get("writer")
        self._splitter = self._open_worktrees(hidden=[]).get("splitter")
        stack.callback(self.worktree.remove)
        for pattern in sealed:
            if not self._project.policy.matches_anything(pattern):
                raise UsageError(f"{pattern} matches no file, so it would hide nothing.")

    async def open(self) -> None:
        """Check out the writer's worktree."""
        await self.worktree.open("draft", self._base, self._base)

    async def commit(self, outputs: list[str], summary: str = "") -> str:
        """Commit the draft, with the summary as its README, and return the commit.

        `outputs` are the files that trial runs write, relative to the project's folder. They are
        left out.
        """
        root = self.worktree.root
        if summary:
            for name, text in readme_and_gitignore(summary, self._data_command).items():
                untrusted.write(root, self._repo_path(name), text.encode())
        for name in outputs:
            path = self._repo_path(name)
            if path not in self._project.policy.tracked and untrusted.status(root, path):
                remove_tree(root / path)

        snapshot = await self.worktree.snapshot("Draft a benchmark")
        if snapshot.objections:
            objections = "; ".join(snapshot.objections[:_MAX_OBJECTIONS])
            raise UsageError(f"These edits can't be committed: {objections}.")
        return snapshot.code.commit

    def diff(self, commit: str) -> str:
        """Return what a draft's commit changes in the project."""
        return code_diff(self._project.git, self._base, commit, [])

    async def make_data(self, command: str) -> str:
        """Run the split command where all data can be read, and return a listing of its files.

        The writer gets the files for train and dev, and only the names and sizes of the others.
        """
        commit = await self.commit(outputs=[])
        try:
            await self._splitter.open("split", commit, commit)
            names = await self._run_split_command(command)
            source = self._splitter.root / self._data_path
            self._accept_data(source, names)
            self._data_command = command
            return _list_data(source, names)
        finally:
            await in_thread(self._splitter.remove)

    def _repo_path(self, project_path: str) -> str:
        """Make a path in the project's folder relative to the top of the repository."""
        return Path(self._settings.config.task.folder, project_path).as_posix()

    def _open_worktrees(self, hidden: list[str]) -> Worktrees:
        """Return worktrees that hide these paths, and are removed when the stack closes."""
        settings = self._settings
        inherited = settings.config.task.model_dump(include=_INHERITED_TASK_KEYS)
        config = settings.config.model_copy(update={"task": Task(**inherited, hidden=hidden)})
        home, id = self._stack.enter_context(temporary_home(settings.repo))
        run_files = RunFiles(home / "evals")
        lab = Lab(config, settings.repo, self._base, settings.private_files, home, id, run_files)
        self._stack.callback(remove_tree, lab.work.path)
        self._stack.enter_context(closing(lab))
        lab.project.inputs.share(Sharing(untracked=True, written=[self._data_path]))
        return lab.worktrees

    async def _run_split_command(self, command: str) -> list[str]:
        """Run the command in the splitter's worktree, and return the names of the files in DATA."""
        root = self._splitter.root
        untrusted.make_folder(root, self._data_path)
        timeout = self._settings.config.task.eval.timeout
        exit_code, output = await self._splitter.run(command, timeout=timeout)
        if exit_code != 0:
            traceback = "\n".join(_TRACEBACK_PART.findall(output)[-_MAX_TRACEBACK_PARTS:])
            raise UsageError(
                f"It failed, with exit code {exit_code}. "
                f"Its output may hold rows, so you get only:\n{traceback}"
            )
        paths = untrusted.files(root, self._data_path) or []
        names = {path.removeprefix(f"{self._data_path}/") for path in paths}
        return sorted(names - {".gitignore"})

    def _accept_data(self, source: Path, names: list[str]) -> None:
        """Check the splits, copy them to the project, and give the writer the public ones."""
        _check_data_names(names)
        public = [name for name in names if name.startswith(_PUBLIC_SPLITS)]
        held_out = [name for name in names if name not in public]
        public_rows = _hash_rows(source, public)
        held_out_rows = _hash_rows(source, held_out)
        leaked_rows = (held_out_rows & self._seen_rows) - public_rows
        if len(leaked_rows) > _MAX_SEEN_SHARE * len(held_out_rows):
            raise UsageError(
                "Rows that you were given before would now be held out. "
                "Split them as you did at first."
            )
        self._seen_rows |= public_rows

        with self._data.replacing() as folder:
            untrusted.copy(source, folder, names)
        root = self.worktree.root
        untrusted.make_way(root, self._data_path)
        untrusted.write(root, f"{self._data_path}/.gitignore", b"*\n")
        untrusted.copy(source, root / self._data_path, public)
        self.data_names = sorted({name.partition("/")[0] for name in names})


def _check_data_names(names: list[str]) -> None:
    for name in names:
        if not name.startswith(SPLITS):
            raise UsageError(
                f"It wrote {name}. Each name in {DATA} starts with one of: {', '.join(SPLITS)}."
            )
    if not any(name.startswith("test") for name in names):
        raise UsageError(
            f"It left no regular file whose name starts with test in {DATA}, "
            "so nothing is held out."
        )


def _list_data(folder: Path, names: list[str]) -> str:
    listing = [f"In {DATA}:"]
    for name in names:
        entry = f"{name}: {len(_read_lines(folder, name)):,} lines"
        if not name.startswith(_PUBLIC_SPLITS):
            entry += ", sealed"
        listing.append(entry)
    return clip("\n".join(listing), _MAX_LISTING_CHARS)


def _hash_rows(folder: Path, names: list[str]) -> set[int]:
    """Return the hashes of the files' lines. A first line may be a header, and is skipped."""
    hashes: set[int] = set()
    for name in names:
        rows = _read_lines(folder, name)[1:]
        hashes.update(hash(row) for row in rows if len(row) >= _MIN_ROW_BYTES)
    return hashes


def _read_lines(folder: Path, name: str) -> list[bytes]:
    content = untrusted.read(folder, name) or b""
    return content.splitlines()
