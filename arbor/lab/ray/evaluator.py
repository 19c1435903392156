"""The `Evaluator` for machines that share no files. Each runs the local one on its own copy."""

from collections.abc import Mapping
from dataclasses import dataclass

from arbor.lab import untrusted
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.processes import in_thread
from arbor.lab.evaluation.evaluator import JobTracker, Request, Result
from arbor.lab.evaluation.local import LocalEvaluator
from arbor.lab.ray import dvc_cache
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.files import Listing, Store
from arbor.lab.ray.messages import Commanded, Evaluated
from arbor.tree import Sharing, digest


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
        # A resumed study may have committed the same files anew.
        work = request.model_dump_json(exclude={"code": {"commit"}})
        name = f"{request.key}-{digest(work.encode())[:16]}"
        log = self.local.run_files.folder(request.key) / LOG
        outbox = self.dispatcher.new_outbox()
        running = self.dispatcher.run(
            name, request.code.commit, request, outbox, log, tracker, self._wanted
        )
        async with self.local.machines.slots.hold(), running as returned:
            report = returned.report
            assert isinstance(report, Evaluated)
            await in_thread(self._keep, request, report, returned.store)
        if report.result.timing and self.local.config.task.metric.timing is None:
            self.dispatcher.placer.keep_to(returned.machine)
        return report.result

    def _wanted(self, report: Evaluated | Commanded) -> list[Listing]:
        assert isinstance(report, Evaluated)
        cache = self.local.project.pipeline.cache
        return [report.files, dvc_cache.lacking(cache, report.outputs)]

    def _keep(self, request: Request, report: Evaluated, store: Store) -> None:
        dvc_cache.add(self.local.project.pipeline.cache, report.outputs, store)
        folder = self.local.run_files.folder(request.key)
        untrusted.remove_tree(folder)
        folder.mkdir()
        store.lay_out(folder, [], report.files)
