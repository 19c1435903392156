"""The `Evaluator` for machines that share this one's files: this machine, or a Slurm cluster."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from arbor.config import Config
from arbor.errors import LabError
from arbor.lab import untrusted
from arbor.lab.checkouts.checkouts import Checkouts
from arbor.lab.compute import jobs
from arbor.lab.compute.machines import Machines
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.artifacts import Artifacts
from arbor.lab.evaluation import results
from arbor.lab.evaluation.checkout import Checkout
from arbor.lab.evaluation.checkpoints import Checkpoints
from arbor.lab.evaluation.evaluator import JobTracker, Request, Result
from arbor.lab.evaluation.keeping import Keeper
from arbor.lab.evaluation.plots import PlotKeeper
from arbor.lab.evaluation.runner import Runner
from arbor.lab.evaluation.stage_cache import StageCache
from arbor.lab.evaluation.stages.plan import plan_stages, varying
from arbor.lab.repo import reads, scaffold
from arbor.lab.repo.fingerprint import fingerprint
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder
from arbor.tree import ROOT, RunFiles, Sharing, digest

_TRIES_WHEN_LOST = 3  # those that advance the run's checkpoints don't count


class _PlanPickler(pickle.Pickler):
    """Leaves the model's key and the notifications' tokens out of a plan, which is a plain file."""

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Config):
            return NotImplemented
        llm = value.llm.model_copy(update={"api_key": None})
        without_secrets = value.model_copy(update={"llm": llm, "notify": []})
        return without_secrets.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


class _Folders:
    """Where one run works."""

    def __init__(self, home: Path, has_own_scorer: bool) -> None:
        self.home = home
        self.plan = home / "plan.pickle"
        self.stage = home / "stage"  # the DVC project that holds Arbor's stage
        self.candidate = home / "checkout"
        self.scorer = home / "scorer" if has_own_scorer else self.candidate
        self.checkouts = list(dict.fromkeys([self.candidate, self.scorer]))


@dataclass(frozen=True)
class LocalEvaluator:
    """Makes a run's checkouts here, and hands a plan for them to a job."""

    config: Config
    project: Project
    seal: Seal
    checkouts: Checkouts
    machines: Machines
    artifacts: Artifacts
    work: WorkFolder
    run_files: RunFiles

    async def survey(self, sharing: Sharing) -> Mapping[str, object]:
        project = self.project
        boundaries = self.seal.boundaries
        self.share(sharing)
        marks = await in_thread(
            fingerprint,
            project.inputs,
            project.python,
            boundaries.writable,
            project.pipeline.external,
        )
        if self.seal.sandbox.sealed:  # what a command can reach may change its score
            opened = sorted(map(str, boundaries.opened))
            marks["the sandbox's settings"] = (opened, self.config.sandbox.ports)
        # Earlier runs have reused one result of such a stage, so they show none of its noise.
        for stage in varying(self.work.stages):
            marks[f"stage {stage}, whose outputs vary from run to run"] = True
        return marks

    async def run(self, request: Request, tracker: JobTracker) -> Result:
        checkpoints = self.checkpoints(request)
        result = await self._run_to_an_end(request, tracker)
        if await in_thread(checkpoints.cast_doubt_on, result):
            await in_thread(checkpoints.remove)
            result = await self._run_to_an_end(request, tracker)
        has_resumed = bool(checkpoints.seconds_kept)
        await in_thread(checkpoints.finish, request, result)
        return result.model_copy(update={"resumed": has_resumed})

    def checkpoints(self, request: Request) -> Checkpoints:
        folder = self.work.path / "evals" / f"{request.key}.checkpoints"
        return Checkpoints.of(self.config, request, folder)

    async def _run_to_an_end(self, request: Request, tracker: JobTracker) -> Result:
        self.share(request.sharing)
        folders = _Folders(
            self.work.path / "evals" / request.key, bool(self.config.task.eval.outputs)
        )
        slots = self.machines.slots
        # On a cluster, such a job gets a machine to itself.
        alone = self.config.task.eval.exclusive and not self.machines.sharing_files
        async with slots.hold(), slots.command(alone):
            outcome = await self._run_job(request, folders, tracker)
        jobs.raise_if_broken(outcome)
        result = await self._collect(request, folders, outcome)
        if result.failure and request.is_retried_if_failed:
            await in_thread(self._save_plots_of_last_try, request, folders)
        await in_thread(self._discard, folders)
        return result

    def share(self, sharing: Sharing) -> None:
        """Choose the inputs that commands get."""
        if sharing != self.project.inputs.sharing:
            self.project.inputs.share(sharing)

    async def _run_job(
        self, request: Request, folders: _Folders, tracker: JobTracker
    ) -> jobs.Outcome:
        compute = self.machines.for_evaluations
        job = self._job(request, folders)
        if tracker.earlier_handle and folders.plan.exists():
            outcome = await jobs.wait(compute, tracker.earlier_handle, job, tracker.on_queued)
            if outcome.ending == "ok":
                return outcome
        checkpoints = self.checkpoints(request)
        losses = 0
        while losses < _TRIES_WHEN_LOST:
            job.reset()
            await in_thread(self._save_plots_of_last_try, request, folders)
            await self._prepare(request, folders)
            job = replace(job, seconds_used=await in_thread(checkpoints.ready_for_next_try))
            handle = compute.submit(job)
            tracker.on_submitted(handle)
            outcome = await jobs.wait(compute, handle, job, tracker.on_queued)
            if outcome.ending != "lost":
                return outcome
            self.work.check_disk()
            if not await in_thread(checkpoints.has_advanced, job.timeout):
                losses += 1
        raise LabError(f"the evaluation was lost {_TRIES_WHEN_LOST} times: {outcome.error}")

    def _save_plots_of_last_try(self, request: Request, folders: _Folders) -> None:
        """Put its curves with its checkpoints, since the next try gets fresh checkouts."""
        checkpoints = self.checkpoints(request)
        has_started = folders.plan.exists() and checkpoints.saved_files.is_dir()
        if request.keeps_outputs and has_started:
            plots = self._plot_keeper(request).read(
                request, False, folders.checkouts, folders.stage, checkpoints.earlier_plots()
            )
            checkpoints.save_plots(plots)

    def _plot_keeper(self, request: Request) -> PlotKeeper:
        folder = self.run_files.folder(request.key)
        return PlotKeeper(self.config, self.project, self.seal.secrets, folder)

    def _params(self, request: Request) -> dict[str, object]:
        stage = self.config.budget.stages.get(request.stage)
        return {**(stage.params if stage else {}), **request.params}

    def _job(self, request: Request, folders: _Folders) -> jobs.Job:
        given = {
            "split": request.split,
            "seed": request.seed,
            "stage": request.stage,
            "node": request.node or "",
            **self._params(request),
            "source": request.source or "",
        }
        env = self.seal.env | self.machines.slots.env()
        env |= {f"ARBOR_{name.upper()}": str(value) for name, value in given.items()}
        settings = self.config.task.eval
        stage = self.config.budget.stages.get(request.stage)
        folder = self.run_files.folder(request.key)
        return jobs.Job(
            function="arbor.lab.evaluation.runner:evaluate",
            arguments={"plan": str(folders.plan), "log": str(folder / jobs.LOG)},
            cwd=str(folders.stage),
            folder=str(folder),
            env=env,
            timeout=stage.timeout if stage else settings.timeout,
            stall_timeout=settings.stall_timeout,
        )

    async def _prepare(self, request: Request, folders: _Folders) -> None:
        """Make fresh checkouts, and last the plan, whose presence says that all is ready."""
        await in_thread(self._discard, folders)
        candidate = await self._check_out(request, request.code.commit, folders.candidate)
        await self.artifacts.restore(candidate.root)
        scorer = candidate
        if folders.scorer != folders.candidate:
            scorer = await self._check_out(request, self.project.base, folders.scorer)

        stage_name = f"arbor_{request.split if request.stage == 'full' else request.stage}"
        self._write_stage(request, stage_name, folders.stage)
        runner = self._runner(request, stage_name, candidate, scorer)
        draft = folders.plan.with_suffix(".draft")
        with draft.open("wb") as file:
            _PlanPickler(file).dump(runner)
        draft.rename(folders.plan)

    async def _check_out(self, request: Request, commit: str, root: Path) -> Checkout:
        checkout = Checkout(
            self.project, self.seal, self.checkouts.input_copies, root, request.node == ROOT
        )
        checkout.checkpoints = self.checkpoints(request)
        await in_thread(checkout.fill, self.checkouts, commit, request.split)
        return checkout

    def _write_stage(self, request: Request, name: str, folder: Path) -> None:
        project = self.project
        users_stage = project.pipeline.stages.get(request.split)
        files = scaffold.stage_files(
            None, project.task, request.split, request.stage, users_stage, self.seal.secrets, name
        )
        files[scaffold.PARAMS] = scaffold.params_file(
            request.node or "", request.seed, self._params(request)
        )
        for path in project.reports:
            if path.endswith(scaffold.LOCK) and path in project.policy.tracked:
                files[path] = project.git.read(project.base, path) or ""
        (folder / ".dvc").mkdir(parents=True)
        for path, text in files.items():
            if text:
                untrusted.write(folder, path, text.encode(errors="surrogateescape"))

    def _runner(
        self, request: Request, stage_name: str, candidate: Checkout, scorer: Checkout
    ) -> Runner:
        project = self.project
        users_stage = project.pipeline.stages.get(request.split)
        cache = StageCache(plan_stages(project, self.work, request), candidate)
        is_trial = not request.sharing.settled
        is_baselines_first = request.node == ROOT and request.keeps_outputs
        training = repr((request.code.tree, request.seed, request.stage, request.inputs))
        trainings = self.work.path / "trained" / (request.node or ROOT)
        return Runner(
            task=project.task,
            split=request.split,
            stage_name=stage_name,
            users_stage=users_stage,
            cache=cache,
            candidate=candidate,
            scorer=scorer,
            is_trial=is_trial,
            is_watched=is_trial or is_baselines_first,
            trained=None if request.is_throwaway else trainings / digest(training.encode()),
        )

    async def _collect(self, request: Request, folders: _Folders, outcome: jobs.Outcome) -> Result:
        """Keep what the run made, and read its score."""
        kept = []
        if outcome.ending == "ok" and request.keeps_outputs:
            keeper = Keeper(self.project, self.seal.secrets, self.artifacts, self.work)
            kept = await keeper.keep(folders.checkouts, folders.stage)
            self._keep_caches_warm(request, folders)

        collector = results.Collector(
            self.project, self.seal.secrets, self.run_files.folder(request.key)
        )
        result = collector.collect(request, outcome, folders.stage, folders.scorer)
        if result.failure:
            self.work.check_disk()
        plots = self._plot_keeper(request)
        earlier = await in_thread(self.checkpoints(request).earlier_plots)
        drawn = await in_thread(
            plots.keep, request, not result.failure, folders.checkouts, folders.stage, earlier
        )
        files = result.files | self._keep_reads(request, folders) | drawn
        return result.model_copy(update={"kept": kept, "files": files})

    def _keep_reads(self, request: Request, folders: _Folders) -> dict[str, str]:
        """Move the list of the files that a run opened to its folder, and return its digest."""
        listing = folders.stage / reads.FILE
        if not listing.exists():
            return {}
        content = listing.read_bytes()
        untrusted.write(self.run_files.folder(request.key), reads.FILE, content)
        return {reads.FILE: digest(content)}

    def _keep_caches_warm(self, request: Request, folders: _Folders) -> None:
        """Let what the user's own code has downloaded or compiled serve every later command."""
        task = self.project.task
        is_first_run = request.node == ROOT and not request.sharing.settled
        saw_answers = task.answers and not task.eval.produce
        if is_first_run and not saw_answers:
            warm = self.seal.boundaries.warm
            untrusted.remove_tree(warm)
            layers = folders.candidate.with_suffix(".layers")
            if layers.exists():
                layers.rename(warm)

    def _discard(self, folders: _Folders) -> None:
        folders.plan.unlink(missing_ok=True)  # first, since it says that the checkouts are whole
        for root in folders.checkouts:
            self.checkouts.give_back(root)
        untrusted.remove_tree(folders.home)
