"""Which of the user's files outside git a command gets, and how each reaches its checkout."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import dirname
from typing import get_args

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.dvc.pipeline import Pipeline
from arbor.lab.repo.git import Git
from arbor.lab.repo.links import links_below
from arbor.lab.repo.paths import Patterns, exactly, folders_of, is_within
from arbor.lab.repo.policy import ARBORS_OWN, SECRET_INPUTS, TOOL_CACHES, Policy
from arbor.tree import Sharing, Split

# What trackers, profilers and builds write wherever they run.
BY_PRODUCTS = [
    *(
        "wandb/",
        "mlruns/",
        "mlartifacts/",
        "mlflow.db*",
        "lightning_logs/",
        "catboost_info/",
        "*.tfevents.*",
    ),
    *(
        ".hydra/",
        "multirun/",
        ".benchmarks/",
        "*.egg-info/",
        "*.log",
        "*.prof",
        "slurm-*.out",
        "nohup.out",
    ),
]
_LOGS = Patterns([*BY_PRODUCTS, "runs/", "log/", "logs/", "*.out", "*.err"])
# Named like the results of the user's own runs. A script that loads such a file if it exists would never train again.
_LEFTOVERS = Patterns(
    [
        *_LOGS.patterns,
        *[
            "out/",
            "output/",
            "outputs/",
            "results/",
            "checkpoints/",
            "dvclive/",
            "build/",
            "dist/",
            "target/",
            "cache/",
        ],
        *[
            "*.ckpt",
            "*.pt",
            "*.pth",
            "*.pkl",
            "*.joblib",
            "*.safetensors",
            "*.keras",
            "*.onnx",
            "*.o",
        ],
        *["!**/data*/**/*.pkl", "!**/data*/**/*.pt"],  # there, these are vocabularies and tensors
        *[
            "models/",
            "model/",
            "model.*",
            "pred*.*",
            "submission*.*",
            "metrics.*",
            "results.*",
            "scores.*",
        ],
    ]
)
_MOST_MOUNTS = 64  # each makes the next one dearer
_MOST_MASKS = 1500  # bubblewrap takes 9,000 arguments
_TRIAL_ENTRIES, _TRIAL_BYTES = 2000, 256_000_000


@dataclass(frozen=True)
class Placement:
    """The inputs that one kind of command may read."""

    mounted: frozenset[str]
    linked: frozenset[str]  # to the user's files
    crowds: list[
        str
    ]  # with mounts: the folders of `linked`, each of which is mounted aside as a whole
    # Without mounts: those of `linked` that lead back to the project's code, as in a workspace, with their targets.
    to_code: dict[str, str] = field(default_factory=dict)

    @property
    def all(self) -> frozenset[str]:
        return self.mounted | self.linked

    @property
    def data(self) -> frozenset[str]:
        """All but the links to the project's code."""
        return self.all - self.to_code.keys()


