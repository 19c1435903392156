"""Gathers the layers of one invocation, from the weakest to the strongest."""

from pathlib import Path

from arbor.config import keys
from arbor.config.loading import groups
from arbor.config.loading.files import read_yaml, user_file
from arbor.config.loading.layer import SECTION_GROUPS, Layer
from arbor.config.loading.overrides import command_line
from arbor.config.settings import Invocation
from arbor.errors import UsageError
from arbor.text import did_you_mean

PROJECT_FILES = ("research_config.yaml", "arbor.yaml", "autoresearch.yaml")
CONTRACTS = Path(".arbor/contracts")
EXAMPLE = ("task", "example")


def project_file(invocation: Invocation) -> Path | None:
    if given := invocation.config_file:
        given = given.expanduser()
        in_repository = invocation.cwd / given
        return (in_repository if in_repository.exists() or not given.exists() else given).absolute()
    return next((file for name in PROJECT_FILES if (file := invocation.cwd / name).exists()), None)


def contract_file(cwd: Path, project: Path) -> Path:
    """What intake adds to a project file, which it never rewrites."""
    return cwd / CONTRACTS / project.name


def layers(invocation: Invocation) -> list[Layer]:
    cwd = invocation.cwd
    typed = command_line(invocation.overrides)
    if invocation.goal:
        typed.values["task", "goal"] = invocation.goal
    user = [_file(user_file())] if user_file().exists() else []
    task = groups.load("task", name, cwd) if (name := typed.choices.get("task")) else None
    tasks = [task.layer] if task else []
    bundled = task and task.layer.values.get(EXAMPLE)
    project = [] if bundled and not invocation.config_file else _project(invocation)

    def chooser(group: str) -> Layer | None:
        return next(
            (
                layer
                for layer in reversed([*user, *project, *tasks, typed])
                if group in layer.choices
            ),
            None,
        )

    # A group that the command line names beats the project file, and so does all that builds on it.
    below: list[Layer] = []
    above = list(tasks)
    plugin, plugin_is_above = None, False
    if (source := chooser("plugin")) and source.choices["plugin"] not in ("", "none"):
        plugin = groups.load("plugin", source.choices["plugin"], cwd)
        plugin_is_above = source is typed or source in tasks
        (above if plugin_is_above else below).append(plugin.layer)
    for group in ("plugin_profile", "profile"):
        if not (source := chooser(group)) or source.choices[group] in ("", "none"):
            continue
        name = source.choices[group]
        of_plugin = plugin is not None and name in plugin.profiles
        if (
            group == "plugin_profile"
            and not of_plugin
            and "plugin" in typed.choices
            and source is not typed
        ):
            continue  # it belongs to the plugin that the command line replaced
        is_above = source is typed or source in tasks or (of_plugin and plugin_is_above)
        (above if is_above else below).append(_profile(group, name, plugin, cwd))
        if task and name in task.profiles:
            above.append(task.profiles[name])
    ordered = [*user, *below, *project, *above, typed]
    return [each for layer in ordered for each in (*_chosen_sections(layer, cwd), layer)]


def _file(path: Path) -> Layer:
    return Layer.of(read_yaml(path), str(path), path)


def _project(invocation: Invocation) -> list[Layer]:
    if not (path := project_file(invocation)):
        return []
    project = _file(path)
    if not invocation.config_file:
        others = [
            name for name in PROJECT_FILES if name != path.name and (invocation.cwd / name).exists()
        ]
        project.notices += [
            f"{name} is not read, because {path.name} comes first." for name in others
        ]
    if not (saved := contract_file(invocation.cwd, path)).exists():
        return [project]
    contract = _file(saved)
    replaced = [
        key for key, value in contract.values.items() if project.values.get(key, value) != value
    ]
    if replaced:
        contract.notices.append(
            f"{saved} replaces {', '.join(map(keys.dotted, replaced))} of {path.name}."
        )
    return [project, contract]


def _profile(group: str, name: str, plugin: groups.Option | None, cwd: Path) -> Layer:
    own = plugin.profiles if plugin else {}
    if name in own:
        return own[name]
    if group == "profile":
        return groups.load(group, name, cwd, also=tuple(own)).layer
    if not plugin:
        raise UsageError(f"plugin_profile {name} needs a plugin. Name one with `plugin`.")
    raise UsageError(f"{plugin.layer.source} has no profile {name}. {did_you_mean(name, own)}")


def _chosen_sections(layer: Layer, cwd: Path) -> list[Layer]:
    """`gate=margin` and its like stand just below the layer that names them."""
    return [
        groups.load(group, name, cwd).layer
        for group in SECTION_GROUPS
        if (name := layer.choices.get(group))
    ]
