"""Turns a worktree into a commit: which of its changes are the node's work, and which of those break a rule."""

import os
import re
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from arbor.lab.checkouts import untrusted
from arbor.lab.dvc import artifacts, declarations, scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.git import Git
from arbor.lab.repo.inputs import BY_PRODUCTS
from arbor.lab.repo.paths import CODE, Patterns, is_within
from arbor.text import one_line
from arbor.tree import Code

_MARKERS = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_NEVER_WORK = Patterns(
    [*BY_PRODUCTS, "dvc.lock", ".dvc/", f"/{scaffold.FOLDER}/*.json", "node_modules/", ".venv/"]
)
_LARGEST_SEARCHED = 20_000_000


@dataclass(frozen=True)
class Snapshot:
    code: Code
    objections: list[str]  # any of them voids the node
    left_out: list[str]  # files that are not in the commit, and why


def generated(lab: Lab) -> list[str]:
    """What Arbor itself adds to a node's commit."""
    return [*lab.reports, scaffold.ARTIFACTS]


class Committer:
    def __init__(self, lab: Lab, root: Path, git: Git, parents: list[str]) -> None:
        """`git` has a copy of the worktree's index. The last parent is trunk."""
        self._lab, self._root, self._git, self._parents = lab, root, git, parents
        self._generated = frozenset(generated(lab))
        self._left_out: list[str] = []
        self._objections: list[str] = []

    def commit(self, message: str, pointer: Path | None, conflicts: list[str]) -> Snapshot:
        """`pointer` is the file that points to its artifacts."""
        lab, git, root = self._lab, self._git, self._root
        self._remove_pipes()
        listed = git.paths("ls-files", "--modified", "--deleted", "--others", "--exclude-standard")
        unlisted = [*lab.config.task.required_outputs, *lab.policy.tracked_but_masked()]
        listed += [path for path in unlisted if untrusted.is_file(root, path)]
        add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
        if (added := git.attempt(*add, stdin=os.fsencode("\0".join(self._sort_out(listed)))))[0]:
            self._objections.append(f"git can't store its files: {one_line(added[2], 300)}")
        git.stage(
            self._as_the_user_has_them()
            | (git.store({scaffold.ARTIFACTS: pointer}) if pointer else {})
        )
        code = git.commit_index(self._parents, lab.redact(message))
        self._check(code.commit)
        marked = [path for path in conflicts if _MARKERS.search(untrusted.read(root, path) or b"")]
        return Snapshot(
            code,
            [*self._objections, *(f"{it} still has conflict markers" for it in marked)],
            self._left_out,
        )

    def _remove_pipes(self) -> None:
        """Git would wait for ever on one that is named .gitignore."""
        for name, mode in untrusted.walk(self._root, self._lab.inputs.placement().all.__contains__):
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
                (self._root / name).unlink()

    def _as_the_user_has_them(self) -> dict[str, str | None]:
        """The parents' own reports go, so that two nodes' never conflict, and no score passes to other code."""
        lab, blobs = self._lab, dict[str, str | None]()
        for parent in dict.fromkeys(self._parents):
            for path, record in lab.git.changes(lab.base, parent).items():
                if is_within(path, self._generated):
                    blobs[path] = record.split()[2] if path in lab.policy.tracked else None
        return blobs | dict.fromkeys([*lab.policy.results, scaffold.ARTIFACTS, scaffold.KEPT])

    def _sort_out(self, listed: list[str]) -> list[str]:
        """The files to commit."""
        lab, task, changed, made = self._lab, self._lab.config.task, [], []
        not_the_nodes = frozenset(
            [*lab.inputs.shared, *lab.inputs.copies, *self._generated, *lab.pipeline.outputs]
        )
        for path in dict.fromkeys(listed):
            is_new, found = path not in lab.policy.tracked, untrusted.status(self._root, path)
            is_cache = is_new and (path in lab.policy.caches or path in lab.policy.artifacts)
            if (
                is_within(path, not_the_nodes)
                or is_cache
                or (lab.policy.is_masked(path) and not found)
            ):
                continue
            if path in lab.replaced and untrusted.read(self._root, path) == lab.replaced[path]:
                continue
            if (
                (found or not is_new)
                and path not in task.required_outputs
                and self._is_by_product(path)
            ):
                made.append(path)
            elif path.endswith("/"):
                self._left_out.append(f"{path} is a git repository of its own")
            elif (
                found
                and found.st_size > task.max_file_mb * 1e6
                and not lab.protection.is_protected(path)
            ):
                self._left_out.append(
                    f"{path} is over {task.max_file_mb:g} MB, and task.artifacts doesn't name it"
                )
            elif found and self._adds_a_secret(path, found.st_mode):
                self._objections.append(f"{path} holds an API key or another secret")
            else:
                changed.append(path)
        if made:
            self._left_out.append(f"what runs write, such as {', '.join(made[:3])}")
        # Git would act on these while it stores the files, even where one is ignored.
        settings = {
            str(folder / ".gitattributes")
            for path in changed
            for folder in PurePosixPath(path).parents
        }
        own = [name for name in settings if name in listed or name not in lab.policy.tracked]
        if planted := [name for name in own if untrusted.status(self._root, name)]:
            self._objections.append(f"{planted[0]} is protected")
        return [] if planted else changed

    def _is_by_product(self, path: str) -> bool:
        """Whether trial runs write it. Code and settings are the node's work, even where a run rewrites them."""
        lab, name = self._lab, PurePosixPath(path).name
        if name == "dvc.yaml":  # DVCLive lists its metrics and plots there
            return declarations.has_same_stages(
                lab.git.content(self._parents[-1], path), untrusted.read(self._root, path)
            )
        if name == ".gitignore":  # DVC lists its outputs there
            return bool(lab.protection.objection(path))
        if path in lab.policy.tracked:
            is_work = (
                path in CODE
                or path in lab.protection.settings
                or lab.protection.is_named_editable(path)
            )
            return path in lab.inputs.by_products and not is_work
        return path in _NEVER_WORK or (path in lab.inputs.by_products and path not in CODE)

    def _check(self, commit: str) -> None:
        lab, git, trunk = self._lab, self._git, self._parents[-1]
        for path in (
            path for path in git.changed(trunk, commit) if not is_within(path, self._generated)
        ):
            if path.endswith("dvc.yaml") and declarations.only_adds(
                git.content(trunk, path), git.content(commit, path)
            ):
                continue
            self._objections += filter(None, [lab.protection.objection(path)])
        then, now = (
            lab.protection.key_values(partial(git.content, each)) for each in (trunk, commit)
        )
        self._objections += [f"{key} is protected" for key in now if now[key] != then[key]]
        for name in artifacts.files(lab, self._root) if lab.redact.values else []:
            if (self._root / name).stat().st_size <= _LARGEST_SEARCHED and self._adds_a_secret(
                name, stat.S_IFREG
            ):
                self._objections.append(f"{name} holds an API key or another secret")

    def _adds_a_secret(self, path: str, mode: int) -> bool:
        if not (secrets := self._lab.redact).values:
            return False
        file = self._root / path
        content = os.fsencode(file.readlink()) if stat.S_ISLNK(mode) else b""
        content = file.read_bytes() if stat.S_ISREG(mode) and os.access(file, os.R_OK) else content
        held = secrets.found_in(os.fsencode(f"{path}\0") + content)
        return bool(
            held and held - secrets.found_in(self._lab.git.content(self._lab.base, path) or b"")
        )
