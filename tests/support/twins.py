"""Light stand-ins for the evaluator, DVC's experiments, the sandbox and Hydra's merging.

Tests of logic run on them, and `tests/conformance/` holds them to the real ones. They start no DVC
and no job, and they confine no evaluation, so a test of any of those is marked `real`. Agents'
commands keep the real sandbox wherever a study holds files out or changes the sandbox's settings,
and in a test that is marked `needs_sandbox`.
"""

import asyncio
import copy
import json
import os
import time
from unittest.mock import patch

from arbor.config import keys
from arbor.config.loading.merging import _without_nulls, merge, slot_names
from arbor.config.schema.config import SandboxSettings
from arbor.lab.checkouts.selftest import check_seal
from arbor.lab.compute.jobs import LOG, Outcome
from arbor.lab.dvc.store import UnreadableCommit, check_can_move, experiment_ref
from arbor.lab.evaluation.plots import PlotKeeper
from arbor.lab.evaluation.results import Collector
from arbor.lab.lab import Lab
from arbor.lab.repo import scaffold
from arbor.lab.repo.fingerprint import fingerprint
from arbor.lab.sandbox.choice import choose_sandbox
from arbor.lab.sandbox.seal import Seal
from arbor.lab.sandbox.unsealed import Unsealed
from tests.support.stage_fork import run_step


class PlainEvaluator:
    """Runs the stage script's steps in a plain copy of the commit."""

    def __init__(self, config, project, seal, slots, work, run_files):
        self.config = config
        self.project = project
        self.seal = seal
        self.slots = slots
        self.work = work
        self.run_files = run_files

    async def survey(self, sharing):
        project = self.project
        writable = self.seal.boundaries.writable
        return fingerprint(project.inputs, project.python, writable, project.pipeline.external)

    async def run(self, request, tracker):
        assert not self.config.task.uses_dvc_stages, "only the real evaluator runs DVC's stages"
        folder = self.run_files.folder(request.key)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOG).write_text("")
        async with self.slots.hold(), self.slots.command(self.config.task.eval.exclusive):
            with self.work.scratch() as scratch:
                root = scratch / "checkout"
                self._check_out(request, root)
                tracker.on_submitted("twin")
                await asyncio.sleep(0)
                outcome = await self._run_steps(request, root, folder / LOG)
                collector = Collector(self.project, self.seal.secrets, folder)
                result = collector.collect(request, outcome, root, root)
                plots = PlotKeeper(self.config, self.project, self.seal.secrets, folder)
                drawn = plots.keep(request, not result.failure, [root], root)
                return result.model_copy(update={"files": result.files | drawn})

    def _params(self, request):
        stage = self.config.budget.stages.get(request.stage)
        return (stage.params if stage else {}) | request.params

    def _check_out(self, request, root):
        project = self.project
        git = project.git.using(GIT_INDEX_FILE=f"{root}.index")
        root.mkdir()
        git(f"--work-tree={root}", "read-tree", "--reset", "-u", request.code.commit)
        for name in project.inputs.shared:
            if not os.path.lexists(root / name):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).symlink_to(project.repo / name)
        files = scaffold.stage_files(
            None, project.task, request.split, request.stage, None, self.seal.secrets
        )
        params = scaffold.params_file(request.node or "", request.seed, self._params(request))
        (root / scaffold.FOLDER).mkdir(exist_ok=True)
        (root / scaffold.SPEC).write_text(files[scaffold.SPEC])
        (root / scaffold.PARAMS).write_text(params)
        (root / scaffold.NOTEBOOK_RUNNER).write_bytes(scaffold.RUNNER.read_bytes())

    async def _run_steps(self, request, root, log):
        task = self.config.task
        stage = self.config.budget.stages.get(request.stage)
        timeout = stage.timeout if stage else task.eval.timeout
        given = {"split": request.split, "seed": request.seed, "stage": request.stage}
        given |= {"node": request.node or "", "source": request.source or ""}
        given |= self._params(request)
        env = self.seal.env | self.slots.env()
        env |= {f"ARBOR_{name.upper()}": str(value) for name, value in given.items()}

        started = time.monotonic()
        for step in scaffold.commands(task, request.split, None):
            if step == "prepare":
                continue
            time_left = timeout - (time.monotonic() - started)
            exit_code = await run_step(step, root, env, log, self.seal.secrets, time_left)
            seconds = time.monotonic() - started
            if exit_code is None:
                return Outcome("timeout", error=f"timed out after {timeout:g} s", seconds=seconds)
            if exit_code:
                error = f"the {step} step exited with code {exit_code}"
                if exit_code == 1:
                    error = f"in the {step} step"
                return Outcome("failed", error=error, seconds=seconds)
        return Outcome("ok", seconds=seconds)


