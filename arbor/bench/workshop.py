"""Where a model writes a harness: a sandboxed worktree without the held-out data, which only its split script sees."""

import re
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

from arbor.bench.harness import DATA, TrialData, notes, sealing
from arbor.config import Settings, Task
from arbor.config.subfolder import from_the_top
from arbor.errors import UsageError
from arbor.lab import Lab, Worktree, code_diff, in_thread, preflight, remove_tree
from arbor.lab.checkouts import untrusted
from arbor.text import clip
from arbor.tree import SESSIONS, Session, Sharing
from arbor.tree.session import PASSING

_SPLITS = ("train", "dev", "test", "final")
_TRACEBACK = re.compile(r'(?m)^ *File "[^"\n]*", line \d+|^[\w.]*(?:Error|Exception)\b')
_SHORTEST_ROW = 20  # bytes; shorter lines agree by chance


class Workshop:
    def __init__(self, settings: Settings, data: TrialData, stack: ExitStack) -> None:
        """The task's hidden files and labels are what the writer must not see."""
        self._settings, self._data, self._stack = from_the_top(settings), data, stack
        task = self._settings.config.task
        self._base = preflight.check_usable(self._settings.repo)
        self._folder = Path(task.folder, DATA).as_posix()
        sources = [name for name in [*task.hidden, *task.labels] if DATA not in name]
        self.worktree = Worktree(
            self._lab([*sources, f"/{self._folder}/test*", f"/{self._folder}/final*"]), "writer"
        )
        self._splitter = Worktree(self._lab([]), "splitter")
        stack.callback(self.worktree.remove)
        if missing := [name for name in sources if not self.worktree.lab.policy.finds(name)]:
            raise UsageError(f"{missing[0]} matches no file, so it would hide nothing.")
        self.made: list[str] = []  # the entries of DATA
        self._command = ""  # that made them
        self._shown: set[int] = set()

    def _lab(self, hidden: list[str]) -> Lab:
        settings, id = self._settings, uuid.uuid4().hex
        own = settings.config.task.model_dump(
            include={"folder", "data", "env", "vars", "setup", "max_file_mb"}
        )
        config = settings.config.model_copy(update={"task": Task(**own, hidden=hidden)})
        preflight.ignore_contents(settings.repo / SESSIONS)
        (session := Session(settings.repo / SESSIONS / f"{PASSING}draft-{id[:8]}")).path.mkdir()
        self._stack.callback(remove_tree, session.path)
        lab = self._stack.enter_context(
            closing(Lab(config, session, id, self._base, settings.private_files))
        )
        self._stack.callback(remove_tree, lab.work)
        lab.inputs.share(Sharing(untracked=True, written=[self._folder]))
        return lab

    async def open(self) -> None:
        await self.worktree.open("draft", self._base, self._base)

    async def commit(self, but: list[str], summary: str = "") -> str:
        """`but` are what trial runs write, from the project's folder."""
        lab = self.worktree.lab
        for name, text in notes(summary, self._command).items() if summary else []:
            untrusted.write(
                self.worktree.root, Path(lab.config.task.folder, name).as_posix(), text.encode()
            )
        for name in (Path(lab.config.task.folder, name).as_posix() for name in but):
            if name not in lab.policy.tracked and untrusted.status(self.worktree.root, name):
                remove_tree(self.worktree.root / name)
        if (snapshot := await self.worktree.snapshot("Draft a benchmark")).objections:
            raise UsageError(
                f"These edits can't be committed: {'; '.join(snapshot.objections[:5])}."
            )
        return snapshot.code.commit

    def diff(self, commit: str) -> str:
        return code_diff(self.worktree.lab.git, self._base, commit, [])

    async def make_data(self, command: str) -> str:
        """Runs it where all data can be read. Only the files for train and dev, and the others' names, come back."""
        commit, splitter = await self.commit([]), self._splitter
        try:
            await splitter.open("split", commit, commit)
            untrusted.make_folder(splitter.root, self._folder)
            exit_code, output = await splitter.run(
                command, timeout=self._settings.config.task.eval.timeout
            )
            if exit_code != 0:
                places = "\n".join(_TRACEBACK.findall(output)[-8:])
                raise UsageError(
                    f"It failed, with exit code {exit_code}. Its output may hold rows, so you get only:\n{places}"
                )
            source = splitter.root / self._folder
            names = [
                name.removeprefix(f"{self._folder}/")
                for name in untrusted.files(splitter.root, self._folder) or []
            ]
            told, self._command = self._take(source, sorted(set(names) - {".gitignore"})), command
            return told
        finally:
            await in_thread(splitter.remove)

    def _take(self, source: Path, names: list[str]) -> str:
        if odd := [name for name in names if not name.startswith(_SPLITS)]:
            raise UsageError(
                f"It wrote {odd[0]}. Each name in {DATA} starts with one of: {', '.join(_SPLITS)}."
            )
        if not any(name.startswith("test") for name in names):
            raise UsageError(
                f"It left no regular file whose name starts with test in {DATA}, so nothing is held out."
            )
        public = [name for name in names if name.startswith(("train", "dev"))]
        shown, held_out = (_rows(source, each) for each in (public, sorted({*names} - {*public})))
        if len(held_out & self._shown - shown) > len(held_out) / 10:
            raise UsageError(
                "Rows that you were given before would now be held out. Split them as you did at first."
            )
        self._shown |= shown
        self._data.clear()
        untrusted.copy(source, self._data.folder, names)
        untrusted.make_way(self.worktree.root, self._folder)
        untrusted.write(self.worktree.root, f"{self._folder}/.gitignore", b"*\n")
        untrusted.copy(source, self.worktree.root / self._folder, public)
        self.made = sorted({name.partition("/")[0] for name in names})
        sizes = {name: len((untrusted.read(source, name) or b"").splitlines()) for name in names}
        lines = [
            f"{name}: {size:,} lines{'' if name in public else ', sealed'}"
            for name, size in sizes.items()
        ]
        return clip("\n".join([f"In {DATA}:", *lines]), 3000)

    @property
    def sealing(self) -> dict[str, list[str]]:
        return sealing(self.made)


def _rows(folder: Path, names: list[str]) -> set[int]:
    lines = (
        line for name in names for line in (untrusted.read(folder, name) or b"").splitlines()[1:]
    )
    return {hash(line) for line in lines if len(line) >= _SHORTEST_ROW}
