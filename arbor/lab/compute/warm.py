"""A process that has imported DVC once, and forks a child for each job.

DVC depends on the working directory, so jobs can't be threads, and a new interpreter costs seven
times the job. `multiprocessing` isn't used, since it would import the user's script again.

It reads jobs as JSON lines and answers with process ids. When its input closes, its study is gone,
and it ends whatever the study left running.
"""

import gc
import importlib
import json
import os
import signal
import sys
import tempfile
from contextlib import suppress

from arbor.lab.compute.jobs import Job
from arbor.lab.compute.processes import STUDY_MARK, kill_descendants, kill_marked
from arbor.lab.compute.worker import work

_JOB_MODULES = ["arbor.lab.dvc.operations", "arbor.lab.evaluation.runner"]
# What DVC imports only once it is at work.
_LATE_IMPORTS = """
    configobj dulwich.porcelain dvc.cachemgr dvc.data_cloud dvc.dirs dvc.repo.artifacts
    dvc.repo.brancher dvc.repo.datasets dvc.repo.experiments.apply dvc.repo.index dvc.repo.plots
    dvc.repo.stage dvc.utils.strictyaml dvc_data.fs dvc_data.hashfile.db.local
    dvc_data.index.checkout flatten_dict pygit2 ruamel.yaml scmrepo.fs
    scmrepo.git.backend.pygit2.filter dulwich.filters dulwich.stash dulwich.worktree
    fsspec.implementations.memory
"""


def _reap(*_: object) -> None:
    """Collect the jobs that have ended. With the signal ignored, `time` would miss their CPU."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork(line: str) -> int:
    job = Job(**json.loads(line))
    pid = os.fork()
    if not pid:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        work(job)
    return pid


def _spawn(line: str) -> int:
    with tempfile.TemporaryFile() as source:
        source.write(line.encode())
        source.seek(0)
        command = [sys.executable, "-P", "-m", "arbor.lab.compute.worker"]
        as_input = (os.POSIX_SPAWN_DUP2, source.fileno(), 0)
        return os.posix_spawn(command[0], command, os.environ, file_actions=[as_input])


def serve(study_id: str, may_fork: bool) -> None:
    """Start a process for each job that arrives, until the input closes."""
    for module in _JOB_MODULES:
        importlib.import_module(module)
    for module in _LATE_IMPORTS.split():
        with suppress(ImportError):  # another release of DVC may lay them out differently
            importlib.import_module(module)
    gc.freeze()  # or each child's collector would copy all these pages
    signal.signal(signal.SIGCHLD, _reap)
    try:
        for line in sys.stdin:
            print(_fork(line) if may_fork else _spawn(line), flush=True)
    finally:
        kill_descendants()
        kill_marked(STUDY_MARK, study_id)


if __name__ == "__main__":
    serve(study_id=sys.argv[1], may_fork=sys.argv[2] == "fork")