class GitExperiments:
    """Reads a commit's metrics, and moves trunk, with git alone."""

    def __init__(self, git, base):
        self.git = git
        self.base = base

    def record(self, name, commit, branch):
        refs = [f"refs/heads/{branch}", experiment_ref(self.base, name)]
        self.git.set_refs(dict.fromkeys(refs, commit))

    async def read(self, commit):
        try:
            scaffold.stages_in(self.git.read(commit, "dvc.yaml") or "")
        except Exception as error:
            raise UnreadableCommit(f"DVC can't read its commit: {error}") from error
        return json.loads(self.git.content(commit, scaffold.METRICS) or "{}")

    async def promote(self, name, commit, branch, previous):
        if self.git.resolve(f"refs/heads/{branch}") != commit:
            check_can_move(self.git, branch, previous)
            self.git("update-ref", f"refs/heads/{branch}", commit, previous)


class OpenSandbox(Unsealed):
    """Passes for the machine's sandbox, and confines nothing."""

    sealed = True

    def __init__(self, real):
        self.name = real.name
        self.limits = real.limits


def _relies_on_sandbox(config):
    task = config.task
    is_default = config.sandbox == SandboxSettings(writable=config.sandbox.writable)
    return bool(task.hidden or task.labels or task.answers) or not is_default


def _choose_sandbox(config):
    real = choose_sandbox(config)
    if not real.sealed or _relies_on_sandbox(config):
        return real
    return OpenSandbox(real)


def _seal(config, project, sandbox, *rest):
    if not isinstance(sandbox, OpenSandbox):
        return Seal(config, project, sandbox, *rest)
    # Where nothing is closed, the hundreds of programs on PATH need not be found and opened.
    with patch("arbor.lab.sandbox.boundaries.toolchains", return_value=set()):
        return Seal(config, project, sandbox, *rest)


def _check_seal(project, seal, *rest):
    if not isinstance(seal.sandbox, OpenSandbox):
        check_seal(project, seal, *rest)


def merge_plainly(slots):
    """Let each layer's keys replace the earlier ones. Leave anything subtler to Hydra."""
    layers = [slots[name] for name in sorted(slots, key=slot_names().index)]
    values = {}
    for layer in layers:
        values |= layer.values
    sections = {key[:length] for key in values for length in range(len(key))}
    if sections & values.keys() or any(layer.defaults for layer in layers):
        return merge(slots)
    return _without_nulls(keys.nested(copy.deepcopy(values))), layers


def _evaluator(lab):
    slots = lab.machines.slots
    return PlainEvaluator(lab.config, lab.project, lab.seal, slots, lab.work, lab.run_files)


def _experiments(lab):
    return GitExperiments(lab.project.git, lab.project.base)


def install(monkeypatch, keep_sandbox=False, keep_hydra=False):
    """Make this process, and its forks, use the twins."""
    monkeypatch.setattr(Lab, "_make_evaluator", _evaluator)
    monkeypatch.setattr(Lab, "_make_experiments", _experiments)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    if not keep_hydra:
        monkeypatch.setattr("arbor.config.loading.merging.merge", merge_plainly)
    if not keep_sandbox:
        monkeypatch.setattr("arbor.lab.lab.choose_sandbox", _choose_sandbox)
        monkeypatch.setattr("arbor.lab.lab.Seal", _seal)
        monkeypatch.setattr("arbor.measure.testbed.check_seal", _check_seal)
        monkeypatch.setattr("arbor.study.lifecycle.opening.check_seal", _check_seal)
