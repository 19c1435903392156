"""The job's side of an evaluation: it runs each step in the sandbox, and has DVC record the stage.

DVC itself stays in a folder of Arbor's own, which gets regular files only. Among a candidate's
files it would follow links and take settings, so a stage of the user's own pipeline is reproduced
by a DVC inside the sandbox.
"""

import json
import pickle
import stat
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from posixpath import dirname

from arbor.config import Task
from arbor.lab import untrusted
from arbor.lab.evaluation.checkout import Checkout, StepFailed
from arbor.lab.evaluation.stage_cache import NO_RESULT, StageCache
from arbor.lab.evaluation.stages.plan import SPARED, Upstream
from arbor.lab.repo import params, reads, scaffold
from arbor.lab.repo.pipeline import UserStage, address_in, lock_of
from arbor.tree import Split

LockEntries = dict[str, object]  # for each of the user's stages, its entry in the lock file

# It runs in the sandbox, with a stage and a project's folder as its arguments.
# The cache is the command's own, and is thrown away with it. DVC's own reads set no access times,
# or every stage would seem to have opened params.yaml.
_REPRODUCE = """import builtins, logging, os, shutil, sys, tempfile
def unseen(path, flags):
    try:
        return os.open(path, flags | getattr(os, "O_NOATIME", 0), 0o666)
    except PermissionError:
        return os.open(path, flags, 0o666)
plain_open = builtins.open
builtins.open = lambda *given, **named: plain_open(*given, **{"opener": unseen, **named})
in_memory = os.environ.get("DVC_SITE_CACHE_DIR") == "/dev/shm"
folder = tempfile.mkdtemp(dir="/dev/shm" if in_memory else None)
os.environ.update(DVC_SITE_CACHE_DIR=folder, SHELL=shutil.which("bash") or "/bin/sh")
from dvc.repo import Repo
logging.disable(logging.WARNING)
core = dict(no_scm=True, analytics=False, check_update=False, autostage=False, interactive=False)
cache = dict(dir=folder + "/cache", type="reflink,copy")
try:
    os.chdir(sys.argv[2] or ".")
    with Repo(".", config={"core": core, "cache": cache}) as repo:
        repo.reproduce(sys.argv[1], single_item=True, force=True, no_commit=True)
except Exception as error:
    sys.exit(f"arbor: {error.__cause__ or error}")"""


