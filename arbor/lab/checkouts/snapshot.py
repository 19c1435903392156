"""Turns a worktree into a commit: which changes are the node's work, and which break a rule."""

import os
import re
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from arbor.guesses import file_kinds
from arbor.lab import untrusted
from arbor.lab.checkouts.notebooks import Notebooks, Stored
from arbor.lab.dvc import declarations
from arbor.lab.dvc.artifacts import find_artifacts
from arbor.lab.repo import scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_file import NotANotebook, as_text, is_notebook
from arbor.lab.repo.paths import CODE, Patterns, is_within
from arbor.lab.repo.project import Project
from arbor.lab.repo.seeds import ONLY_A_SEED, only_changes_seeds
from arbor.secrets import Secrets
from arbor.text import one_line
from arbor.tree import Code

_CONFLICT_MARKERS = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_NEVER_WORK = Patterns(
    [
        *file_kinds.by_products(),
        "dvc.lock",
        ".dvc/",
        f"/{scaffold.FOLDER}/*.json",
        "node_modules/",
        ".venv/",
    ]
)
_LARGEST_SEARCHED = 20_000_000  # bytes of an artifact that is searched for secrets


@dataclass(frozen=True)
class Snapshot:
    code: Code
    objections: list[str]  # any of them voids the node
    left_out: list[str]  # files that are not in the commit, and why


def generated_files(project: Project) -> list[str]:
    """Return what Arbor itself adds to a node's commit."""
    return [*project.reports, scaffold.ARTIFACTS]


