"""Reads a repository's own DVC set-up. Every path is from the top of the repository."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from arbor.config import DvcStage, Task
from arbor.errors import UsageError
from arbor.lab.repo.paths import is_within
from arbor.text import did_you_mean
from arbor.tree import Split

_MAX_FILES_LISTED = 8
_TEMPLATE = re.compile(r"\$\{\s*([\w.-]+)")


@dataclass(frozen=True)
class UserStage:
    """A stage of the user's that `task.eval` names."""

    name: str
    upstream: list[str]  # the stages that it needs, in running order
    commands: list[str]
    metrics: str
    metrics_in_git: bool
    project: str = ""  # the DVC project's folder, where that isn't the top


@dataclass(frozen=True)
class LockedHash:
    """What the lock file says of one dependency or output."""

    algorithm: str
    value: str
    is_executable: bool = False


@dataclass(frozen=True)
class StageInputs:
    """What a stage says that it depends on, and that it makes."""

    command: str
    deps: list[str]
    params: dict[str, list[str]]  # each file's keys; "" stands for all
    outs: list[str] = field(default_factory=list)
    persistent: list[str] = field(default_factory=list)  # outputs that DVC leaves before a run
    always_runs: bool = False
    has_remote_deps: bool = False
    # Each of its deps and outs, if the lock file has them all, with the same command and params.
    locked: dict[str, LockedHash] = field(default_factory=dict)


@dataclass(frozen=True)
class Pipeline:
    """The user's DVC project: its settings, its data, and the stages that the task runs."""

    cache: Path  # the user's own: only what dev may see goes there
    project: str = ""  # its folder, where that isn't the top
    # The cache and the local remotes, which hold every data file.
    stores: list[Path] = field(default_factory=list)
    # DVC's settings for Hydra, where it composes params.yaml.
    hydra: dict[str, Any] = field(default_factory=dict)
    owned: list[str] = field(default_factory=list)  # every output, whoever makes it
    data: list[str] = field(default_factory=list)  # those that no command makes
    # The .dvc files of the data that the user has pulled.
    pointers: list[str] = field(default_factory=list)

    # The rest is filled in only if `task.eval` names a stage.
    stages: dict[Split, UserStage] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)  # what those stages write
    cached: list[str] = field(default_factory=list)  # what dev's stages write for the cache
    uncached: list[str] = field(default_factory=list)  # what they write for git
    # The top-level metrics and plots that are no stage's output.
    reports: list[str] = field(default_factory=list)
    external: list[Path] = field(default_factory=list)  # dependencies outside the repository
    all: dict[str, StageInputs] = field(default_factory=dict)  # every stage, by its address


def lock_of(stage: str) -> tuple[str, str]:
    """Return a stage's lock file, and its name in there."""
    folder, _, name = stage.partition("dvc.yaml:")
    if not name:
        return "dvc.lock", stage
    return f"{folder}dvc.lock", name


def address_in(project: str, stage: str) -> str:
    """Return a stage's address as DVC takes it when it runs in the folder `project`."""
    lock, name = lock_of(stage)
    folder = posixpath.relpath(f"/{posixpath.dirname(lock)}", f"/{project}")
    return name if folder == "." else f"{folder}/dvc.yaml:{name}"


def read_pipeline(repo: Path, base: str, task: Task) -> Pipeline:
    """Read DVC's settings from the checkout, and its data and stages from the commit `base`."""
    project = _find_project(repo, task)
    dvc_folder = repo / project / ".dvc"
    if not (dvc_folder / "config").exists() and not task.uses_dvc_stages:
        return Pipeline(dvc_folder / "cache")

    with _dvc_at(repo, base, project) as dvc:
        pipeline = _with_data(_read_settings(dvc_folder, project), dvc, repo)
        if task.uses_dvc_stages:
            pipeline = _with_stages(pipeline, dvc, task)
    return pipeline


def metrics_by_stage(repo: Path, folder: Path) -> dict[str, list[str]]:
    """Return the metrics files of each committed stage in or below a folder of the repository.

    A stage is given by its address from that folder.
    """
    start = "/".join(folder.relative_to(repo).parts)
    found = {}
    with _dvc_at(repo, "HEAD", _project_around(repo, f"{start}/dvc.yaml".lstrip("/"))) as dvc:
        top_level = _top_level_files(dvc, "metrics")
        all_outputs = [_path(out) for out in dvc.index.outs]
        stages = [stage for stage in dvc.index.stages if stage.cmd]
        for stage in stages:
            # A file that is no stage's output can only be put down to a last stage.
            is_last = not any(dvc.index.graph.predecessors(stage))
            files = _metrics_files([stage], top_level, all_outputs if is_last else top_level)
            address = address_in(start, _address(stage))
            if files and not address.startswith("../"):
                found[address] = files
    return found


@contextmanager
def _dvc_at(repo: Path, commit: str, project: str) -> Iterator[Any]:
    """Lend DVC's view of a commit."""
    from dvc.exceptions import DvcException
    from dvc.fs import GitFileSystem
    from dvc.repo import Repo
    from dvc.scm import SCM

    try:
        scm = SCM(str(repo))
        files = GitFileSystem(scm=scm, rev=commit)
        with closing(scm), Repo(f"/{project}", fs=files, scm=scm, uninitialized=True) as dvc:
            yield dvc
    except DvcException as error:
        raise UsageError(f"DVC can't read this repository: {error}") from None


