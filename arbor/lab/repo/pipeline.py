"""What Arbor needs to know of a repository's own DVC set-up. Every path is from the top of the repository."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from arbor.config import DvcStage, Task
from arbor.errors import UsageError
from arbor.lab.repo.paths import is_within
from arbor.text import did_you_mean
from arbor.tree import Split


@dataclass(frozen=True)
class OwnStage:
    """A stage that `task.eval` names."""

    name: str
    upstream: list[str]  # the stages that it needs, in running order
    commands: list[str]
    metrics: str
    metrics_in_git: bool
    project: str = ""  # the DVC project's folder, where that isn't the top


@dataclass(frozen=True)
class Declared:
    """What any stage says that it depends on."""

    command: str
    deps: list[str]
    params: dict[str, list[str]]  # each file's keys; "" stands for all


@dataclass(frozen=True)
class Pipeline:
    cache: Path  # the user's own: only what dev may see goes there
    project: str = ""
    stores: list[Path] = field(
        default_factory=list
    )  # the cache and the local remotes, which hold every data file
    hydra: dict[str, Any] = field(
        default_factory=dict
    )  # DVC's settings, where it composes params.yaml
    owned: list[str] = field(default_factory=list)  # every output, whoever makes it
    data: list[str] = field(default_factory=list)  # those that no command makes
    stages: dict[Split, OwnStage] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)  # what those stages write
    cached: list[str] = field(default_factory=list)  # what dev's stages write for the cache
    uncached: list[str] = field(default_factory=list)  # and for git
    reports: list[str] = field(
        default_factory=list
    )  # the top-level metrics and plots that are no stage's output
    external: list[Path] = field(default_factory=list)  # dependencies outside the repository
    all: dict[str, Declared] = field(default_factory=dict)
    pointers: list[str] = field(
        default_factory=list
    )  # the .dvc files of the data that the user has pulled


def lock_of(stage: str) -> tuple[str, str]:
    """A stage's lock file, and its name in there."""
    file, _, name = stage.partition("dvc.yaml:")
    return (f"{file}dvc.lock", name) if name else ("dvc.lock", stage)


def address_in(project: str, stage: str) -> str:
    """As DVC takes it in that folder."""
    lock, name = lock_of(stage)
    folder = posixpath.relpath(f"/{posixpath.dirname(lock)}", f"/{project}")
    return name if folder == "." else f"{folder}/dvc.yaml:{name}"


def read_pipeline(repo: Path, base: str, task: Task) -> Pipeline:
    dev = task.eval.dev
    start = posixpath.dirname(lock_of(dev.stage)[0]) if isinstance(dev, DvcStage) else ""
    folders = [PurePosixPath(start), *PurePosixPath(start).parents]
    project = next(
        ("/".join(it.parts) for it in folders if (repo / it / ".dvc/config").exists()), ""
    )
    settings = repo / project / ".dvc"
    if not (settings / "config").exists() and not task.uses_dvc_stages:
        return Pipeline(settings / "cache")
    from dvc.config import Config
    from dvc.exceptions import DvcException
    from dvc.fs import GitFileSystem
    from dvc.repo import Repo
    from dvc.scm import SCM

    try:
        config = Config(str(settings))
        cache = Path(config["cache"].get("dir") or settings / "cache")
        urls = [remote.get("url", "") for remote in config["remote"].values()]
        stores = [cache, *(Path(url) for url in urls if url.startswith("/"))]
        hydra = dict(config["hydra"]) if config["hydra"].get("enabled") else {}
        files = GitFileSystem(scm=(scm := SCM(str(repo))), rev=base)
        with closing(scm), Repo(f"/{project}", fs=files, scm=scm, uninitialized=True) as dvc:
            outs = list(dvc.index.outs)
            data = [_path(out) for out in outs if not _runs(out.stage)]
            pulled = {
                str(out.stage.path)
                for out in outs
                if not out.stage.cmd and (repo / _path(out)).exists()
            }
            pointers = sorted(path.lstrip("/") for path in pulled)
            pipeline = Pipeline(
                cache, project, stores, hydra, [_path(out) for out in outs], data, pointers=pointers
            )
            return _with_stages(pipeline, dvc, task) if task.uses_dvc_stages else pipeline
    except DvcException as error:
        raise UsageError(f"DVC can't read this repository: {error}") from None


