"""What Arbor needs to know of a repository's own DVC set-up."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor.config import DvcStage, Task
from arbor.errors import UsageError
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


@dataclass(frozen=True)
class Declared:
    """What any stage says that it depends on."""

    command: str
    deps: list[str]
    params: dict[str, list[str]]  # each file's keys; "" stands for all


@dataclass(frozen=True)
class Pipeline:
    cache: Path  # the user's own: only artifacts go there
    stores: list[Path] = field(default_factory=list)  # the cache and the local remotes, which hold every data file
    stages: dict[Split, OwnStage] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)  # what those stages write
    all: dict[str, Declared] = field(default_factory=dict)


def read_pipeline(repo: Path, base: str, task: Task) -> Pipeline:
    cache = repo / ".dvc" / "cache"
    if not (repo / ".dvc" / "config").exists() and not task.uses_dvc_stages:
        return Pipeline(cache)
    from dvc.config import Config
    from dvc.exceptions import DvcException

    try:
        config = Config(str(repo / ".dvc"))
        cache = Path(config["cache"].get("dir") or cache)
        urls = [remote.get("url", "") for remote in config["remote"].values()]
        stores = [cache, *(Path(url) for url in urls if url.startswith("/"))]
        return Pipeline(cache, stores, *_own_stages(repo, base, task))
    except DvcException as error:
        raise UsageError(f"DVC can't read this repository: {error}") from None


def _own_stages(repo: Path, base: str, task: Task) -> tuple[dict[Split, OwnStage], list[str], dict[str, Declared]]:
    if not task.uses_dvc_stages:
        return {}, [], {}
    from dvc.repo import Repo
    from dvc.repo.reproduce import get_active_graph, plan_repro

    stages: dict[Split, OwnStage] = {}
    outputs: set[str] = set()
    with Repo(str(repo), rev=base, uninitialized=True) as dvc:
        known = {_address(stage): stage for stage in dvc.index.stages if stage.cmd}
        for split in ("dev", "test", "final"):
            if not isinstance(wanted := task.eval.command(split), DvcStage):
                continue
            if wanted.stage not in known:
                raise UsageError(
                    f"task.eval.{split}: dvc.yaml has no stage {wanted.stage}. {did_you_mean(wanted.stage, known)}",
                    public=f"task.eval.{split} names no stage of dvc.yaml.",
                )
            last = known[wanted.stage]
            steps = [step for step in plan_repro(get_active_graph(dvc.index.graph), [last]) if _runs(step)]
            outputs |= {_path(out) for step in steps for out in step.outs}
            stages[split] = _describe(wanted, last, [_address(step) for step in steps if step is not last])
        return stages, sorted(outputs), {name: _declared(stage) for name, stage in known.items()}


def _declared(stage: Any) -> Declared:
    keys = {_path(dep): list(dep.params) or [""] for dep in stage.params}
    for file, used in stage.tracked_vars.items():  # in ${...}
        keys.setdefault(str(file).lstrip("/"), []).extend(used)
    return Declared(str(stage.cmd), [_path(dep) for dep in stage.deps if dep not in stage.params], keys)


def _address(stage: Any) -> str:
    """As from the top of the repository. DVC's own is relative to the working folder."""
    file = str(stage.path).lstrip("/")
    return str(stage.name) if file == "dvc.yaml" else f"{file}:{stage.name}"


def _runs(stage: Any) -> bool:
    """Reproducing a data source would copy the data into the cache."""
    return bool(stage.cmd) and not stage.frozen


def _path(out: Any) -> str:
    return str(out.fs_path).lstrip("/")


def _describe(wanted: DvcStage, stage: Any, upstream: list[str]) -> OwnStage:
    found = [wanted.metrics] if wanted.metrics else [_path(out) for out in stage.outs if out.metric]
    if len(found) != 1:
        raise UsageError(
            f"Stage {wanted.stage} declares {len(found)} metrics files. "
            f"Name the one with the score: {{stage: {wanted.stage}, metrics: FILE}}."
        )
    cached = any(out.use_cache for out in stage.outs if _path(out) == found[0])
    commands = stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()
    return OwnStage(wanted.stage, upstream, commands, found[0], metrics_in_git=not cached)
