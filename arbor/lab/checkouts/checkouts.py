"""Makes the checkouts in which commands run."""

from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.checkouts import furnishing
from arbor.lab.checkouts.file_times import make_newest
from arbor.lab.checkouts.history import History
from arbor.lab.checkouts.input_copies import InputCopies
from arbor.lab.checkouts.notebooks import Notebooks
from arbor.lab.checkouts.pool import CheckoutPool
from arbor.lab.repo.builds import COMPILED
from arbor.lab.repo.paths import is_within, without_slashes
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.protocol import SHARED_HISTORY
from arbor.lab.sandbox.seal import Seal
from arbor.tree import Split


class Checkouts:
    def __init__(self, project: Project, seal: Seal, work: Path, reuse: bool) -> None:
        self._project = project
        self._pool = CheckoutPool(project.git, work / "spares", reuse)
        self._compiled = [name for name in project.policy.tracked if name in COMPILED]

        self.notebooks = Notebooks(project.git, project.base)
        history = seal.boundaries.history
        self._history = History(project.git, project.git_dir, project.base, self.notebooks, history)
        self._history_seen_at = SHARED_HISTORY if seal.sandbox.mounts else history

        # Without a sandbox, only a copy keeps a command from changing the user's inputs.
        self.input_copies: InputCopies | None = None
        if not seal.sandbox.sealed:
            self.input_copies = InputCopies(
                project.policy, seal.boundaries.writable, work / "inputs"
            )

    def for_agent(self, commit: str, root: Path) -> Path:
        """Check out the files that an agent may read. Return git's index of them."""
        masked = self._project.policy.tracked_but_masked()
        return self._check_out("agent", commit, root, masked, watch_reads=False)

    def for_evaluation(self, commit: str, root: Path, split: Split) -> Path:
        """Check out the files that a split's scorer may read. Return git's index of them."""
        kind = f"{root.name} for {'dev' if split == 'dev' else 'test'}"
        masked = self._project.policy.tracked_but_masked(split, scoring=True)
        has_stages = bool(self._project.pipeline.stages)
        index = self._check_out(kind, commit, root, masked, watch_reads=has_stages)
        edited = self._project.git.changed(self._project.base, commit)
        written = without_slashes(self._project.inputs.sharing.written)
        make_newest(root, self._compiled, [name for name in edited if not is_within(name, written)])
        return index

    def _check_out(
        self, kind: str, commit: str, root: Path, masked: list[str], watch_reads: bool
    ) -> Path:
        commit = self.notebooks.without_outputs(commit)
        index = self._pool.check_out(kind, commit, root, set(masked), watch_reads)
        for name, content in self._project.replaced_files.items():
            untrusted.write(root, name, content)
        return index

    def make_git_folder(self, commit: str, index: Path, target: Path) -> None:
        """Make the stand-in for `.git` that the commands of a checkout get."""
        project = self._project
        unlike_base = dict.fromkeys(project.policy.tracked_but_masked()) | project.replaced_files
        self._history.make(commit, index, unlike_base, target, self._history_seen_at)

    def share_inputs(self, root: Path) -> None:
        """Put the inputs that an agent may read into a checkout."""
        placement = self._project.inputs.placement()
        furnishing.share_inputs(placement, self._project.repo, root, self.input_copies)

    def give_back(self, root: Path) -> None:
        """Take a checkout away from `root`, to be used again."""
        self._pool.give_back(root)

    def close(self) -> None:
        self._pool.close()
