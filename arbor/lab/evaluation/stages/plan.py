"""Gathers, in the study's process, all that one evaluation needs to know to spare a stage."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from posixpath import dirname, join

from arbor.lab.dvc.dev_outputs import record_of
from arbor.lab.dvc.objects import Objects
from arbor.lab.evaluation.evaluator import Request
from arbor.lab.evaluation.stages.reach import ParamValues, param_values
from arbor.lab.evaluation.stages.shelf import Shelf, Versions, name_of
from arbor.lab.evaluation.stages.users_lock import LockedStage
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.paths import Patterns, is_within
from arbor.lab.repo.pipeline import StageInputs, lock_of
from arbor.lab.repo.project import Project
from arbor.lab.work_folder import WorkFolder
from arbor.tree import ROOT, Split

SPARED = "spared.json"  # in which a job reports the stages that it did not have to run
_DVCS_FILES = Patterns(["dvc.yaml", "dvc.lock", "*.dvc", ".dvc/", f"/{scaffold.FOLDER}/"])
_FORMAT = 1  # of the results, which later releases find in the repository


@dataclass(frozen=True)
class Upstream:
    """A stage that comes before the one that scores."""

    name: str
    sees: Split  # a stage that dev needs too sees no more than dev, so it serves every split
    key: str = ""  # its results lie under this digest of its definition and surroundings
    shelves: list[Shelf] = field(default_factory=list)  # the last takes new results
    locked: LockedStage | None = None
    masked: frozenset[str] = frozenset()  # what it may not see


@dataclass(frozen=True)
class StagePlan:
    notes: Path  # a folder for what the study has learnt of its stages
    upstream: list[Upstream] = field(default_factory=list)  # in running order
    stages: dict[str, StageInputs] = field(default_factory=dict)  # all of the pipeline's
    listing: Versions = field(default_factory=dict)  # the commit's files, without any results
    edited: list[str] = field(default_factory=list)  # those that are not as the user has them
    users_params: ParamValues = field(default_factory=dict)
    read_only: list[str] = field(default_factory=list)  # a read-only mount notes no reads
    hidden: frozenset[str] = frozenset()  # committed, and at first not in the checkout
    protected: frozenset[str] = frozenset()
    repo: Path = Path()
    is_baseline: bool = False
    keeps_results: bool = True
    # Where dev's outputs are listed for executors, and the cache that gets them.
    outputs_record: Path | None = None
    cache: Objects = field(default_factory=lambda: Objects(Path()))


def plan_stages(project: Project, work: WorkFolder, request: Request) -> StagePlan:
    scorer = project.pipeline.stages.get(request.split)
    if not scorer:
        return StagePlan(work.stages)
    git = project.git
    commit = request.code.commit
    listing = _listing(project, commit)
    users_listing = _listing(project, project.base)
    return StagePlan(
        notes=work.stages,
        upstream=[_upstream(project, work, request, stage) for stage in scorer.upstream],
        stages=project.pipeline.all,
        listing=listing,
        edited=[name for name in listing if listing[name] != users_listing.get(name)],
        users_params=param_values(project.pipeline.all, partial(git.content, project.base)),
        read_only=project.protection.read_only(),
        hidden=frozenset(project.policy.tracked_but_masked()),
        protected=frozenset(project.protection.protected_files).intersection(listing),
        repo=project.repo,
        is_baseline=request.node == ROOT,
        keeps_results=request.stage == "full" and not request.is_throwaway,
        outputs_record=record_of(work, request.code.tree) if request.keeps_outputs else None,
        cache=Objects(project.pipeline.cache),
    )


def _listing(project: Project, commit: str) -> Versions:
    """Return the mode and the hash of each of a commit's files, except those that runs write."""
    written = frozenset([*project.reports, *project.pipeline.outputs])
    listing = {}
    for line in project.git.paths("ls-tree", "-r", commit):
        record, _, name = line.partition("\t")
        if name not in _DVCS_FILES and not is_within(name, written):
            listing[name] = record
    return listing


def _upstream(project: Project, work: WorkFolder, request: Request, stage: str) -> Upstream:
    dev_stage = project.pipeline.stages.get("dev")
    sees: Split = "dev" if dev_stage and stage in dev_stage.upstream else request.split
    shelves = _shelves(project, work, request, stage, sees)
    if not shelves:
        return Upstream(stage, sees)
    return Upstream(
        name=stage,
        sees=sees,
        key=_key(project, work, request, stage),
        shelves=shelves,
        locked=_locked(project, request, stage, sees),
        masked=frozenset(project.policy.masked(sees)),
    )


def _shelves(
    project: Project, work: WorkFolder, request: Request, stage: str, sees: Split
) -> list[Shelf]:
    """Return where the stage's results may lie. It always runs if there is no such place."""
    if project.pipeline.all[stage].always_runs:
        return []
    shared = project.stage_results
    if sees == "dev":
        return [Shelf(shared / "dev", Objects(project.pipeline.cache))]

    # These steps come before the held-out stages, and what they read is not observed.
    if project.task.eval.train or project.task.eval.produce or stage in varying(work.stages):
        return []
    # Held-out outputs stay out of the DVC cache, from which `dvc push` could take them. Only those
    # of the user's own code outlive the study.
    folders = [shared / "held-out"]
    if request.node != ROOT:
        folders.append(work.stages / "held-out")
    return [Shelf(folder, Objects(folder / "objects")) for folder in folders]


def _locked(project: Project, request: Request, stage: str, sees: Split) -> LockedStage | None:
    task = project.task
    # If the user has named nothing to hide, that is found by watching the held-out stages run.
    must_be_watched = sees != "dev" and not (task.hidden or task.labels)
    if request.node != ROOT or must_be_watched:
        return None
    return LockedStage.find(project, stage, sees)


def _key(project: Project, work: WorkFolder, request: Request, stage: str) -> str:
    """Return the digest of all that the stage depends on, whatever it reads."""
    task = project.task
    commit = request.code.commit
    lock_file, name = lock_of(stage)
    file = join(dirname(lock_file), "dvc.yaml")
    dvc_yaml = params.load(file, project.git.content(commit, file))
    declared = project.pipeline.all[stage]
    parts = {
        "format": _FORMAT,
        "stage": stage,
        "definition": repr(_definition(dvc_yaml, name.partition("@")[0])),
        "inputs": request.inputs,
        "artifacts": project.git.resolve(f"{commit}:{scaffold.ARTIFACTS}"),
        "settings": [task.setup, task.vars, task.hidden, task.labels, task.answers],
        # Nothing here can tell whether a URL still has what it had in an earlier study.
        "study": str(work.path) if declared.has_remote_deps else None,
    }
    return name_of(parts)


def _definition(dvc_yaml: object, name: str) -> object:
    match dvc_yaml:
        case {"stages": dict(stages), **others}:
            return stages.get(name), others.get("vars")
    return dvc_yaml


def varying(notes: Path) -> list[str]:
    """Return the held-out stages that gave other outputs when they ran again."""
    return _noted(notes / "varying")


def unseeded(notes: Path) -> list[str]:
    """Return dev's stages that repeats reuse, if none of them reads the seed."""
    if _noted(notes / "seeded"):
        return []
    return _noted(notes / "unseeded")


def note(folder: Path, stage: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / name_of(stage)
    if not file.exists():
        file.write_text(stage, encoding="utf-8")


def _noted(folder: Path) -> list[str]:
    names = [file.read_text(encoding="utf-8") for file in folder.glob("[!.]*")]
    return sorted(filter(None, names))  # a note that another job has only begun is empty
