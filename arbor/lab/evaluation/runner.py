"""The job's side of an evaluation: it runs each of the stage's commands in the sandbox, and has DVC record the stage.

DVC itself stays in a folder of Arbor's own, which gets regular files only. Among a candidate's files it would follow
links and take settings, so a stage of the user's own pipeline is reproduced by a DVC inside the sandbox.
"""

import json
import pickle
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname

from arbor import bundled
from arbor.config import Task
from arbor.lab import untrusted
from arbor.lab.evaluation.checkout import Checkout, StepFailed
from arbor.lab.evaluation.stage_cache import NO_RESULT, StageCache
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.pipeline import OwnStage, address_in, lock_of
from arbor.tree import Split

_CONTENT = "st_mtime_ns"  # a new mode or access time, which moves the change time, is no write
# The cache is the command's own, and is thrown away with it.
_REPRODUCE = """import logging, os, shutil, sys, tempfile
folder = tempfile.mkdtemp(dir="/dev/shm" if os.environ.get("DVC_SITE_CACHE_DIR") == "/dev/shm" else None)
os.environ.update(DVC_SITE_CACHE_DIR=folder, SHELL=shutil.which("bash") or "/bin/sh")
from dvc.repo import Repo
logging.disable(logging.WARNING)
core = {"no_scm": True, "analytics": False, "check_update": False, "autostage": False, "interactive": False}
try:
    os.chdir(sys.argv[2] or ".")
    with Repo(".", config={"core": core, "cache": {"dir": folder + "/cache", "type": "reflink,copy"}}) as repo:
        repo.reproduce(sys.argv[1], single_item=True, force=True, no_commit=True)
except Exception as error:
    sys.exit(f"arbor: {error.__cause__ or error}")"""


