"""Composes a study's settings: selects the layers, merges them, fills them in, and checks them."""

from pathlib import Path
from typing import Any

from arbor.config import keys
from arbor.config.keys import Key
from arbor.config.loading import groups, interpolation, merging, project_files, providers, selection
from arbor.config.loading.files import user_file
from arbor.config.loading.layer import COMMAND_LINE, Layer, union
from arbor.config.loading.validation import validate
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation, Settings
from arbor.errors import UsageError

# The task's lists of paths that files add to, and that only the command line can shorten.
SAFEGUARDS = ("protected", "hidden", "labels", "answers", "required_outputs")
_LESSONS_FROM = ("coordinator", "lessons_from")


def compose(invocation: Invocation) -> Settings:
    """Return the settings that the files and the command line give."""
    slots = selection.for_invocation(invocation)
    data, layers = merging.merge(slots)
    config = _build(data, layers)

    repo = invocation.cwd
    if config.task.example:
        task_name = slots["command_line"].choices.get("task")
        repo = repo / "arbor-work" / (task_name or _example_name(config.task.example, layers))
    project = project_files.project_file(invocation)
    if invocation.config_file:
        # The full path, so that the invocation composes alike from any folder.
        invocation = invocation.model_copy(update={"config_file": project})
    return Settings(
        config,
        repo,
        invocation,
        private_files=_private_files(layers, project, repo),
        notices=[notice for layer in layers for notice in layer.notices],
        presets=_presets(layers),
    )


def rebuild(stored: dict[str, Any], overrides: list[str], cwd: Path) -> Config:
    """Return a study's stored config, with what was typed on top."""
    data, layers = merging.merge(selection.for_stored_study(stored, overrides, cwd))
    return _build(data, layers)


def _build(data: dict[str, Any], layers: list[Layer]) -> Config:
    _check_only_the_user_shares_lessons(layers)
    interpolation.refuse_unclosed(layers)
    _join_safeguards(data, layers)
    templates = interpolation.find_templates(layers)
    if not templates:
        return _finish(data, layers)
    # A reference gets the value that the study will use: 28800 for `8h`, and the ratchet's own
    # defaults. Only the schema knows those, so a draft is made from the values as written.
    as_written = dict(keys.leaves(Config().model_dump())) | dict(keys.leaves(data))
    draft = _finish(interpolation.fill(data, templates, as_written), layers)
    validated = dict(keys.leaves(draft.without_secrets()))
    return _finish(interpolation.fill(data, templates, validated), layers)


def _finish(data: dict[str, Any], layers: list[Layer]) -> Config:
    llm = data.get("llm", {})
    providers.prefix_models(llm, layers)
    providers.drop_foreign_endpoint(llm, layers)
    return validate(data, layers)


def _check_only_the_user_shares_lessons(layers: list[Layer]) -> None:
    """Refuse a repository's file that would open the user's other repositories to its agents."""
    for layer in layers:
        if layer.values.get(_LESSONS_FROM) and layer.file not in (None, user_file()):
            raise UsageError(
                f"{layer.source}: {keys.dotted(_LESSONS_FROM)} is for each user to choose. "
                f"Remove it there, and put it in {user_file()} if you want it."
            )


def _join_safeguards(data: dict[str, Any], layers: list[Layer]) -> None:
    """Let files add to each other's off-limits paths, where Hydra kept only the last list."""
    if not isinstance(data.get("task"), dict):
        return
    for name in SAFEGUARDS:
        key = ("task", name)
        setters = [layer for layer in layers if key in layer.values]
        if len(setters) > 1 and setters[-1].source != COMMAND_LINE:
            data["task"][name] = union(*(layer.values[key] for layer in setters))


def _example_name(example: str, layers: list[Layer]) -> str:
    """Return a folder name for an example that is run without `task=NAME`."""
    for layer in layers:
        if layer.file and selection.EXAMPLE in layer.values:
            return layer.file.stem
    return Path(example).stem


def _private_files(layers: list[Layer], project: Path | None, repo: Path) -> list[str]:
    """Return the repository's config files that may name a held-out command or a secret."""
    files = {project} if project else set()
    for layer in layers:
        if layer.file and any(_is_private(key) for key in layer.values):
            files.add(layer.file)
    return sorted(str(file.relative_to(repo)) for file in files if file.is_relative_to(repo))


def _is_private(key: Key) -> bool:
    return key[0] in ("task", "hooks") or keys.is_secret(key[-1])


def _presets(layers: list[Layer]) -> frozenset[Key]:
    """Return the keys whose value comes from one of Arbor's own files."""
    presets: set[Key] = set()
    for layer in layers:
        if layer.file and groups.is_built_in(layer.file):
            presets.update(layer.values)
        else:
            presets.difference_update(layer.values)
    return frozenset(presets)