class Inputs:
    def __init__(
        self, git: Git, config: Config, policy: Policy, pipeline: Pipeline, mounts: bool
    ) -> None:
        self.policy, self._task, self._mounts, self._in_dvc = (
            policy,
            config.task,
            mounts,
            pipeline.data,
        )
        task, repo = config.task, policy.repo
        status = git.paths(
            "status",
            "--porcelain",
            "--ignored=matching",
            "--no-renames",
            "--untracked-files=normal",
        )
        self._ignored, self._untracked = (
            [line[3:] for line in status if line[:2] == mark] for mark in ("!!", "??")
        )
        writable = [(repo / os.path.expanduser(name)).resolve() for name in config.sandbox.writable]  # noqa: PTH111
        self._caches = [f"{path.relative_to(repo)}/" for path in writable if repo in path.parents]
        handed_over = [name for split in get_args(Split) for name in task.outputs(split)]
        self._made = [
            *pipeline.outputs,
            *task.required_outputs,
            *handed_over,
            *self._matches(task.eval.keep),
        ]
        self._mixed = {f"{folder}/" for folder in folders_of(policy.tracked)}
        self._external = pipeline.external
        self._links: dict[str, dict[str, Path]] = {}  # of each input that has been searched
        self.share(Sharing())

    def share(self, sharing: Sharing) -> None:
        """Until it is settled, inputs are private copies as far as that is cheap, so that any write to them shows."""
        policy, task, self.sharing = self.policy, self._task, sharing
        made = [*self._made, *sharing.written]
        self.leftovers: list[str] = []
        self.untracked: list[str] = []
        if task.data is None:
            unwanted = Patterns([*ARBORS_OWN, *TOOL_CACHES, *SECRET_INPUTS, *task.artifacts])
            made += self._matches(task.artifacts)
            known = frozenset(name.rstrip("/") for name in [*made, *policy.environments])
            ignored, self.untracked = (
                [
                    it
                    for it in names
                    if it not in unwanted and not policy.is_masked(it) and not is_within(it, known)
                ]
                for names in (self._ignored, self._untracked)
            )
            self.leftovers = [
                it for it in ignored if it in _LEFTOVERS and not is_within(it, self._in_dvc)
            ]
            left_out = set() if sharing.leftovers else set(self.leftovers)
            chosen = [it for it in ignored if it not in left_out] + (
                self.untracked if sharing.untracked else []
            )
        else:
            chosen = list(self._matches(task.data))
        found = [*chosen, *policy.environments, *policy.held_out(), *self._caches]
        found = list(
            self._outside_git(
                policy.carve((it for it in found if not is_within(it, policy.links)), made)
            )
        )
        whole = frozenset(name.rstrip("/") for name in [*found, *policy.submodules])
        self.shared = sorted(name for name in whole if not is_within(dirname(name), whole))
        # The user's own runs keep changing these, and they are no input, though they may be shared.
        self.logs = {name.rstrip("/") for name in self.leftovers if name in _LOGS}
        self.copies, self._placed = (
            (list(sharing.copied), self.shared) if sharing.settled else self._open()
        )
        # A script may count on a folder that exists for the user.
        folders = {*(dirname(name.rstrip("/")) for name in made), *map(dirname, self.leftovers)}
        self.folders = sorted(
            it for it in folders - {""} if (policy.repo / it).is_dir() and not is_within(it, whole)
        )
        self.by_products = Patterns(
            [*BY_PRODUCTS, *(re.sub(r"\d+", "*", it) for it in exactly(sharing.written))]
        )
        self._placements: dict[tuple[Split, bool, int], Placement] = {}
        self._follow_links()

    def _follow_links(self) -> None:
        """Sort the links among the inputs into those that lead back to the code, and those that lead out."""
        repo, shared = self.policy.repo, frozenset(self.shared)
        self._to_code: dict[str, str] = {}
        leading_out = {}
        for name in self.shared:
            if name not in self._links:
                self._links[name] = links_below(self.policy, name)
            for link, target in self._links[name].items():
                if not target.is_relative_to(repo):
                    leading_out[target] = repo / link
                elif not is_within(inside := target.relative_to(repo).as_posix(), shared):
                    self._to_code[link] = inside
        # The paths through which the inputs reach outside the repository.
        self.outside = [*self._external, *(repo / name for name in self.policy.links)]
        self.outside += [repo / name for name in self.shared if (repo / name).is_symlink()]
        if len(leading_out) <= _MOST_MOUNTS:
            self.outside += leading_out.values()

    def _open(self) -> tuple[list[str], list[str]]:
        """The files and empty folders to copy, and what stays shared. Outer ones are opened first."""
        policy, entries, size = self.policy, _TRIAL_ENTRIES, _TRIAL_BYTES
        closed = [*policy.environments, *policy.submodules, *self._caches, *self._in_dvc]
        waiting, copies, kept = deque(self.shared), [], []
        while waiting:
            path = policy.repo / (name := waiting.popleft())
            if (
                is_within(name, closed)
                or policy.is_masked(name)
                or "node_modules" in name
                or path.is_symlink()
            ):
                kept.append(name)
            elif 0 < len(inside := policy.entries(f"{name}/")) <= entries:
                entries -= len(inside)
                waiting += (entry.rstrip("/") for entry in inside)
            elif path.is_dir() and not inside:
                copies.append(name)
            elif (
                path.is_file()
                and os.access(path, os.R_OK)
                and path.stat().st_size <= size
                and len(copies) < _TRIAL_ENTRIES
            ):
                size -= path.stat().st_size
                copies.append(name)
            else:
                kept.append(name)
        return copies, kept

    def placement(self, split: Split = "dev", scoring: bool = False) -> Placement:
        """By default, an agent's. Masked files may lie inside what is mounted."""
        if (key := (split, scoring, self.policy.looks)) not in self._placements:
            self._placements[key] = self._place(split, scoring)
        return self._placements[key]

    def _place(self, split: Split, scoring: bool) -> Placement:
        policy, masked = self.policy, self.policy.masked(split, scoring)
        names = [name for name in self._placed if not policy.is_masked(name, split, scoring)]
        if not self._mounts or len(masked) > _MOST_MOUNTS:
            names = [name.rstrip("/") for name in policy.carve(names, masked)]
        if not self._mounts:
            placed = frozenset(names)
            to_code = {
                link: target for link, target in self._to_code.items() if is_within(link, placed)
            }
            names = [name.rstrip("/") for name in policy.carve(names, list(to_code))]
            return Placement(frozenset(), frozenset([*names, *to_code]), [], to_code)
        apart = frozenset(name.rstrip("/") for name in [*policy.environments, *self._caches])
        apart |= {name for name in names if name.endswith("node_modules")}
        counts, crowds, left = (
            Counter(dirname(name) for name in names if name not in apart),
            set(),
            len(names),
        )
        for folder, count in counts.most_common():
            if left > _MOST_MOUNTS:
                crowds.add(folder)
                left -= count
        if len(crowds) > _MOST_MOUNTS:
            crowds = {os.path.commonpath(list(crowds)) if "" not in crowds else ""}
        covered = frozenset(crowds)
        linked = frozenset(
            name
            for name in names
            if name not in apart and ("" in crowds or is_within(name, covered))
        )
        outer = sorted(
            it for it in crowds if not it or not ("" in crowds or is_within(dirname(it), covered))
        )
        if outer and sum("" in outer or is_within(name, outer) for name in masked) > _MOST_MASKS:
            raise UsageError(
                f"Over {_MOST_MASKS} hidden files lie loose among many shared ones, in {outer[0] or 'the top folder'}, "
                "which bubblewrap can't mask. Give them a folder of their own, or set sandbox.backend=landlock."
            )
        return Placement(frozenset(names) - linked, linked, outer)

    def withheld(self, crowds: list[str]) -> list[str]:
        """What else lies in those folders, outside git, and is no input."""
        near = [
            it
            for it in [".git", ".arbor", ".dvc", *self._ignored, *self._untracked]
            if "" in crowds or is_within(it, crowds)
        ]
        return [
            it.rstrip("/") for it in self.policy.carve(near, self.shared) if "__pycache__" not in it
        ]

    def _matches(self, globs: list[str]) -> Iterator[str]:
        repo = self.policy.repo
        for glob in globs:
            for path in repo.glob(glob.removeprefix(f"{repo}/").removesuffix("/**").strip("/")):
                yield path.relative_to(repo).as_posix() + "/" * path.is_dir()

    def _outside_git(self, paths: Iterable[str]) -> Iterator[str]:
        """A folder that holds tracked files is replaced by its other entries."""
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) in self._mixed:
                waiting += self.policy.entries(path)
            elif path.rstrip("/") not in self.policy.tracked:
                yield path