def _find_project(repo: Path, task: Task) -> str:
    """Return the folder of the DVC project that has dev's stage. The top is the empty path."""
    if not isinstance(task.eval.dev, DvcStage):
        return ""
    lock, _ = lock_of(task.eval.dev.stage)
    return _project_around(repo, lock)


def _project_around(repo: Path, file: str) -> str:
    for folder in PurePosixPath(file).parents:
        if (repo / folder / ".dvc/config").exists():
            return "/".join(folder.parts)
    return ""


def _read_settings(dvc_folder: Path, project: str) -> Pipeline:
    from dvc.config import Config

    config = Config(str(dvc_folder))
    cache = Path(config["cache"].get("dir") or dvc_folder / "cache")
    urls = [remote.get("url", "") for remote in config["remote"].values()]
    local_remotes = [Path(url) for url in urls if url.startswith("/")]
    hydra = dict(config["hydra"]) if config["hydra"].get("enabled") else {}
    return Pipeline(cache, project, stores=[cache, *local_remotes], hydra=hydra)


def _with_data(pipeline: Pipeline, dvc: Any, repo: Path) -> Pipeline:
    outs = list(dvc.index.outs)
    pointers = set()
    for out in outs:
        is_pulled_data = not out.stage.cmd and (repo / _path(out)).exists()
        if is_pulled_data:
            pointers.add(_file_of(out.stage))
    return replace(
        pipeline,
        owned=[_path(out) for out in outs],
        data=[_path(out) for out in outs if not _is_run(out.stage)],
        pointers=sorted(pointers),
    )


def _with_stages(pipeline: Pipeline, dvc: Any, task: Task) -> Pipeline:
    from dvc.repo.reproduce import get_active_graph, plan_repro

    by_address = {_address(stage): stage for stage in dvc.index.stages if stage.cmd}
    metrics = _top_level_files(dvc, "metrics")
    plots = _top_level_files(dvc, "plots")

    stages = {}
    steps = []
    dev_outs = []
    for split in get_args(Split):
        wanted = task.eval.command(split)
        if not isinstance(wanted, DvcStage):
            continue
        named = _find_stages(wanted.stage, by_address, split)
        graph = get_active_graph(dvc.index.graph)
        plan = [step for step in plan_repro(graph, named) if _is_run(step)]
        metrics_file = _metrics_file(wanted, named, metrics, pipeline.owned)
        stages[split] = _describe(named, plan, metrics_file, pipeline.project)
        steps += plan
        if split == "dev":
            dev_outs = _outs(plan)

    metrics_files = [stage.metrics for stage in stages.values()]
    dependencies = [dep.def_path for step in steps for dep in step.deps]
    return replace(
        pipeline,
        stages=stages,
        outputs=sorted({*_output_paths(steps), *metrics_files}),
        cached=[_path(out) for out in dev_outs if out.use_cache],
        uncached=[_path(out) for out in dev_outs if not out.use_cache],
        reports=[path for path in [*metrics, *plots] if not is_within(path, pipeline.owned)],
        external=[Path(path) for path in dependencies if path.startswith("/")],
        all={address: _declared(stage) for address, stage in by_address.items()},
    )


def _find_stages(name: str, by_address: dict[str, Any], split: Split) -> list[Any]:
    """Return the stage of this name, or all those of a `foreach` or `matrix` of this name."""
    wanted_address = address_in("", name.removeprefix("./"))
    stages = []
    for address, stage in by_address.items():
        group_address = address.partition("@")[0]
        if wanted_address in (address, group_address):
            stages.append(stage)
    if not stages:
        raise UsageError(
            f"task.eval.{split}: dvc.yaml has no stage {name}. {did_you_mean(name, by_address)}",
            public=f"task.eval.{split} names no stage of dvc.yaml.",
        )
    return stages


def _metrics_file(
    wanted: DvcStage, named: list[Any], top_level: list[str], all_outputs: list[str]
) -> str:
    """Return the file with the score of the named stages. `top_level` are dvc.yaml's metrics."""
    if wanted.metrics:
        return posixpath.normpath(wanted.metrics)
    files = _metrics_files(named, top_level, all_outputs)
    if len(files) == 1:
        return files[0]

    problem = f"Stage {wanted.stage} declares {len(files)} metrics files"
    if files:
        problem += ": " + ", ".join(files[:_MAX_FILES_LISTED])
    raise UsageError(
        f"{problem}. Name the one with the score: {{stage: {wanted.stage}, metrics: FILE}}."
    )


def _metrics_files(stages: list[Any], top_level: list[str], of_others: list[str]) -> list[str]:
    """Return the stages' metrics files. Those in `of_others` are known to be no file of theirs."""
    files = [_path(out) for out in _outs(stages) if out.metric]
    if not files:
        files = [path for path in top_level if is_within(path, _output_paths(stages))]
    if not files:
        files = [path for path in top_level if not is_within(path, of_others)]
    return files


