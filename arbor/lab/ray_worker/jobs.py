"""Runs an evaluation or an executor's command in a worker's lab, as on the user's own machine."""

from dataclasses import replace
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.checkouts.shell import STOPPED
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.processes import in_thread
from arbor.lab.evaluation.evaluator import JobTracker, Request
from arbor.lab.lab import Lab
from arbor.lab.ray import commands, dvc_cache
from arbor.lab.ray.files import Listing, Outbox, Store, changes
from arbor.lab.ray.messages import Command, Commanded, Evaluated, Job
from arbor.lab.repo import scaffold


class Evaluation:
    def __init__(self, lab: Lab, request: Request) -> None:
        self._lab = lab
        self._request = request
        self._folder = lab.run_files.folder(request.key)
        self.place = request.key  # two jobs can't have the same at once
        self.log = self._folder / LOG
        self.outbox = Outbox()

    async def run(self) -> Evaluated:
        lab = self._lab
        request = self._request.model_copy(update={"sharing": lab.project.inputs.sharing})
        result = await lab.evaluator.run(request, JobTracker())
        files = await in_thread(self.outbox.add_folder, self._folder)
        pointers = []
        if result.kept:
            names = [name for name in result.files if name.endswith((".dvc", scaffold.LOCK))]
            pointers = [(self._folder / name).read_bytes() for name in names]
        cache = lab.project.pipeline.cache
        return Evaluated(
            result, files, await in_thread(dvc_cache.offer, cache, pointers, self.outbox)
        )

    def clear(self) -> None:
        untrusted.remove_tree(self._folder)


class LongCommand:
    def __init__(self, lab: Lab, command: Command, start: str, store: Store) -> None:
        self._lab = lab
        self._command = command
        self._start = start
        self._store = store
        self._place = lab.worktrees.place(command.worktree)
        if commands.TOOLBOX in command.folders:
            self._place = replace(self._place, toolbox=self._place.home / "toolbox")
        self._worktree = lab.worktrees.at(self._place)
        self.place = command.worktree
        self.outbox = Outbox()

    @property
    def log(self) -> Path:
        """Return the log of the latest command, which at first is that of `task.setup`."""
        return max(self._place.logs.glob("*.log"), default=self._place.logs / "none")

    async def run(self) -> Commanded:
        command = self._command
        worktree = self._worktree
        task = self._lab.config.task
        await worktree.open("command", self._start, self._start)
        roots = {commands.CHECKOUT: self._place.root, commands.TMP: self._place.home / "tmp"}
        for kind, root in roots.items():
            await in_thread(self._lay_out, kind, root)
        if self._place.toolbox:
            await in_thread(self._lay_out, commands.TOOLBOX, self._place.toolbox)

        exit_code: int | None = 0
        if task.setup:
            exit_code, _ = await worktree.run(task.setup, timeout=task.eval.timeout)
        if exit_code == 0:
            text = command.text.replace(command.seen_at, str(worktree.seen_at))
            exit_code, _ = await worktree.run(
                text, timeout=command.timeout, stdin=command.stdin, env=command.variables
            )
        else:
            with self.log.open("a", encoding="utf-8") as log:
                log.write("\narbor: task.setup failed on the worker, so the command didn't run.\n")

        folders = {}
        for kind, root in roots.items():
            folders[kind] = await in_thread(self._list, kind, root)
        log_listing = {commands.LOG: self.outbox.add(self.log.parent, self.log.name)}
        return Commanded(
            exit_code, worktree.why_stopped.removeprefix(STOPPED), folders, log_listing
        )

    def _list(self, kind: str, root: Path) -> Listing:
        return commands.list_folder(kind, root, self._lab.project, self.outbox)

    def _lay_out(self, kind: str, root: Path) -> None:
        root.mkdir(exist_ok=True)
        self._store.lay_out(root, *changes(self._list(kind, root), self._command.folders[kind]))

    def clear(self) -> None:
        self._worktree.remove()
        untrusted.remove_tree(self._place.logs)


def work_for(job: Job, lab: Lab, store: Store) -> Evaluation | LongCommand:
    if isinstance(job.work, Request):
        return Evaluation(lab, job.work)
    return LongCommand(lab, job.work, job.commit, store)