class Committer:
    def __init__(
        self,
        project: Project,
        secrets: Secrets,
        notebooks: Notebooks,
        root: Path,
        git: Git,
        parents: list[str],
    ) -> None:
        """`git` has a copy of the worktree's index. The last of the parents is trunk."""
        self._project = project
        self._policy = project.policy
        self._protection = project.protection
        self._secrets = secrets
        self._notebooks = notebooks
        self._root = root
        self._git = git
        self._parents = parents
        self._generated = frozenset(generated_files(project))
        self._left_out: list[str] = []
        self._objections: list[str] = []

    def commit(self, message: str, pointer: Path | None, conflicts: list[str]) -> Snapshot:
        """Commit the node's work. `pointer` is the file that points to its artifacts."""
        self._remove_pipes()
        chosen = self._choose_files(self._changed_files())
        self._add([path for path in chosen if not self._is_notebook(path)])
        self._add_notebooks(list(filter(self._is_notebook, chosen)))
        blobs = self._reports_as_the_user_has_them()
        if pointer:
            blobs |= self._git.store({scaffold.ARTIFACTS: pointer})
        self._git.stage(blobs)
        code = self._git.commit_index(self._parents, self._secrets(message))

        self._check_protection(code.commit)
        self._check_artifacts()
        for path in conflicts:
            if _CONFLICT_MARKERS.search(as_text(path, untrusted.read(self._root, path) or b"")):
                self._objections.append(f"{path} still has conflict markers")
        return Snapshot(code, self._objections, self._left_out)

    def _remove_pipes(self) -> None:
        """Remove special files. Git would wait for ever on a pipe that is named .gitignore."""
        inputs = self._project.inputs.placement().all
        for name, mode in untrusted.walk(self._root, inputs.__contains__):
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
                (self._root / name).unlink()

    def _changed_files(self) -> list[str]:
        options = ["--modified", "--deleted", "--others", "--exclude-standard"]
        changed = self._git.paths("ls-files", *options)
        # Git overlooks these: they may be ignored, or are marked as not checked out.
        for path in [*self._project.task.required_outputs, *self._policy.tracked_but_masked()]:
            if untrusted.is_file(self._root, path):
                changed.append(path)
        return list(dict.fromkeys(changed))

    def _add(self, paths: list[str]) -> None:
        command = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
        exit_code, _, error = self._git.attempt(*command, stdin=os.fsencode("\0".join(paths)))
        if exit_code:
            self._objections.append(f"git can't store its files: {one_line(error, 300)}")

    def _is_notebook(self, path: str) -> bool:
        return is_notebook(path) and untrusted.is_file(self._root, path)

    def _add_notebooks(self, edited: list[str]) -> None:
        """Stage every notebook as the user has it, but for the text of its cells."""
        staged = self._notebooks.in_index(self._git)
        blobs: dict[str, str | None] = {}
        for path in dict.fromkeys([*staged, *edited]):
            try:
                blobs[path] = self._notebook_to_commit(path, staged, is_edited=path in edited)
            except NotANotebook as error:
                self._objections.append(f"{path} can't be read as a notebook, since {error}")
                blobs[path] = self._git.resolve(f"{self._parents[-1]}:{path}")
        if blobs:
            self._git.stage(blobs, {path: stored.mode for path, stored in staged.items()})

    def _notebook_to_commit(self, path: str, staged: dict[str, Stored], is_edited: bool) -> str:
        if not is_edited:
            return self._notebooks.restore(path, staged[path].blob)
        content = untrusted.read(self._root, path)
        if content is None:
            raise NotANotebook("it is unreadable, or has grown too large with its outputs")
        return self._notebooks.store_edit(path, content)

    def _reports_as_the_user_has_them(self) -> dict[str, str | None]:
        """Undo the parents' reports, so that none conflict and no score passes to other code."""
        blobs: dict[str, str | None] = {}
        for parent in dict.fromkeys(self._parents):
            for path, record in self._project.git.changes(self._project.base, parent).items():
                if is_within(path, self._generated):
                    blobs[path] = record.split()[2] if path in self._policy.tracked else None
        return blobs | dict.fromkeys([*self._policy.results, scaffold.ARTIFACTS, scaffold.KEPT])

    def _choose_files(self, changed: list[str]) -> list[str]:
        """Return the files to commit, and note why the others are left out."""
        project = self._project
        task = project.task
        inputs = project.inputs
        not_the_nodes = frozenset(
            [*inputs.shared, *inputs.copies, *self._generated, *project.pipeline.outputs]
        )
        chosen = []
        by_products = []
        for path in changed:
            status = untrusted.status(self._root, path)
            if is_within(path, not_the_nodes) or self._is_no_edit(path, exists=bool(status)):
                continue
            was_written = bool(status) or path in self._policy.tracked
            is_too_large = status is not None and status.st_size > task.max_file_mb * 1e6
            is_too_large &= not is_notebook(path)  # its outputs stay behind anyway
            if was_written and path not in task.required_outputs and self._is_by_product(path):
                by_products.append(path)
            elif path.endswith("/"):
                self._left_out.append(f"{path} is a git repository of its own")
            elif is_too_large and not self._protection.is_protected(path):
                self._left_out.append(
                    f"{path} is over {task.max_file_mb:g} MB, and task.artifacts doesn't name it"
                )
            elif status and self._adds_a_secret(path, status.st_mode):
                self._objections.append(f"{path} holds an API key or another secret")
            else:
                chosen.append(path)
        if by_products:
            self._left_out.append(f"what runs write, such as {', '.join(by_products[:3])}")
        if planted := self._planted_attributes(chosen, changed):
            self._objections.append(f"{planted} is protected")
            return []
        return chosen

    def _is_no_edit(self, path: str, exists: bool) -> bool:
        """Return whether git sees a change only because of a cache, or of Arbor's own doing."""
        policy = self._policy
        if path not in policy.tracked and (path in policy.caches or path in policy.artifacts):
            return True
        if policy.is_masked(path) and not exists:
            return True
        replaced = self._project.replaced_files
        return path in replaced and untrusted.read(self._root, path) == replaced[path]

    def _planted_attributes(self, chosen: list[str], changed: list[str]) -> str | None:
        """Return a `.gitattributes` of the node's own, if there is one above the chosen files.

        Git would act on it while it stores them, even if it is ignored.
        """
        folders = {folder for path in chosen for folder in PurePosixPath(path).parents}
        for folder in folders:
            name = str(folder / ".gitattributes")
            is_the_nodes = name in changed or name not in self._policy.tracked
            if is_the_nodes and untrusted.status(self._root, name):
                return name
        return None

    def _is_by_product(self, path: str) -> bool:
        """Return whether trial runs write it. Code and settings are always the node's work."""
        name = PurePosixPath(path).name
        by_products = self._project.inputs.by_products
        if name == "dvc.yaml":  # DVCLive lists its metrics and plots there
            before = self._project.git.content(self._parents[-1], path)
            return declarations.has_same_stages(before, untrusted.read(self._root, path))
        if name == ".gitignore":  # DVC lists its outputs there
            return bool(self._protection.objection(path))
        if path not in self._policy.tracked:
            is_code = path in CODE and not is_notebook(path)  # runs write notebooks too
            return path in _NEVER_WORK or (path in by_products and not is_code)
        return self._project.is_committed_by_product(path)

    def _check_protection(self, commit: str) -> None:
        in_trunk = partial(self._git.content, self._parents[-1])
        in_commit = partial(self._git.content, commit)
        changed = self._git.changed(self._parents[-1], commit)
        edited = [path for path in changed if not is_within(path, self._generated)]
        if only_changes_seeds(self._git, self._parents[-1], commit, edited):
            self._objections.append(ONLY_A_SEED)
        for path in edited:
            if path.endswith("dvc.yaml") and declarations.only_adds(
                in_trunk(path), in_commit(path)
            ):
                continue
            if objection := self._protection.objection(path):
                self._objections.append(objection)
        before = self._protection.key_values(in_trunk)
        after = self._protection.key_values(in_commit)
        self._objections += [f"{key} is protected" for key in after if after[key] != before[key]]

    def _check_artifacts(self) -> None:
        if not self._secrets.values:
            return
        for artifact in find_artifacts(self._project, self._root):
            for name in untrusted.files(self._root, artifact) or []:
                is_small = (self._root / name).stat().st_size <= _LARGEST_SEARCHED
                if is_small and self._adds_a_secret(name, stat.S_IFREG):
                    self._objections.append(f"{name} holds an API key or another secret")

    def _adds_a_secret(self, path: str, mode: int) -> bool:
        """Return whether its name or content holds a secret that the user's own version doesn't."""
        if not self._secrets.values:
            return False
        file = self._root / path
        content = b""
        if stat.S_ISLNK(mode):
            content = os.fsencode(file.readlink())
        elif stat.S_ISREG(mode) and os.access(file, os.R_OK):
            content = file.read_bytes()
        held = self._secrets.found_in(os.fsencode(f"{path}\0") + content)
        if not held:
            return False
        original = self._project.git.content(self._project.base, path) or b""
        return bool(held - self._secrets.found_in(original))