def _with_stages(pipeline: Pipeline, dvc: Any, task: Task) -> Pipeline:
    from dvc.repo.reproduce import get_active_graph, plan_repro

    known = {_address(stage): stage for stage in dvc.index.stages if stage.cmd}
    metrics, plots = _top_level(dvc, "metrics"), _top_level(dvc, "plots")
    stages, plans = {}, {}
    for split in get_args(Split):
        if not isinstance(wanted := task.eval.command(split), DvcStage):
            continue
        name = address_in("", wanted.stage.removeprefix("./"))
        if not (
            named := [
                stage
                for address, stage in known.items()
                if name in (address, address.partition("@")[0])
            ]
        ):
            raise UsageError(
                f"task.eval.{split}: dvc.yaml has no stage {wanted.stage}. {did_you_mean(wanted.stage, known)}",
                public=f"task.eval.{split} names no stage of dvc.yaml.",
            )
        plans[split] = [
            step for step in plan_repro(get_active_graph(dvc.index.graph), named) if _runs(step)
        ]
        stages[split] = _describe(wanted, named, plans[split], metrics, pipeline)
    steps, devs = [step for plan in plans.values() for step in plan], plans.get("dev", [])
    return replace(
        pipeline,
        stages=stages,
        outputs=sorted({*_outs(steps), *(stage.metrics for stage in stages.values())}),
        cached=[_path(out) for step in devs for out in step.outs if out.use_cache],
        uncached=[_path(out) for step in devs for out in step.outs if not out.use_cache],
        reports=[path for path in [*metrics, *plots] if not is_within(path, pipeline.owned)],
        external=[
            Path(dep.def_path)
            for step in steps
            for dep in step.deps
            if dep.def_path.startswith("/")
        ],
        all={name: _declared(stage) for name, stage in known.items()},
    )


def _top_level(dvc: Any, section: str) -> list[str]:
    """The files that each dvc.yaml lists there."""
    from dvc.dvcfile import ProjectFile

    files = [
        ProjectFile(dvc, path)
        for path in sorted({stage.path for stage in dvc.index.stages if stage.cmd})
    ]
    named = [
        (posixpath.dirname(file.path), name)
        for file in files
        for name in _files(getattr(file, section))
    ]
    return [posixpath.normpath(f"{folder}/{name}").lstrip("/") for folder, name in named]


def _files(entries: Iterable[Any]) -> Iterator[str]:
    """A plot is named by its file, or else its `y` names the files."""
    for entry in entries:
        for name, plot in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            yield from y if isinstance(y := (plot or {}).get("y"), dict) else [name]


def _declared(stage: Any) -> Declared:
    keys = {_path(dep): list(dep.params) or [""] for dep in stage.params}
    for file, used in stage.tracked_vars.items():  # in ${...}
        keys.setdefault(str(file).lstrip("/"), []).extend(used)
    return Declared(
        str(stage.cmd), [_path(dep) for dep in stage.deps if dep not in stage.params], keys
    )


def _address(stage: Any) -> str:
    """As from the top of the repository. DVC's own is relative to the working folder."""
    file = str(stage.path).lstrip("/")
    return str(stage.name) if file == "dvc.yaml" else f"{file}:{stage.name}"


def _runs(stage: Any) -> bool:
    """Reproducing a data source would copy the data into the cache."""
    return bool(stage.cmd) and not stage.frozen


def _path(out: Any) -> str:
    return str(out.fs_path).lstrip("/")


def _outs(stages: Iterable[Any]) -> list[str]:
    return [_path(out) for stage in stages for out in stage.outs]


def _describe(
    wanted: DvcStage, named: list[Any], plan: list[Any], listed: list[str], pipeline: Pipeline
) -> OwnStage:
    """`named` is one stage, or those of a `foreach` or `matrix`. `listed` are the top-level metrics."""
    choices = [
        [posixpath.normpath(wanted.metrics)] if wanted.metrics else [],
        [_path(out) for stage in named for out in stage.outs if out.metric],
        [path for path in listed if is_within(path, _outs(named))],
        [path for path in listed if not is_within(path, pipeline.owned)],
    ]
    if len(found := next(filter(None, choices), [])) != 1:
        raise UsageError(
            f"Stage {wanted.stage} declares {len(found)} metrics files{': ' if found else ''}{', '.join(found[:8])}. "
            f"Name the one with the score: {{stage: {wanted.stage}, metrics: FILE}}."
        )
    last = next((stage for stage in named if is_within(found[0], _outs([stage]))), named[-1])
    is_cached = any(
        out.use_cache and is_within(found[0], [_path(out)]) for step in plan for out in step.outs
    )
    folder = str(last.wdir).strip("/")
    commands = last.cmd if isinstance(last.cmd, list) else last.cmd.splitlines()
    commands = [f"cd {shlex.quote(f'/{folder}')}; {command}" for command in commands]
    upstream = [_address(step) for step in plan if step is not last]
    return OwnStage(_address(last), upstream, commands, found[0], not is_cached, pipeline.project)
