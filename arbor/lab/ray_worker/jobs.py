"""Runs an evaluation or an executor's command in a worker's lab, as on the user's own machine."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.checkouts.shell import STOPPED
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.processes import in_thread
from arbor.lab.evaluation.checkpoints import may_resume
from arbor.lab.evaluation.evaluator import JobTracker, Result
from arbor.lab.evaluation.local import LocalEvaluator
from arbor.lab.lab import Lab
from arbor.lab.ray import commands, dvc_cache, stage_notes
from arbor.lab.ray.files import Listing, Outbox, Store, changes
from arbor.lab.ray.messages import Command, Commanded, Evaluated, Evaluation, Job, Saved
from arbor.lab.repo import scaffold
from arbor.tree import ROOT


class EvaluationJob:
    def __init__(self, lab: Lab, evaluation: Evaluation, store: Store) -> None:
        assert isinstance(lab.evaluator, LocalEvaluator)
        self._lab = lab
        self._evaluation = evaluation
        self._store = store
        self._request = evaluation.request.model_copy(
            update={"sharing": lab.project.inputs.sharing}
        )
        self._checkpoints = lab.evaluator.checkpoints(self._request)
        self._folder = lab.run_files.folder(self._request.key)
        self.place = self._request.key  # two jobs can't have the same at once
        self.node = self._request.node or ROOT
        self.log = self._folder / LOG
        self.outbox = Outbox()

    async def run(self) -> Evaluated:
        stage_notes.write(self._lab.work, self._evaluation.notes)
        await in_thread(self._take_up_checkpoints)
        result = await self._lab.evaluator.run(self._request, JobTracker())
        return await in_thread(self._report, result)

    def _take_up_checkpoints(self) -> None:
        """Go on from the study's copy, unless this machine has got further itself."""
        saved = self._evaluation.saved
        if saved and saved.seconds > self._checkpoints.ready_for_next_try():
            with self._checkpoints.replacing(saved.seconds) as folder:
                self._store.lay_out(folder, [], saved.listing)

    def saved(self) -> Saved | None:
        """Return the checkpoints that the run has written so far, if a later try may use them."""
        with suppress(OSError):  # the run is replacing some
            if may_resume(self._lab.config.task):
                listing = self.outbox.add_folder(self._checkpoints.saved_files)
                seconds = self._checkpoints.seconds_so_far
                return Saved(seconds, listing) if seconds else None
        return None

    def _report(self, result: Result) -> Evaluated:
        lab = self._lab
        request = self._request
        hashes = []
        if request.keeps_outputs:
            for name in result.files:
                if name.endswith((".dvc", scaffold.LOCK)):
                    hashes += dvc_cache.hashes_in((self._folder / name).read_bytes())
            hashes += stage_notes.listed_outputs(lab.work, request.code.tree)
        return Evaluated(
            result,
            files=self.outbox.add_folder(self._folder),
            outputs=dvc_cache.offer(lab.project.pipeline.cache, hashes, self.outbox),
            notes=stage_notes.read(lab.work, with_outputs_of=request.code.tree),
            saved=self.saved(),
        )

    def clear(self) -> None:
        untrusted.remove_tree(self._folder)


class CommandJob:
    def __init__(self, lab: Lab, command: Command, start: str, store: Store) -> None:
        self._lab = lab
        self._command = command
        self._start = start
        self._store = store
        self._place = lab.worktrees.place(command.worktree)
        if commands.TOOLBOX in command.folders:
            self._place = replace(self._place, toolbox=self._place.home / "toolbox")
        self._worktree = lab.worktrees.at(self._place)
        self.place = self.node = command.worktree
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
        log_file = self.outbox.add(self.log.parent, self.log.name)
        return Commanded(exit_code, worktree.why_stopped.removeprefix(STOPPED), folders, log_file)

    def _list(self, kind: str, root: Path) -> Listing:
        return commands.list_folder(kind, root, self._lab.project, self.outbox)

    def _lay_out(self, kind: str, root: Path) -> None:
        root.mkdir(exist_ok=True)
        self._store.lay_out(root, *changes(self._list(kind, root), self._command.folders[kind]))

    def clear(self) -> None:
        self._worktree.remove()
        untrusted.remove_tree(self._place.logs)


def work_for(job: Job, lab: Lab, store: Store) -> EvaluationJob | CommandJob:
    if isinstance(job.work, Evaluation):
        return EvaluationJob(lab, job.work, store)
    return CommandJob(lab, job.work, job.commit, store)
