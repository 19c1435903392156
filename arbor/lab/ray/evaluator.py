"""The `Evaluator` for machines that share no files. Each runs the local one on its own copy."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from arbor.lab import untrusted
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import answer
from arbor.lab.evaluation.evaluator import JobTracker, Request, Result
from arbor.lab.evaluation.local import LocalEvaluator
from arbor.lab.ray import dvc_cache, stage_notes
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.errand import Errand, Running
from arbor.lab.ray.files import FileChanged, Outbox, Store
from arbor.lab.ray.messages import Evaluated, Evaluation
from arbor.lab.ray.saved import SavedCopy
from arbor.tree import ROOT, Sharing

_LEAST_BETWEEN_COPIES = 10  # seconds, of a run's checkpoints
_PAUSE_PER_SECOND_OF_COPYING = 10


@dataclass(frozen=True)
class RayEvaluator:
    local: LocalEvaluator  # it surveys the user's files, and runs nothing
    dispatcher: Dispatcher

    async def survey(self, sharing: Sharing) -> Mapping[str, object]:
        marks = dict(await self.local.survey(sharing))
        standard = await self.dispatcher.settle_standard()
        marks["the workers' packages"] = standard.packages
        marks["the machine that takes the timings"] = standard.timed_on
        return marks

    async def run(self, request: Request, tracker: JobTracker) -> Result:
        self.local.share(request.sharing)
        errand = _Run(self.local, request, self.dispatcher.new_outbox(), tracker)
        async with self.local.machines.slots.hold():
            report, machine = await self.dispatcher.run(errand)
        if report.result.timing and self.local.config.task.metric.timing is None:
            self.dispatcher.placer.keep_to(machine)
        return report.result


class _Run(Errand[Evaluated]):
    def __init__(
        self, local: LocalEvaluator, request: Request, outbox: Outbox, tracker: JobTracker
    ) -> None:
        self._request = request
        self._local = local
        self._folder = local.run_files.folder(request.key)
        name = f"{request.key}-{local.checkpoints(request).identity[:16]}"
        super().__init__(name, request.code.commit, outbox, self._folder / LOG, tracker)
        self._saved = SavedCopy(local.work.path / "evals" / f"{name}.saved")
        self._copy_due = time.monotonic() + _LEAST_BETWEEN_COPIES

    def work(self) -> Evaluation:
        notes = stage_notes.read(self._local.work)
        return Evaluation(self._request, notes, self._saved.offer(self.outbox))

    def describe(self) -> str:
        node = self._request.node
        if node is None:
            return "An evaluation"
        return "An evaluation of the baseline" if node == ROOT else f"An evaluation of node {node}"

    async def look_in(self, running: Running) -> None:
        """Copy the run's checkpoints home, as often as that takes little of its time."""
        started = time.monotonic()
        if started < self._copy_due:
            return
        with suppress(FileChanged):  # the run is writing one, and the last copy stands
            saved = await answer(running.worker.saved.remote(running.name))
            if saved and saved != self._saved.read():
                await self._saved.update(running, saved)
        pause = (time.monotonic() - started) * _PAUSE_PER_SECOND_OF_COPYING
        self._copy_due = time.monotonic() + max(pause, _LEAST_BETWEEN_COPIES)

    def progress(self) -> float:
        saved = self._saved.read()
        return saved.seconds / self._local.config.task.eval.timeout if saved else 0

    async def collect(self, running: Running, report: Evaluated, store: Store) -> None:
        cache = self._local.project.pipeline.cache
        await running.fetch(store, report.files, dvc_cache.lacking(cache, report.outputs))
        await in_thread(self._keep_files, report, store)
        stage_notes.write(self._local.work, report.notes)
        if report.saved:
            await self._saved.update(running, report.saved)
        else:
            await in_thread(self._saved.remove)

    def _keep_files(self, report: Evaluated, store: Store) -> None:
        dvc_cache.add(self._local.project.pipeline.cache, report.outputs, store)
        untrusted.remove_tree(self._folder)
        self._folder.mkdir()
        store.lay_out(self._folder, [], report.files)
