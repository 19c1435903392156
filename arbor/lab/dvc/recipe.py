"""Writes the shell lines that evaluate a fresh clone of trunk with git and DVC alone.

In them, $REPO is the user's checkout, which they must leave as it is.
"""

from collections import defaultdict
from pathlib import PurePosixPath
from posixpath import dirname
from shlex import quote

from arbor.lab.dvc.clone_inputs import inputs_to_copy
from arbor.lab.dvc.own_environment import is_managed_by_uv, own_environment
from arbor.lab.repo import scaffold
from arbor.lab.repo.host_environments import host_environments
from arbor.lab.repo.paths import folders_of, is_within
from arbor.lab.repo.project import Project

_MOST_NAMED = 6  # inputs of one folder; more are named by a glob


def recipe(project: Project) -> list[str]:
    task = project.task
    lines = []
    if project.policy.submodules:
        lines.append("git submodule update -q --init --recursive")
    if not (task.prepare and task.example):
        lines += _bring_inputs(project)
    lines += own_environment(project)

    # Otherwise DVC would copy the linked data, or fetch it again.
    if patterns := scaffold.pointer_patterns(project.pipeline):
        ignore_file = quote(str(PurePosixPath(project.pipeline.project, ".dvcignore")))
        lines.append(f"printf '\\n%s' {' '.join(map(quote, patterns))} >> {ignore_file}")
    if task.artifacts:
        lines.append(f"dvc cache dir --local {_cache(project)} && dvc checkout -q --allow-missing")

    # Otherwise an editable install would run the user's own checkout.
    if project.python.installed_roots:
        roots = ":".join(map(_in_clone, project.python.installed_roots))
        lines.append(f"export PYTHONPATH={roots}${{PYTHONPATH:+:$PYTHONPATH}}")

    # Without --no-commit, DVC would add to a cache that may be the user's.
    force = "-f " if task.uses_dvc_stages else ""
    return [*lines, f"dvc repro --no-commit {force}{scaffold.DEV_STAGE}"]


def _in_repo(name: str) -> str:
    return f'"$REPO"/{quote(name)}'


def _in_clone(name: str) -> str:
    return '"$PWD"' if name == "." else f'"$PWD"/{quote(name)}'


def _cache(project: Project) -> str:
    cache = project.pipeline.cache
    if project.repo in cache.parents:
        return _in_repo(str(cache.relative_to(project.repo)))
    return quote(str(cache))


def _bring_inputs(project: Project) -> list[str]:
    inputs = project.inputs
    policy = project.policy
    not_linked = list(policy.submodules)
    # The lines are run at home, also those of a study on a host.
    not_linked += [name for name, at_home in host_environments(project.repo).items() if not at_home]
    if is_managed_by_uv(project):
        not_linked += policy.environments
    names = []
    for name in inputs.shared:
        if not policy.is_masked(name, scoring=True) and not is_within(name, not_linked):
            names.append(name)
    # A copy of an environment would still run, and install into, the original.
    data = [name for name in names if not is_within(name, policy.environments)]
    copied = inputs_to_copy(project.repo, data, installs=bool(project.task.setup))
    by_folder = defaultdict(list)
    for name in names:
        by_folder[dirname(name) or "."].append(name)

    lines = []
    cloned_folders = {".", *folders_of(policy.tracked - set(project.reports))}
    if missing := sorted({*by_folder, *inputs.folders} - cloned_folders):
        lines.append(f"mkdir -p {' '.join(map(quote, missing))}")
    for folder, in_folder in by_folder.items():
        copies = [name for name in in_folder if name in copied]
        links = [name for name in in_folder if name not in copied]
        if copies:
            sources = _sources(project, folder, copies, links)
            lines.append(f"cp -RH {' '.join(sources)} {quote(folder)}/")
        if links:
            sources = _sources(project, folder, links, copies)
            lines.append(f"ln -s {' '.join(sources)} {quote(folder)}/")
    lines += [f"cp {_in_repo(name)} {quote(name)}" for name in inputs.sharing.copied]
    return lines


def _sources(project: Project, folder: str, names: list[str], left_out: list[str]) -> list[str]:
    """Return the inputs of one folder, as globs where they are many and nothing else matches."""
    suffixes = tuple(sorted({PurePosixPath(name).suffix for name in names}))
    if len(names) > _MOST_NAMED and all(suffixes):
        others = [*project.policy.tracked, *project.inputs.sharing.written, *left_out]
        neighbours = [name for name in others if (dirname(name) or ".") == folder]
        if not any(name.endswith(suffixes) for name in neighbours):
            return [f"{_in_repo(folder)}/*{quote(suffix)}" for suffix in suffixes]
    return [_in_repo(name) for name in names]
