"""Every side effect on code: git, DVC, the sandbox, processes and compute slots."""

from arbor.lab.checkouts.snapshot import Snapshot
from arbor.lab.checkouts.worktree import Worktree, forget_worktrees
from arbor.lab.compute import jobs
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.logs import excerpt, tail
from arbor.lab.compute.processes import STUDY_MARK, in_thread, kill_marked, run_logged
from arbor.lab.dvc.commits import code_diff
from arbor.lab.dvc.store import experiment_ref, keeping_ref
from arbor.lab.repo import preflight, scaffold
from arbor.lab.repo.git import Git
from arbor.lab.sandbox.boundaries import AGENT_HOMES
from arbor.lab.sandbox.choice import check_model_may_write_code, choose_sandbox, why_unconfined
from arbor.lab.sandbox.environment import trusted_environment
from arbor.lab.untrusted import remove_tree
from arbor.lab.work_folder import repository_lock
