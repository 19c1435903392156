"""What is checked and prepared before a project is measured, in a study or on a testbed."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from arbor.config import Settings
from arbor.config.subfolder import relative_to_repository
from arbor.errors import UsageError
from arbor.lab import hooks
from arbor.lab.repo import preflight
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.choice import choose_sandbox
from arbor.lab.work_folder import repository_lock
from arbor.tree import Split
from arbor.tree.session import BENCH


def locate(settings: Settings) -> tuple[Settings, str]:
    """Return the settings as seen from the repository's top, and the commit to start from."""
    preflight.install_example(settings.config.task, settings.repo)
    settings = relative_to_repository(settings)
    config = settings.config
    base = settings.base or preflight.check_repository(settings.repo, config)
    if not (config.task.eval.dev or config.task.eval.manual):
        raise UsageError(
            'No evaluation is set. Set one up with `arbor "your goal"`, '
            "or without a model with `arbor init` or `arbor bench`. `arbor tasks` lists examples."
        )
    choose_sandbox(config)  # so that a refusal comes before task.prepare has run

    config_file = settings.invocation.config_file if settings.invocation else None
    if config_file and settings.repo not in config_file.parents:
        settings = replace(settings, private_files=[*settings.private_files, str(config_file)])
    return settings, base


async def prepare_inputs(settings: Settings, home: Path) -> list[str]:
    """Run the user's scripts that make the data, and return what they printed."""
    config = settings.config
    folder = settings.repo / config.task.folder
    hook_commands = {}
    for name, script in config.hooks.model_dump().items():
        if script:  # a later hook that is missing is refused now, too
            hook_commands[name] = hooks.command_for(script, folder)
    steps = {
        "on_workspace_setup": hook_commands.get("on_workspace_setup"),
        "task.prepare": config.task.prepare,
    }
    printed = []
    with repository_lock(settings.repo, "prepare"):
        for name, command in steps.items():
            if command:
                printed.append(
                    await hooks.run_trusted(name, command, config, settings.repo, home, {})
                )
    return [text for text in printed if text]


def check_outputs(project: Project) -> None:
    """Refuse an output that would put the candidate's file in the place of the scorer's."""
    protection = project.protection
    scorers_files = [
        *protection.protected_files,
        *protection.dvc_files,
        *protection.scripts,
        *project.policy.masked(),
    ]
    for split in get_args(Split):
        for name in project.task.outputs(split):
            if any(is_within(path, [name]) or is_within(name, [path]) for path in scorers_files):
                raise UsageError(
                    f"task.eval.outputs: {name} covers protected or held-out files. "
                    "Name only what is made."
                )


def check_held_out_exists(project: Project) -> None:
    """Refuse a misspelt path, which would leave the real file open to every agent."""
    task = project.task
    if task.example:
        return
    entries = {"hidden": task.hidden, "labels": task.labels, "answers": task.answers}
    for key, names in entries.items():
        for name in names:
            if project.policy.matches_anything(name) or is_within(name, project.pipeline.outputs):
                continue
            cure = "Mend it."
            if f"{BENCH}/" in name:
                cure = f"The benchmark's data is not in git: {BENCH}/README.md says how to make it."
            problem = f"matches no file, so it would hide nothing. {cure}"
            raise UsageError(
                f"task.{key}: {name} {problem}", public=f"An entry of task.{key} {problem}"
            )
