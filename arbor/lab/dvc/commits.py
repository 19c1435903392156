"""Makes the commits of a study with git's plumbing, so that no checkout is needed."""

from pathlib import Path

from arbor.lab.dvc.artifacts import Artifacts
from arbor.lab.repo import scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_diffs import diff_cells
from arbor.lab.repo.notebook_file import SUFFIX, is_notebook
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.repo.replay import replay
from arbor.lab.work_folder import WorkFolder
from arbor.secrets import Secrets
from arbor.tree import Code, Measurement, RunFiles


def code_diff(git: Git, before: str, after: str, leave_out: list[str]) -> str:
    """Return the patch between two commits, without the files that Arbor generates.

    For a notebook it shows the text of the cells.
    """
    paths = [scaffold.FOLDER, scaffold.LOCK, *leave_out]
    excluded = [f":(exclude,literal){path}" for path in paths]
    options = ["-p", "-M", "--no-ext-diff", "--no-textconv"]
    no_notebooks = f":(exclude,icase)*{SUFFIX}"
    files = git("diff-tree", *options, before, after, "--", *excluded, no_notebooks)
    return "\n".join(filter(None, [files, diff_cells(git, before, after, excluded)]))


class Commits:
    def __init__(
        self, project: Project, artifacts: Artifacts, run_files: RunFiles, work: WorkFolder
    ) -> None:
        self._project = project
        self._git = project.git
        self._artifacts = artifacts
        self._run_files = run_files
        self._work = work

    async def baseline(self, secrets: Secrets, start: str | None = None) -> Code:
        """Commit the user's code with Arbor's evaluation stage and the user's artifacts.

        `start` is the user's commit with the changes of earlier studies, and their artifacts.
        """
        project = self._project
        start = start or project.base
        dev_stage = project.pipeline.stages.get("dev")
        texts = scaffold.files(self._git, start, project.task, dev_stage, secrets)
        contents = {path: text.encode(errors="surrogateescape") for path, text in texts.items()}
        if scaffold.ARTIFACTS not in self._git.changed(project.base, start):
            with self._work.scratch() as scratch:
                if pointer := await self._artifacts.store(project.repo, scratch):
                    contents[scaffold.ARTIFACTS] = pointer.read_bytes()
        removed = dict.fromkeys([*project.policy.results, scaffold.KEPT])
        blobs = removed | self.store(contents)
        return self._git.commit_on(start, blobs, "Add Arbor's evaluation stage")

    def store(self, contents: dict[str, bytes]) -> dict[str, str]:
        """Put files into git's objects, and return the hash of each."""
        with self._work.scratch() as scratch:
            files: dict[str, Path] = {}
            for number, (path, content) in enumerate(contents.items()):
                files[path] = scratch / str(number)
                files[path].write_bytes(content)
            return self._git.store(files)

    def with_result(self, code: Code, run: Measurement, message: str) -> str:
        """Commit the lock file, params and metrics of a dev run on top of its code."""
        reports = self._project.reports
        files = {}
        for name in run.files or map(scaffold.kept_name, reports):
            path = scaffold.kept_path(name)
            # A notebook that a run has written holds new outputs.
            is_report = is_within(path, reports) and not is_notebook(path)
            if is_report and self._run_files.read(run, name):
                files[path] = self._run_files.folder(run.key) / name
        return self._git.commit_on(code.commit, self._git.store(files), message).commit

    def without_result(self, code: Code, node: str, seed: int, message: str) -> str:
        """Commit only the params of a node that has no score, so that it never shows trunk's."""
        blobs = self.store({scaffold.PARAMS: scaffold.params_file(node, seed, {}).encode()})
        return self._git.commit_on(code.commit, blobs, message).commit

    def as_child_of(self, tip: str, code: Code) -> Code:
        """Return the same files, in a commit that has the tip among its parents."""
        message = "Take the place of trunk's line"
        commit = self._git.commit_tree(code.tree, [tip, code.commit], message)
        return Code(commit=commit, tree=code.tree)

    def combined(self, start: str, others: list[str]) -> str:
        """Return a commit with the others' edits too, except on lines that were changed already."""
        for other in others:
            ancestor = self._git("merge-base", start, other)
            tree = replay(self._git, ancestor, other, start, wins=False).tree
            start = self._git.commit_tree(tree, [start], "Combine")
        return start

    def differ(self, before: str, after: str) -> bool:
        """Return whether two commits have other code, or other artifacts."""
        if scaffold.ARTIFACTS in self._git.changed(before, after):
            return True
        return bool(self.diff(before, after))

    def diff(self, before: str, after: str) -> str:
        """Return the patch that agents may see."""
        leave_out = [*self._project.reports, *self._project.policy.tracked_but_masked()]
        return code_diff(self._git, before, after, leave_out)