def _describe(named: list[Any], plan: list[Any], metrics_file: str, project: str) -> UserStage:
    """Describe the one of the named stages that writes the score. `plan` is all that must run."""
    writers = [stage for stage in named if is_within(metrics_file, _output_paths([stage]))]
    scorer = writers[0] if writers else named[-1]
    cached = [_path(out) for out in _outs(plan) if out.use_cache]
    folder = shlex.quote("/" + str(scorer.wdir).strip("/"))
    commands = scorer.cmd if isinstance(scorer.cmd, list) else scorer.cmd.splitlines()
    return UserStage(
        name=_address(scorer),
        upstream=[_address(step) for step in plan if step is not scorer],
        commands=[f"cd {folder}; {command}" for command in commands],
        metrics=metrics_file,
        metrics_in_git=not is_within(metrics_file, cached),
        project=project,
    )


def _top_level_files(dvc: Any, section: str) -> list[str]:
    """Return the files that every dvc.yaml lists in its section `metrics` or `plots`."""
    from dvc.dvcfile import ProjectFile

    paths = []
    for dvc_yaml in sorted({stage.path for stage in dvc.index.stages if stage.cmd}):
        file = ProjectFile(dvc, dvc_yaml)
        folder = posixpath.dirname(file.path)
        for entry in getattr(file, section):
            for name in _files_of_entry(entry):
                paths.append(posixpath.normpath(f"{folder}/{name}").lstrip("/"))
    return paths


def _files_of_entry(entry: Any) -> Iterator[str]:
    """Yield the files of a metric or a plot. A plot is named by its file, unless `y` names some."""
    if not isinstance(entry, dict):
        yield entry
        return
    for name, plot in entry.items():
        y_axis = (plot or {}).get("y")
        if isinstance(y_axis, dict):
            yield from y_axis
        else:
            yield name


def _declared(stage: Any) -> StageInputs:
    keys = {_path(dep): list(dep.params) or [""] for dep in stage.params}
    for file, used_keys in _keys_in_templates(stage).items():
        keys.setdefault(file, []).extend(used_keys)
    deps = [dep for dep in stage.deps if dep not in stage.params]
    local_deps = [dep for dep in deps if "://" not in dep.def_path]
    has_remote_deps = len(local_deps) < len(deps)
    return StageInputs(
        command=str(stage.cmd),
        deps=[_place(dep) for dep in local_deps],
        params=keys,
        outs=_output_paths([stage]),
        persistent=[_path(out) for out in stage.outs if out.persist],
        always_runs=stage.always_changed or stage.is_callback,
        has_remote_deps=has_remote_deps,
        locked={} if has_remote_deps else _locked(stage, [*deps, *stage.outs]),
    )


def _keys_in_templates(stage: Any) -> dict[str, list[str]]:
    """Return the keys that a stage uses in ${...}, by their file.

    DVC names only the leaves that exist, and ${train} would take a new key of that section too.
    """
    definition = stage.dvcfile.contents["stages"][stage.name.partition("@")[0]]
    sections = [name.rstrip(".") for name in _TEMPLATE.findall(str(definition))]
    if not sections:
        return {}
    default_file = posixpath.join(posixpath.dirname(_file_of(stage)), "params.yaml")
    keys = {default_file: sections}
    for file, used_keys in stage.tracked_vars.items():
        keys[str(file).lstrip("/")] = [*sections, *used_keys]
    return keys


def _locked(stage: Any, files: list[Any]) -> dict[str, LockedHash]:
    has_hashes = all(str(file.hash_info.name).startswith("md5") for file in files)
    if not has_hashes or not stage.outs or stage.cmd_changed:
        return {}
    if any(out.def_path.startswith("/") for out in stage.outs):
        return {}
    if any(dep.status() for dep in stage.params):
        return {}
    return {
        _place(file): LockedHash(file.hash_name, file.hash_info.value, bool(file.meta.isexec))
        for file in files
    }


def _place(out_or_dep: Any) -> str:
    """Return a path from the repository's top, or the absolute one that the stage gives."""
    if out_or_dep.def_path.startswith("/"):
        return str(out_or_dep.def_path)
    return _path(out_or_dep)


def _address(stage: Any) -> str:
    """Return a stage's address from the repository's top. DVC's own is from the working folder."""
    file = _file_of(stage)
    return str(stage.name) if file == "dvc.yaml" else f"{file}:{stage.name}"


def _is_run(stage: Any) -> bool:
    """Return whether Arbor runs a stage. Reproducing a data source would copy it into the cache."""
    return bool(stage.cmd) and not stage.frozen


def _file_of(stage: Any) -> str:
    return str(stage.path).lstrip("/")


def _path(out_or_dep: Any) -> str:
    return str(out_or_dep.fs_path).lstrip("/")


def _outs(stages: Iterable[Any]) -> list[Any]:
    return [out for stage in stages for out in stage.outs]


def _output_paths(stages: Iterable[Any]) -> list[str]:
    return [_path(out) for out in _outs(stages)]