@dataclass
class Runner:
    """The plan for one evaluation. The study pickles it, and the job runs it."""

    task: Task
    split: Split
    stage_name: str  # Arbor's own
    users_stage: UserStage | None  # the stage of the user's pipeline that gives the score
    cache: StageCache
    candidate: Checkout
    scorer: Checkout  # the same, unless task.eval.outputs is set
    is_trial: bool  # a trial reports which files it has written
    is_watched: bool  # it reports which files it has opened
    trained: Path | None  # where the files of its training are kept, for the other splits
    log: Path = Path()
    # The study's process compiles it, once for all its jobs.
    script: dict[str, bytes] = field(default_factory=scaffold.compiled_stage)

    def run(self, folder: Path) -> None:
        """Run every step, and record the result in `folder`, the DVC project of Arbor's stage."""
        self._install_stage(folder)
        watchers = []
        if self.is_trial:
            watchers = [_WriteWatcher(checkout) for checkout in {self.candidate, self.scorer}]
        if self.is_watched:
            self.candidate.reads = self.scorer.reads = reads.Reads()

        lock_entries = self._run_candidate()
        self._score()
        self._record(folder, lock_entries)
        untrusted.write(folder, SPARED, json.dumps(self.cache.spared).encode())

        if self.is_trial:
            written = {name for watcher in watchers for name in watcher.written()}
            untrusted.write(folder, scaffold.WRITTEN, json.dumps(sorted(written)).encode())
        if self.candidate.reads and self.scorer.reads:
            untrusted.write(folder, reads.FILE, self.scorer.reads.to_json().encode())

    def _install_stage(self, folder: Path) -> None:
        """Give both checkouts the stage's script, its parameters and this split's commands.

        The committed description of the stage has dev's commands, with any secret in them blanked.
        """
        spec = json.loads((folder / scaffold.SPEC).read_bytes())
        spec["commands"] = scaffold.commands(self.task, self.split, self.users_stage)
        if self.scorer is not self.candidate:
            spec["required_outputs"] = []  # they are checked when the outputs are handed over
        files = {
            **self.script,
            scaffold.SPEC: json.dumps(spec).encode(),
            scaffold.PARAMS: (folder / scaffold.PARAMS).read_bytes(),
        }
        self.candidate.fresh_files |= files
        self.scorer.fresh_files |= files

    def _run_candidate(self) -> LockEntries:
        """Run all that comes before the score step."""
        if self.task.setup:
            with self.cache.watching_setup():
                self._step(self.candidate, "setup", sees="dev")
        upstream = self.cache.plan.upstream
        lock_entries = self._bring_up_to_date([stage for stage in upstream if stage.sees == "dev"])
        if self.task.eval.train:
            self._restore_or_train()
        if self.task.eval.produce:
            self._step(self.candidate, "produce", sees=self.split)
        if self.users_stage:
            self._bring_up_to_date([stage for stage in upstream if stage.sees != "dev"])
            lock_entries[self.users_stage.name] = self._reproduce(
                self.users_stage.name, self.split, scoring=True
            )
            # What the scorer writes may hold the answers.
            self.cache.offer_outputs(None if self.task.answers else self.users_stage.name)
        return lock_entries

    def _bring_up_to_date(self, stages: list[Upstream]) -> LockEntries:
        lock_entries: LockEntries = {}
        for stage in stages:
            run = partial(self._reproduce, stage.name, stage.sees)
            lock_entries[stage.name] = self.cache.restore_or_run(stage, run, self._say)
        return lock_entries

    def _score(self) -> None:
        if self.scorer is not self.candidate:
            if self.task.setup:
                self._step(self.scorer, "setup", sees="dev")
            self._check_required_outputs()
            self._hand_outputs_to_scorer()
        self._step(self.scorer, "score", sees=self.split, scoring=True)

    def _restore_or_train(self) -> None:
        """Take the files that another split's training left, or else train."""
        if self.trained and self.trained.is_dir():
            files = [name for name, mode in untrusted.walk(self.trained) if not stat.S_ISDIR(mode)]
            untrusted.copy(self.trained, self.candidate.root, files)
            return
        before = self.candidate.marks()
        self._step(self.candidate, "train", sees="dev")
        after = self.candidate.marks()
        furnished = self.candidate.furnished()
        changed = [name for name in {*before, *after} if before.get(name) != after.get(name)]
        written = [name for name in changed if name not in furnished and name not in NO_RESULT]
        self._keep_training(written)

    def _keep_training(self, written: list[str]) -> None:
        """Keep what the training wrote, if it is only regular files. If not, each split trains."""
        root = self.candidate.root
        if not self.trained or not all(untrusted.files(root, name) for name in written):
            return
        draft = self.trained.with_name(uuid.uuid4().hex)
        draft.mkdir(parents=True)
        untrusted.copy(root, draft, written)
        with suppress(OSError):  # another split got there first
            draft.rename(self.trained)

    def _step(self, checkout: Checkout, step: str, sees: Split, scoring: bool = False) -> None:
        untrusted.make_way(checkout.root, scaffold.FOLDER)
        command = [sys.executable, "-I", "-S", scaffold.SCRIPT, step]
        checkout.run(f"the {step} step", command, self.log, self.split, sees, scoring)

    def _reproduce(self, stage: str, sees: Split, scoring: bool = False) -> object:
        """Run one of the user's stages, and return its entry in the lock file."""
        project = self.users_stage.project if self.users_stage else ""
        untrusted.make_folder(self.candidate.root, Path(project, ".dvc"))
        command = [sys.executable, "-I", "-c", _REPRODUCE, address_in(project, stage), project]
        self.candidate.run(f"stage {stage}", command, self.log, self.split, sees, scoring)

        lock_file, name = lock_of(stage)
        match params.load("lock.yaml", untrusted.read(self.candidate.root, lock_file)):
            case {"stages": dict(entries)}:
                return entries.get(name)
        return None

    def _check_required_outputs(self) -> None:
        for template in self.task.required_outputs:
            name = template.replace("{split}", self.split)
            if "{" not in name and not untrusted.status(self.candidate.root, name):
                raise StepFailed(f"it left no {name}, which task.required_outputs names")

    def _hand_outputs_to_scorer(self) -> None:
        source = self.candidate.root
        for name in self.task.outputs(self.split):
            files = untrusted.files(source, name)
            if files is None:
                raise StepFailed(
                    f"{name}, which task.eval.outputs names, "
                    "is missing or is not only regular files"
                )
            untrusted.make_way(self.scorer.root, name)
            if (source / name).is_dir():
                untrusted.make_folder(self.scorer.root, name)
            untrusted.copy(source, self.scorer.root, files)

    def _record(self, folder: Path, lock_entries: LockEntries) -> None:
        """Copy the reports into Arbor's DVC project, and have DVC write its lock file."""
        reports = list(scaffold.RESULTS)
        if self.users_stage:
            reports.append(self.users_stage.metrics)
        for name in reports:
            content = untrusted.read(self.scorer.root, name)
            if content is not None:
                untrusted.write(folder, name, content)
        if self.split != "dev":
            return  # only a dev run's lock file is ever committed

        from arbor.lab.dvc import operations

        present = {stage: entry for stage, entry in lock_entries.items() if entry}
        operations.record(self.stage_name, present)

    def _say(self, text: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"arbor: {text}\n")


class _WriteWatcher:
    """Remembers the state of a checkout, to tell later what the steps wrote in it."""

    # A new mode or access time moves the change time, but is no write.
    _TIME = "st_mtime_ns"

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._marks = checkout.marks(self._TIME)
        self._names = [name for name, _ in checkout.entries()]

    def written(self) -> list[str]:
        """Return the files that have changed, and the outermost of what is new."""
        marks = self._checkout.marks(self._TIME)
        names = [name for name, mark in self._marks.items() if marks.get(name) != mark]
        furnished = self._checkout.furnished()
        known = {"", *self._names, *furnished}
        for name, _ in self._checkout.entries():
            if name not in known and dirname(name) in known:
                names.append(name)
        return [name for name in names if name not in furnished and _may_be_result(name)]


def _may_be_result(name: str) -> bool:
    return name not in NO_RESULT and f"{name}/" not in NO_RESULT


def evaluate(plan: str, log: str) -> None:
    """Run a pickled `Runner` in the working folder. This is the function that a job calls."""
    # The study wrote the plan, in a place where no command can write.
    runner: Runner = pickle.loads(Path(plan).read_bytes())
    runner.log = Path(log)
    runner.run(Path.cwd())
