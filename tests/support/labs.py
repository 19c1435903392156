"""Uses the real evaluator or sandbox by itself, for tests that need no whole study."""

import asyncio
from contextlib import closing, contextmanager

import pytest

from arbor.lab.compute.local import LocalCompute
from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.lab import Lab
from arbor.lab.temporary_home import temporary_home
from arbor.measure import preparation
from arbor.measure.testbed import open_testbed
from arbor.tree import RunFiles
from tests.support import twins

# For a study that needs no run on the test split, which halves its evaluations.
DEV_ONLY = {"eval": {"test": None}}


def baseline_score(project, **config):
    """Return the score of the user's commit on dev. Raise `UsageError` as a study would."""
    project.configure(**config)

    async def measure():
        async with open_testbed(project.settings()) as testbed:
            return testbed.runs.baseline.runs("dev")[0].score

    return asyncio.run(measure())


@contextmanager
def agents_worktree(project, **config):
    """Lend a worktree of the user's commit, as an executor would get it."""
    project.configure(**config)
    settings, base = preparation.locate(project.settings())
    with temporary_home(settings.repo) as (home, id):
        run_files = RunFiles(home / "evals")
        lab = Lab(settings.config, settings.repo, base, settings.private_files, home, id, run_files)
        with closing(lab):
            commit = asyncio.run(lab.commits.baseline(lab.seal.secrets)).commit
            worktree = lab.worktrees.get("1", has_toolbox=True)
            asyncio.run(worktree.open("a test", commit, commit))
            try:
                yield worktree
            finally:
                worktree.remove()


def output_of(worktree, command):
    _, output = asyncio.run(worktree.run(command))
    return output.strip()


def as_agent(project, command, **config):
    """Run one command in an executor's sandbox, and return what it printed."""
    with agents_worktree(project, **config) as worktree:
        return output_of(worktree, command)


@pytest.fixture
def on_twins(monkeypatch):
    """Run the test's studies on the twins, since it is a test of logic."""
    twins.install(monkeypatch)


@pytest.fixture
def no_hydra(monkeypatch):
    """Merge the settings with Hydra's twin, at a fraction of the cost."""
    monkeypatch.setattr("arbor.config.loading.merging.merge", twins.merge_plainly)


@pytest.fixture(scope="session")
def warm_process():
    with closing(LocalCompute("shared-by-tests")) as compute:
        yield compute


class _BorrowedCompute:
    """One study's use of the tests' warm process."""

    def __init__(self, compute, study_id):
        self.submit = compute.submit
        self.is_active = compute.is_active
        self.cancel = compute.cancel
        self._study_id = study_id

    def close(self):
        kill_marked(STUDY_MARK, self._study_id)


@pytest.fixture(autouse=True)
def share_warm_process(warm_process, monkeypatch):
    """Let one process fork the jobs of every study. To import DVC costs as much as three runs."""
    monkeypatch.setattr(
        "arbor.lab.compute.machines.LocalCompute",
        lambda study_id: _BorrowedCompute(warm_process, study_id),
    )