@dataclass
class Runner:
    task: Task
    split: Split
    name: str  # of Arbor's stage
    own: OwnStage | None
    reusable: list[str]  # those of the user's stages that dev needs too
    cache: StageCache
    candidate: Checkout
    scorer: Checkout  # the same, unless task.eval.outputs is set
    is_trial: bool  # it tells what it has written
    trained: Path  # where the files of its training are kept, for the other splits
    log: Path = Path()

    def run(self, folder: Path) -> None:
        """`folder` is the DVC project that holds Arbor's stage."""
        task, candidate, scorer, entries = self.task, self.candidate, self.scorer, {}
        self._install_stage(folder)
        watched = {candidate, scorer} if self.is_trial else set()
        before = {
            checkout: (checkout.marks(_CONTENT), dict(checkout.entries())) for checkout in watched
        }
        if task.setup:
            with self.cache.watching_setup(bool(self.reusable)):
                self._step(candidate, "setup", "dev")
        for stage in self.reusable:
            entries[stage] = self.cache.restore_or_run(
                stage, lambda stage: self._reproduce(stage, "dev")
            )
        if task.eval.train:
            self._train()
        if task.eval.produce:
            self._step(candidate, "produce", self.split)
        if self.own:
            for stage in (stage for stage in self.own.upstream if stage not in self.reusable):
                entries[stage] = self._reproduce(stage, self.split)
            entries[self.own.name] = self._reproduce(self.own.name, self.split, scoring=True)
        if scorer is not candidate:
            if task.setup:
                self._step(scorer, "setup", "dev")
            self._hand_over()
        self._step(scorer, "score", self.split, scoring=True)
        self._record(folder, entries)
        if reused := ", ".join(self.cache.reused):
            with self.log.open("a", encoding="utf-8") as log:
                log.write(
                    f"arbor: these stages were not run again, since nothing that they read changed: {reused}\n"
                )
        if self.is_trial:
            written = {
                name
                for checkout, (marks, there) in before.items()
                for name in _written(checkout, marks, there)
            }
            untrusted.write(folder, scaffold.WRITTEN, json.dumps(sorted(written)).encode())

    def _train(self) -> None:
        """What it writes is kept if that is only regular files. Otherwise each split trains for itself."""
        root = self.candidate.root
        if self.trained.is_dir():
            files = [name for name, mode in untrusted.walk(self.trained) if not stat.S_ISDIR(mode)]
            return untrusted.copy(self.trained, root, files)
        before = self.candidate.marks()
        self._step(self.candidate, "train", "dev")
        after, furnished = self.candidate.marks(), self.candidate.furnished()
        changed = [name for name in {*before, *after} if before.get(name) != after.get(name)]
        written = [name for name in changed if name not in furnished and name not in NO_RESULT]
        if all(untrusted.files(root, name) for name in written):
            (draft := self.trained.with_name(uuid.uuid4().hex)).mkdir(parents=True)
            untrusted.copy(root, draft, written)
            with suppress(OSError):  # another split got there first
                draft.rename(self.trained)
        return None

    def _install_stage(self, folder: Path) -> None:
        """The committed description of the stage has dev's commands, with any secret in them blanked."""
        spec = json.loads((folder / scaffold.SPEC).read_bytes())
        spec |= {"commands": scaffold.commands(self.task, self.split, self.own)}
        spec |= {} if self.scorer is self.candidate else {"required_outputs": []}
        files = {
            scaffold.SCRIPT: (bundled.STAGES / "stage.py").read_bytes(),
            scaffold.SPEC: json.dumps(spec).encode(),
        }
        for checkout in (self.candidate, self.scorer):
            checkout.fresh_files |= files | {
                scaffold.PARAMS: (folder / scaffold.PARAMS).read_bytes()
            }

    def _step(self, checkout: Checkout, step: str, sees: Split, scoring: bool = False) -> None:
        untrusted.make_way(checkout.root, scaffold.FOLDER)
        command = [sys.executable, "-I", "-S", scaffold.SCRIPT, step]
        checkout.run(f"the {step} step", command, self.log, self.split, sees, scoring)

    def _reproduce(self, stage: str, sees: Split, scoring: bool = False) -> object:
        """Returns the stage's entry in the lock file."""
        project, (lock, name) = self.own.project if self.own else "", lock_of(stage)
        untrusted.make_folder(self.candidate.root, Path(project, ".dvc"))
        command = [sys.executable, "-I", "-c", _REPRODUCE, address_in(project, stage), project]
        self.candidate.run(f"stage {stage}", command, self.log, self.split, sees, scoring)
        match params.load("lock.yaml", untrusted.read(self.candidate.root, lock)):
            case {"stages": dict(entries)}:
                return entries.get(name)
        return None

    def _hand_over(self) -> None:
        source = self.candidate.root
        for name in (name.replace("{split}", self.split) for name in self.task.required_outputs):
            if "{" not in name and not untrusted.status(source, name):
                raise StepFailed(f"it left no {name}, which task.required_outputs names")
        for name in self.task.outputs(self.split):
            if (files := untrusted.files(source, name)) is None:
                raise StepFailed(
                    f"{name}, which task.eval.outputs names, is missing or is not only regular files"
                )
            untrusted.make_way(self.scorer.root, name)
            if (source / name).is_dir():
                untrusted.make_folder(self.scorer.root, name)
            untrusted.copy(source, self.scorer.root, files)

    def _record(self, folder: Path, entries: dict[str, object]) -> None:
        results = [
            scaffold.METRICS,
            scaffold.EXAMPLES,
            scaffold.FEEDBACK,
            scaffold.UNIT,
            scaffold.SOURCE,
        ]
        for path in [*results, *([self.own.metrics] if self.own else [])]:
            if (content := untrusted.read(self.scorer.root, path)) is not None:
                untrusted.write(folder, path, content)
        if self.split != "dev":
            return  # only a dev run's lock file is ever committed
        from arbor.lab.dvc import operations

        operations.record(self.name, {stage: entry for stage, entry in entries.items() if entry})


def _written(
    checkout: Checkout, marks: dict[str, tuple[int, int]], there: Iterable[str]
) -> Iterator[str]:
    """The files that have changed since `marks`, and the outermost of what is new."""
    now, furnished = checkout.marks(_CONTENT), checkout.furnished()
    changed = [name for name, mark in marks.items() if now.get(name) != mark]
    known = {"", *there, *furnished}
    new = [name for name, _ in checkout.entries() if name not in known and dirname(name) in known]
    return (
        it
        for it in [*changed, *new]
        if it not in furnished and it not in NO_RESULT and f"{it}/" not in NO_RESULT
    )


def evaluate(plan: str, log: str) -> None:
    runner: Runner = pickle.loads(
        Path(plan).read_bytes()
    )  # the study wrote it, where no command can write
    runner.log = Path(log)
    runner.run(Path.cwd())
